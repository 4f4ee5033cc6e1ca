//! Simulated nights, each held against those before it.

use std::path::Path;

use itertools::Itertools;
use jiff::Timestamp;

use crate::accept::{self, Setup};
use crate::finding::{Check, Finding, Status, Verdict, merge_alike};
use crate::judgement::Judgement;
use crate::plan::{Plan, Regression};
use crate::regression::{Past, Summary, diff};
use crate::units::Gbps;

fn night(nodes: &str, tests: &str, seed: usize, faults: &str) -> Judgement {
    let simulate = format!("{{noise: 1%, seed: {seed}, nodes_per_leaf: 4, faults: [{faults}]}}");
    let plan = Plan::parse(&format!("nodes: {nodes}\ntests: {{bandwidth: {tests}}}\nsimulate: {simulate}"), "");
    accept::run(&Setup::new(plan.unwrap(), Path::new(""), &[], &[]).unwrap(), &|_| {})
}

fn healthy(tests: &str) -> Vec<Summary> {
    (0..5).map(|seed| Summary::of(&night("n[01-12]", tests, seed, ""))).collect()
}

fn judge(runs: &[Summary], record: &Judgement) -> Vec<Finding> {
    let past = Past { runs: runs.iter().collect(), ..Past::default() };
    merge_alike(past.findings(record, &Summary::of(record), &Regression::default()))
}

/// Each finding's status and culprits.
fn outcome(runs: &[Summary], tests: &str, faults: &str) -> Vec<String> {
    let findings = judge(runs, &night("n[01-12]", tests, 99, faults));
    findings.iter().map(|finding| format!("{} {}", finding.status, finding.nodes.join(","))).collect()
}

#[test]
fn a_node_that_falls_is_blamed_and_its_partners_are_not() {
    for tests in ["{pairs: all}", "{pairs: ring}", "{pairs: {rings: 1}}"] {
        let runs = healthy(tests);
        assert_eq!(outcome(&runs, tests, ""), ["pass "], "{tests}");
        assert_eq!(outcome(&runs, tests, "{nodes: n05, rate: 186 Gb/s}"), ["fail n05"], "{tests}");
        assert_eq!(outcome(&runs, tests, "{nodes: n05, rate: 100 Gb/s}"), ["fail n05"], "{tests}");
    }
}

#[test]
fn a_fall_with_no_witness_blames_nobody() {
    assert_eq!(outcome(&healthy("{}"), "{}", "{nodes: 'n[01-12]', rate: 186 Gb/s}"), ["fail "]);
    let ring = "{pairs: ring}";
    assert_eq!(outcome(&healthy(ring), ring, "{nodes: n05, send_rate: 186 Gb/s}"), ["warn "]);
}

#[test]
fn nodes_behind_a_slow_uplink_are_not_blamed_on_a_sampled_night() {
    let fault = "{nodes: 'n[05-08]', to: 'n[01-04,09-12]', rate: 186 Gb/s}";
    assert_eq!(outcome(&healthy("{}"), "{pairs: {rings: 1}}", fault), ["pass "]);
}

#[test]
fn failed_runs_retests_and_other_settings_set_no_standard() {
    let slow = "{nodes: n05, rate: 186 Gb/s}";
    assert_eq!(outcome(&healthy("{size: 1MiB}"), "{}", slow), ["skip "]);
    let runs = healthy("{}");
    let spoilt = |spoil: fn(&mut Summary)| runs.iter().cloned().update(spoil).collect_vec();
    assert_eq!(outcome(&spoilt(|run| run.verdict = Verdict::Fail), "{}", slow), ["skip "]);
    assert_eq!(outcome(&spoilt(|run| run.is_retest = true), "{}", slow), ["skip "]);
}

#[test]
fn a_noisy_port_is_allowed_more() {
    let run = |seed: usize| night("n[01-12]", "{}", seed, ["", "{nodes: n05, rate: 191 Gb/s}"][seed % 2]);
    let runs = (0..6).map(|seed| Summary::of(&run(seed))).collect_vec();
    assert_eq!(outcome(&runs, "{}", "{nodes: 'n[05,07]', rate: 186 Gb/s}"), ["fail n07"]);
}

/// Nights of one sample of pairs, with fresh noise. Three partners a port is the fewest that a budget leaves.
fn first_alarm(nights: usize, drift: f64) -> Option<(usize, Vec<String>)> {
    let clean = night("n[01-64]", "{pairs: {rings: 1}}", 0, "");
    let (mut random, mut runs) = (fastrand::Rng::with_seed(1), Vec::new());
    (0..nights).find_map(|number| {
        let mut record = clean.clone();
        for m in &mut record.measurements {
            let decay = if [&*m.from, &*m.to].contains(&"n17") { (1.0 - drift).powi(number as i32) } else { 1.0 };
            let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
            m.gbps = Some(Gbps(196.0 * decay * (1.0 + 0.01 * normal)));
        }
        let alarm = judge(&runs, &record).into_iter().find(|finding| finding.status < Status::Skip);
        runs.push(Summary::of(&record));
        alarm.map(|finding| (number, finding.nodes))
    })
}

#[test]
fn a_year_of_noise_raises_no_alarm() {
    assert_eq!(first_alarm(365, 0.0), None);
}

#[test]
fn a_slow_drift_is_caught_within_a_month() {
    assert_eq!(first_alarm(30, 0.002).map(|(_, nodes)| nodes), Some(vec!["n17".to_owned()]));
}

#[test]
fn the_runs_that_show_a_drift_are_never_deleted() {
    let good = Summary::of(&night("n[1-3]", "{}", 0, ""));
    let at = |second| Timestamp::from_second(second).unwrap();
    let runs = (0..50).map(|second| Summary { started: at(second), ..good.clone() }).collect_vec();
    let kept = |since| Past { runs: runs.iter().collect(), pinned: None, since }.standard_runs();
    itertools::assert_equal(kept(None).into_iter().sorted(), (0..10).chain(40..50).map(at));
    itertools::assert_equal(kept(Some(at(20))).into_iter().sorted(), (20..30).chain(40..50).map(at));
}

#[test]
fn a_waived_fall_of_every_node_sets_no_standard() {
    let mut record = night("n[01-12]", "{}", 0, "");
    record.findings.push(Finding { waived: true, ..Finding::new(Check::Regression, Status::Warn, "5% down") });
    assert_eq!(outcome(&vec![Summary::of(&record); 3], "{}", ""), ["skip "]);
}

#[test]
fn a_baseline_of_other_nodes_settles_nothing() {
    let findings = diff(&night("a[1-3]", "{}", 0, ""), &night("b[1-3]", "{}", 0, ""), None);
    assert_eq!(Verdict::of(&findings), Verdict::Incomplete);
}

#[test]
fn a_bad_path_is_new_beside_another_but_not_beside_itself() {
    let run = |seed, from: &str| night("n[01-12]", "{}", seed, &format!("{{nodes: {from}, to: n08, rate: 90 Gb/s}}"));
    let verdict = |from| Verdict::of(&diff(&run(0, "n03"), &run(1, from), None));
    assert_eq!([verdict("n03"), verdict("n04")], [Verdict::Pass, Verdict::Fail]);
}

#[test]
fn changed_facts_are_named() {
    let mut before = night("n[1-8]", "false", 0, "");
    for node in &mut before.nodes {
        node.facts.as_mut().unwrap().devices[0].ports[0].counters.insert("link_downed".into(), 1);
    }
    let mut after = before.clone();
    after.nodes.pop();
    let mut facts = after.nodes.iter_mut().map(|node| node.facts.as_mut().unwrap()).collect_vec();
    facts[0].kernel = "6.12".into();
    facts[1].devices[0].firmware = "20.41".into();
    facts[2].devices[0].node_guid = Some(crate::facts::Guid(0xff));
    facts[3].devices[0].ports[0].link = "1xHDR".parse().ok();
    facts[4].devices[0].pci.as_mut().unwrap().path[0].current = "gen3 x16".parse().ok();
    facts[5].devices[0].ports[0].counters.insert("link_downed".into(), 3);
    facts[6].devices[0].ports[0].counters.insert("link_downed".into(), 3);
    facts[6].boot_id = "rebooted".into();
    let found = diff(&before, &after, None).into_iter().map(|f| format!("{} {}", f.nodes.join(","), f.message));
    let expected = [
        " the second run has no rates to compare",
        "n1 the kernel changed from simulated to 6.12",
        "n2 sim_0: firmware changed from 20.39.1002 to 20.41",
        "n3 sim_0: the card was replaced",
        "n4 sim_0: the link changed from 4xHDR to 1xHDR",
        "n5 sim_0: PCIe changed from gen4 x16 to gen3 x16",
        "n6 sim_0: the link flapped (link_downed +2)",
        "n8 missing",
        " the second run did not test n8",
    ];
    found.zip_eq(expected).for_each(|(found, expected)| assert!(found.starts_with(expected), "{found}"));
}
