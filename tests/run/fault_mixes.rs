//! Random mixes of faults that strike in mid-run: the run ends, never passes, and blames only victims.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::report::Report;

const MIXES: u64 = 100;
/// To the controller, an agent that is killed or stopped, or whose SSH goes silent, is `no-ssh`.
const FAULTS: [&str; 7] = [
    "symptom: no-ssh",
    "symptom: agent-hangs",
    "symptom: agent-babbles",
    "symptom: link-down",
    "symptom: unreachable",
    "symptom: corrupts",
    "symptom: no-locked-memory",
];

#[test]
fn no_mix_of_faults_hangs_passes_or_blames_a_bystander() {
    for seed in 0..MIXES {
        let mut random = Rng::with_seed(seed);
        let nodes = random.usize(5..=14);
        let count = random.usize(1..=((nodes - 1) / 2).min(4));
        let victims: BTreeSet<String> =
            random.choose_multiple(1..=nodes, count).into_iter().map(|n| format!("n{n:02}")).collect();
        // Each strikes while its node still has pairs to run.
        let fault = |node| {
            let (what, after) = (FAULTS[random.usize(..FAULTS.len())], random.usize(..20 * nodes));
            format!("{{nodes: {node}, {what}, after: {after}ms}}")
        };
        let faults = victims.iter().map(fault).collect::<Vec<_>>().join(", ");
        let plan = format!("nodes: n[01-{nodes:02}]\nsimulate: {{seed: {seed}, noise: 2%, faults: [{faults}]}}");

        let report = Report::simulate(&plan);
        let blamed: BTreeSet<String> = report.culprits().iter().map(|culprit| culprit[..3].to_owned()).collect();
        assert!(report.verdict == "fail" && blamed.is_subset(&victims), "{plan}\n{:#?}", report.troubles());
        let bystanders = nodes - victims.len();
        let kept = report.of_test("bandwidth").into_iter();
        let kept = kept.filter(|m| m.gbps.is_some() && !victims.contains(&m.from) && !victims.contains(&m.to));
        assert_eq!(kept.count(), bystanders * (bystanders - 1), "{plan}");
        let unnamed: Vec<_> = victims.difference(&blamed).collect();
        assert!(unnamed.is_empty(), "{unnamed:?} in {plan}\n{:#?}", report.troubles());
    }
}
