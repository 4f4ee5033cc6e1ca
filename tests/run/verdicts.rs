//! What an expert would sign, and what not: the rules that set a verdict where a plan says little.

use crate::report::Report;

fn run(nodes: usize, keys: &str, cluster: &str, faults: &str) -> Report {
    Report::simulate(&format!("nodes: n[01-{nodes:02}]\n{keys}\nsimulate: {{faults: [{faults}], {cluster}}}"))
}

fn tests(report: &Report) -> Vec<&str> {
    report.tests.iter().filter_map(|test| test["test"].as_str()).collect()
}

fn rounds(report: &Report) -> Option<u64> {
    report.tests[0]["rounds"].as_u64()
}

#[test]
fn the_default_plan_does_all_that_needs_no_setting_within_the_plans_limits() {
    let whole = run(8, "", "rails: 2, spines: 2, nodes_per_leaf: 2", "").expect("pass", &[]);
    assert_eq!((tests(&whole), whole.troubles().len()), (vec!["bandwidth", "latency", "all_rails", "bisection"], 0));
    whole.finding("pass fabric-link", &["tests crossed all"]);
    let blind = run(8, "", "", "").expect("pass", &[]);
    assert!(blind.troubles().is_empty() && blind.not_tested.contains(&"the switches".into()));
    assert_eq!(tests(&run(8, "limits: {flows_at_once: 1}", "rails: 2", "")), ["bandwidth", "latency"]);
    assert_eq!(tests(&run(8, "tests: {bandwidth: }", "rails: 2", "")), ["bandwidth"]);
}

#[test]
fn rails_run_side_by_side_and_a_hosts_limit_is_not_taken_for_a_slow_port() {
    let matrix = |rails, faults| run(12, "tests: {bandwidth: }", rails, faults).expect("pass", &[]);
    assert_eq!([rounds(&matrix("rails: 1", "")), rounds(&matrix("rails: 8", ""))], [Some(22); 2]);
    let limited = matrix("rails: 8", "{nodes: 'n[01-12]', node_rate: 800 Gb/s}");
    assert!(limited.rates("bandwidth").iter().all(|&rate| rate > 190.0));
}

#[test]
fn a_spread_names_ports_and_cables_with_few_flows() {
    let faults = "{nodes: n20, send_rate: 100 Gb/s}, {cable: leaf3~spine2, rate: 100 Gb/s, direction: receive}";
    let report = run(64, "tests: {bandwidth: {pairs: spread}}", "nodes_per_leaf: 8, spines: 8", faults);
    assert_eq!(report.failures(), ["port.slow n20/sim_0:1", "cable.slow leaf3:34~spine2:3"]);
    report.finding("pass fabric-link", &["tests crossed all 64"]);
    assert!(report.measurements.len() < 7 * 64, "{}", report.measurements.len());
}

#[test]
fn a_rate_that_the_plan_states_decides_and_like_ports_then_only_warn() {
    let report = run(6, "expect: {bandwidth: 160 Gb/s}", "", "{nodes: n02, rate: 175 Gb/s}").expect("pass", &[]);
    assert_eq!(report.finding("warn bandwidth", &["like ports give"]).nodes, ["n02"]);
    let group = "expect: {bandwidth: 185 Gb/s}\ngroups: [{nodes: 'n[05-06]', expect: {bandwidth: 130 Gb/s}}]";
    run(6, group, "", "{nodes: 'n[05-06]', rate: 140 Gb/s}").expect("pass", &[]);
    run(6, group, "", "{nodes: n06, rate: 125 Gb/s}").expect("fail", &["n06 bandwidth"]);
    run(6, "expect: {bandwidth: 185 Gb/s}\ntests: {send: , read: {size: 32B}}", "", "").expect("pass", &[]);
}

#[test]
fn like_ports_decide_latency_where_the_plan_states_none() {
    let report = run(10, "tests: {latency: }", "nodes_per_leaf: 4", "{nodes: n06, rate: 8 Mb/s}");
    report.expect("fail", &["n06 latency"]).finding("fail latency", &["like ports"]);
}

#[test]
fn a_soak_forgives_no_outage_and_is_held_to_its_own_start() {
    let soak = |cluster, faults| run(6, "tests: {bandwidth: , soak: }", cluster, faults).failures();
    let outage = "{nodes: n04, symptom: unreachable, after: 8s, until: 25s}";
    assert_eq!(soak("", outage), ["port.intermittent n04/sim_0:1"]);
    assert_eq!(soak("", "{nodes: n04, rate: 120 Gb/s, after: 8s, until: 25s}"), ["port.slow n04/sim_0:1"]);
    assert_eq!(soak("rails: 4", "{nodes: n02, node_rate: 400 Gb/s, after: 25s}"), ["node.slow n02"]);
    assert_eq!(soak("", "{nodes: 'n[01-06]', rate: 172 Gb/s, after: 25s}").len(), 6);
}

#[test]
fn one_leaf_at_half_rate_fails_full_load_where_something_says_what_it_should_carry() {
    let load = |expect: &str| {
        let keys = format!("{expect}\ntests: {{bisection: }}");
        run(96, &keys, "nodes_per_leaf: 4, uplink: 800 Gb/s", "{nodes: n09, uplink: 400 Gb/s}")
    };
    load("expect: {bisection: 90%}").expect("fail", &[]).finding("fail congestion", &["n[09-12]"]);
    load("").expect("pass", &[]).finding("warn congestion", &["n[09-12]"]);

    let tapered = |faults| run(32, "tests: {bisection: }", "nodes_per_leaf: 4, spines: 2", faults);
    assert!(tapered("").expect("pass", &[]).troubles().is_empty());
    assert_eq!(tapered("{switch: leaf3, rate: 100 Gb/s}").failures(), ["load.short leaf3"]);
}

#[test]
fn a_port_that_failed_on_its_slot_is_shown_against_the_plan_and_does_not_fail_the_fabric() {
    let keys = "expect: {bandwidth: 185 Gb/s, bisection: 185 Gb/s}";
    let report = run(6, keys, "", "{nodes: n03, pcie: gen3 x16}");
    assert_eq!(report.failures(), ["pcie.degraded n03/0000:01:00.0"]);
    let slow: Vec<_> = report.of_test("bandwidth").into_iter().filter(|flow| flow.gbps < Some(110.0)).collect();
    assert!(slow.len() == 10 && slow.iter().all(|flow| flow.status == "fail" && flow.mark_gbps == Some(185.0)));
}

#[test]
fn noise_fails_nothing_and_a_ring_still_shows_two_slow_ports() {
    (1..4).for_each(|seed| _ = run(32, "", &format!("noise: 4.5%, seed: {seed}"), "").expect("pass", &[]));
    let ring = run(8, "tests: {bandwidth: {pairs: ring}}", "", "{nodes: 'n[03,07]', rate: 173 Gb/s}");
    ring.expect("fail", &["n03 bandwidth", "n07 bandwidth"]);
}

#[test]
fn a_partner_that_has_since_slowed_vouches_for_nobody() {
    for after in (100..460).step_by(60) {
        let faults = format!("{{nodes: 'n[01,04,07,09,12]', rate: 100 Gb/s, after: {after}ms}}");
        let report = run(12, "tests: {bandwidth: }", "nodes_per_leaf: 2, uplink: 200 Gb/s", &faults);
        report.expect("fail", &["n01 bandwidth", "n04 bandwidth", "n07 bandwidth", "n09 bandwidth", "n12 bandwidth"]);
    }
}

#[test]
fn paths_that_are_slow_alone_do_not_pass_as_congestion() {
    let faults = "{nodes: 'n[01-08]', to: 'n[20,28]', rate: 130 Gb/s}";
    let report = run(48, "tests: {bandwidth: }", "nodes_per_leaf: 8, uplink: 800 Gb/s", faults).expect("fail", &[]);
    assert!(report.findings[0].code == "path.slow");
}
