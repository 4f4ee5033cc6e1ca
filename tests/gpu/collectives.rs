//! The patterns of collectives, as bus bandwidth.

use super::*;

fn bus_bandwidth(report: &Report, test: &str) -> f64 {
    let own = report.findings().find(|it| it["test"] == test && it["observed"]["unit"] == "GB/s");
    own.unwrap()["observed"]["value"].as_f64().unwrap()
}

#[track_caller]
fn expect_near(figure: f64, expected: f64) {
    assert!((figure / expected - 1.0).abs() < 0.03, "{figure}, not {expected}");
}

fn simulate(plan: &str) -> Report {
    let plan = format!("nodes: node[01-08]\n{plan}");
    Report(support::shakedown().args(["run", "/dev/stdin", "--json", "-"]).feed(plan).json())
}

#[test]
fn a_healthy_fabric_gives_the_bus_bandwidth_of_its_rails() {
    let report = simulate("simulate: {rails: 4}\ntests: {ring: {expect: 90 GB/s}, all_to_all: true}");
    report.expect(&[]).says("collective.held", &["8 nodes and 4 rails", "all-reduce bus bandwidth", "not NCCL"]);
    expect_near(bus_bandwidth(&report, "ring"), 4.0 * 197.0 / 8.0);
    expect_near(bus_bandwidth(&report, "all_to_all"), 197.0 / 8.0 * 31.0 / 28.0);
    assert_eq!((report.measurements("ring").len(), report.measurements("all_to_all").len()), (4 * 8, 4 * 8 * 7));
}

#[test]
fn one_slow_flow_sets_the_pace() {
    const SLOW: &str = "simulate: {faults: [{nodes: node03, rate: 80 Gb/s}]}";
    let report = simulate(&format!("{SLOW}\ntests: {{ring: {{expect: 20 GB/s}}, all_to_all: true}}"));
    report.expect(&["collective.short"]).says("collective.short", &["node03", "the plan expects 20 GB/s"]);
    report.says("collective.short", &["all-to-all", "miss their ports' marks"]);
    expect_near(bus_bandwidth(&report, "ring"), 10.0);

    let report = simulate(&format!("{SLOW}\ntests: {{bandwidth: true, ring: true}}"));
    report.says("collective.held", &["7 nodes", "leaving out 1 port that failed"]);
}
