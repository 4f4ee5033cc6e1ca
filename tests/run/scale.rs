//! What keeps a large run short, on the simulator. `benches/matrix` has the full sizes.

use crate::report::Report;

fn of_bandwidth(report: &Report, key: &str) -> f64 {
    report.tests[0][key].as_f64().unwrap()
}

fn matrix(nodes: usize, simulate: &str) -> Report {
    Report::simulate(&format!("nodes: n[1-{nodes}]\ntests: {{bandwidth: }}\nsimulate: {{{simulate}}}"))
}

#[test]
fn rails_run_side_by_side() {
    let [one, eight] = [1, 8].map(|rails| of_bandwidth(&matrix(12, &format!("rails: {rails}")), "rounds"));
    assert_eq!((one, eight), (22.0, 22.0));
}

#[test]
fn windows_set_the_time_however_dear_the_messages() {
    // Cued one by one, a round would take the controller 48 ms.
    let report = matrix(80, "message_takes: 200us, nodes_per_leaf: 8, spines: 8").expect("pass", &[]);
    assert!(report.troubles().is_empty() && report.rates("bandwidth").len() == 80 * 79);
    let round = of_bandwidth(&report, "seconds") / of_bandwidth(&report, "rounds");
    assert!(round < 0.028, "{round}");
}

#[test]
fn a_timetable_takes_over_from_slightly_slower_cues_and_leaves_no_gap() {
    let report = matrix(40, "message_takes: 20us").expect("pass", &[]);
    let round = of_bandwidth(&report, "seconds") / of_bandwidth(&report, "rounds");
    assert!(round < 0.0208, "{round}");
}

#[test]
fn faults_that_begin_in_a_timetable_are_named() {
    let faults = "{nodes: n7, rate: 90 Gb/s, after: 1s}, {nodes: n20, symptom: corrupts, after: 1s}, \
                  {nodes: n31, symptom: unreachable, after: 1s}, {nodes: n40, symptom: no-ssh, after: 1s}";
    let report = matrix(48, &format!("message_takes: 200us, faults: [{faults}]"));
    report.expect("fail", &["n20 integrity", "n31 path", "n40 ssh", "n7 bandwidth"]);
}

#[test]
fn nodes_that_hang_or_lag_cost_the_rest_one_deadline() {
    for (symptom, verdict) in [("agent-hangs", "fail"), ("agent-lags", "incomplete")] {
        // A duration keeps the rounds on cues, each of which waits for every node.
        let report = Report::simulate(&format!(
            "nodes: n[1-40]\ntests: {{bandwidth: {{duration: 20ms}}}}\n\
             simulate: {{faults: [{{nodes: 'n[5,21,34]', symptom: {symptom}, after: 300ms}}]}}"
        ));
        assert_eq!(report.verdict, verdict);
        assert!(report.rates("bandwidth").len() >= 37 * 36);
        assert!(of_bandwidth(&report, "seconds") < 60.0, "{symptom}: {:?}", report.tests);
    }
}

#[test]
fn a_spine_may_have_more_ports_than_a_real_one() {
    let plan = "nodes: n[1-520]\ntests: {bandwidth: {pairs: spread}}\n\
                simulate: {nodes_per_leaf: 2, spines: 2, faults: [{cable: leaf258~spine2, symptom: corrupts}]}";
    let report = Report::simulate(plan);
    assert_eq!(report.finding("fail integrity", &[]).parts[0].id, "leaf258:34~spine2:258");
}

#[test]
fn a_slow_spine_is_named_without_trying_every_pair_of_its_leaves() {
    let report = Report::simulate(
        "nodes: n[1-72]\ntests: {bandwidth: {pairs: spread}}\n\
         simulate: {nodes_per_leaf: 2, spines: 2, faults: [{switch: spine2, rate: 56 Gb/s}]}",
    );
    let named = report.troubles().into_iter().map(|finding| finding.parts.iter().map(|part| &part.id).collect());
    assert_eq!(named.collect::<Vec<Vec<_>>>(), [["spine2"]]);
    assert!(report.rates("bandwidth").len() < 36 * 35, "{}", report.rates("bandwidth").len());
}

#[test]
fn latency_on_a_busy_node_blames_no_port_unless_it_misses_the_plans_limit() {
    let plan = |expect: &str| {
        let simulate = "simulate: {faults: [{nodes: n3, symptom: busy-cpus}]}";
        Report::simulate(&format!("nodes: n[1-8]\ntests: {{latency: }}\n{expect}{simulate}"))
    };
    plan("").expect("incomplete", &[]).finding("inconclusive latency", &["n3", "wait for a CPU"]);
    plan("expect: {latency: 5us}\n").expect("fail", &["n3 latency"]);
}

#[test]
fn senders_that_lack_cpu_time_neither_fail_the_fabric_nor_clear_it() {
    let plan = |tests: &str, spines: usize| {
        let faults = "faults: [{nodes: 'n[1-12]', symptom: busy-cpus}]";
        Report::simulate(&format!("nodes: n[1-12]\n{tests}simulate: {{nodes_per_leaf: 4, spines: {spines}, {faults}}}"))
    };
    let by_default = plan("", 4).expect("pass", &[]);
    assert!(by_default.not_tested.iter().any(|what| what.contains("lacked CPU time")));
    assert_eq!(plan("tests: {bisection: }\n", 4).verdict, "incomplete");
    assert_eq!(plan("expect: {bisection: 170 Gb/s}\n", 1).verdict, "fail");
}
