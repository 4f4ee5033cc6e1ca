//! Planted faults, over one run and over several.

use std::collections::HashMap;
use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Outcome, Run, shakedown};
use crate::{expect_words, list, not_tested, troubles};

const SWITCHES: &str = "nodes_per_leaf: 4, spines: 2,";
const SOAK: &str = "tests: {soak: {duration: 20s}}";

struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn plan(&self, cluster: &str, faults: &str, more: &str) -> &Self {
        let plan = format!("nodes: n[1-8]\nsimulate: {{mlxlink: true, {cluster} faults: [{faults}]}}\n{more}\n");
        fs::write(self.0.path().join("plan.yaml"), plan).unwrap();
        self
    }

    fn command(&self, arguments: &str) -> Outcome {
        shakedown().env("XDG_STATE_HOME", self.0.path()).current_dir(&self.0).args(arguments.split(' ')).finish()
    }

    #[track_caller]
    fn run(&self, code: i32) -> Value {
        self.command("run plan.yaml --history h --json -").expect_code(code).json()
    }
}

#[test]
fn each_fault_is_laid_at_its_own_cable_also_when_the_run_is_judged_again() {
    let faults = "{nodes: n2, signal: {raw_ber: 6e-5}}, {nodes: n3, signal: {light: -9.5}}, \
                  {nodes: n4, signal: {ber: 1e-11}, after: 15s}, {cable: spine2~leaf1, signal: {raw_ber: 3e-7}}, \
                  {nodes: n5, symptom: link-down, signal: {opcode: 1024}}, {nodes: n6, link: 4xEDR, signal: {opcode: 25}}, \
                  {nodes: n7, signal: {copper: true, serial: OTHER}}, {nodes: n8, signal: {copper: true}}";
    let desk = Desk::new();
    let report = desk.plan(SWITCHES, faults, SOAK).run(1);
    let expected = [
        "fail link.down n5/sim_0:1",
        "fail link.slow n6/sim_0:1",
        "fail signal.raw n2/sim_0:1",
        "fail optic.received-light n3/sim_0:1",
        "fail signal.uncorrected n4/sim_0:1",
        "warn cabling.serials-differ n7/sim_0:1",
        "warn signal.raw leaf1:34~spine2:1",
    ];
    assert_eq!(troubles(&report), expected);
    expect_words(&report, "link.down", &["the cable is unplugged (opcode 1024)", "plug the cable in"]);
    expect_words(&report, "link.slow", &["does not suit the port's speed"]);
    expect_words(&report, "signal.raw", &["at spine2 port 1,", "3e-7", "OPTICAL-10M, serial SIM000001, 10 m"]);
    let again = desk.command("judge latest --history h --json -").expect_code(1).json();
    assert_eq!((&again["findings"], &again["cables"]), (&report["findings"], &report["cables"]));
}

#[test]
fn the_work_list_and_the_page_name_the_cable_and_plot_the_outlier() {
    let desk = Desk::new();
    let faults = "{cable: spine2~leaf1, signal: {raw_ber: 6e-5, serial: '=<b>'}}, \
                  {nodes: n5, symptom: link-down, signal: {opcode: 1}}";
    desk.plan(SWITCHES, faults, SOAK).command("run plan.yaml --worklist work.csv --html page.html").expect_code(1);
    let rows = csv::Reader::from_path(desk.0.path().join("work.csv")).unwrap().into_deserialize();
    let rows: Vec<HashMap<String, String>> = rows.map(Result::unwrap).collect();
    let cells = ["part", "vendor", "part_number", "serial", "metres", "far_serial"].map(|name| &rows[0][name]);
    assert_eq!(cells, ["leaf1:34~spine2:1", "simulated", "OPTICAL-10M", "SIM000001", "10", "'=<b>"]);
    assert!(rows[1]["action"].starts_with("find out who shut it") && rows[1]["serial"] == "SIM000008", "{rows:?}");
    let page = fs::read_to_string(desk.0.path().join("page.html")).unwrap();
    for words in
        ["the highest is 6e-5, at spine2 port 1", "<title>1 link end: spine2 port 1 (6e-5)", "<td>=&lt;b&gt;<td>10 m"]
    {
        assert!(page.contains(words), "{words}");
    }
}

#[test]
fn a_pass_says_what_it_rules_out_and_a_limit_needs_a_run_long_enough_to_show_it() {
    let desk = Desk::new();
    let report = desk.plan(SWITCHES, "", SOAK).run(0);
    expect_words(&report, "signal.held", &["no error after correction at 24 link ends", "above 7.1e-13"]);
    assert_eq!((list(&report["cables"]).count(), not_tested(&report)), (24, vec![]));

    let shown = desk.command("run plan.yaml").expect_code(0).stdout;
    assert!(shown.contains("Note: no error after correction"), "{shown}");

    let limit = "expect: {link: 4xHDR, ber: 1e-14}";
    let report = desk.plan(SWITCHES, "", &format!("{limit}\n{SOAK}")).run(3);
    assert_eq!(troubles(&report), ["inconclusive signal.unproven"]);
    expect_words(&report, "signal.unproven", &["25 min"]);
    let preview = desk.command("run plan.yaml --dry-run").expect_code(0).stdout;
    assert!(preview.contains("25 min at 200 Gb/s"), "{preview}");
    desk.plan(SWITCHES, "", &format!("{limit}\ntests: {{soak: {{duration: 25min, interval: 5min}}}}")).run(0);

    assert_eq!(
        not_tested(&desk.plan(SWITCHES, "", &format!("{SOAK}\ncable_health: false")).run(0)),
        ["bit error rates"]
    );
}

#[test]
fn a_cable_is_followed_by_its_serial_until_it_is_replaced() {
    let desk = Desk::new();
    let night = |faults: &str| troubles(&desk.plan("", faults, SOAK).run(0));
    for signal in ["{}", "{}", "{}", "{raw_ber: 1e-9, light: 1.0}", "{raw_ber: 3e-9, light: 0.2}"] {
        assert_eq!(night(&format!("{{nodes: n2, signal: {signal}}}")), [""; 0], "{signal}");
    }
    let aged = |port| [format!("warn cable.noisier {port}/sim_0:1"), format!("warn cable.dimmer {port}/sim_0:1")];
    assert_eq!(night("{nodes: n2, signal: {raw_ber: 5e-9, light: -0.4}}"), aged("n2"));
    let moved =
        "{nodes: n2, signal: {serial: NEW}}, {nodes: n3, signal: {serial: SIM-N2R0, raw_ber: 5e-9, light: -0.4}}";
    assert_eq!(night(moved), aged("n3"));
    assert_eq!(night("{nodes: n2, signal: {serial: NEWER, raw_ber: 5e-9, light: -0.4}}"), [""; 0]);
}

#[test]
fn where_time_runs_out_suspects_are_read_and_the_rest_are_counted() {
    let (desk, slow) = (Desk::new(), "nodes_per_leaf: 4, spines: 6, mlxlink_takes: 4s,");
    let faults = "{cable: leaf2~spine5, link: 4xEDR, signal: {opcode: 25}}, {nodes: n4, rate: 90 Gb/s}";
    let report = desk.plan(slow, faults, "tests: {bandwidth: }").run(1);
    expect_words(&report, "cable.degraded", &["at leaf2 port 37, the cable does not suit"]);
    let read: Vec<_> = list(&report["cables"]).filter(|end| end["raw_ber"].is_number()).map(|end| &end["at"]).collect();
    assert!(read.contains(&&"leaf1 port 4".into()) && !read.contains(&&"leaf1 port 3".into()), "{read:?}");
    assert_eq!(
        not_tested(&report),
        [format!("bit error rates at {} link ends (left for lack of time)", 40 - read.len())]
    );
    assert_eq!(not_tested(&desk.plan(slow, "", "tests: {bandwidth: }\ncable_health: true").run(0)), [""; 0]);
}

#[test]
fn a_listed_cable_that_is_missing_comes_with_the_switchs_reason() {
    let desk = Desk::new();
    let list =
        "from,from_port,to,to_port\nleaf1,33,spine1,1\nleaf1,34,spine2,1\nleaf2,33,spine1,2\nleaf2,34,spine2,2\n";
    fs::write(desk.0.path().join("cables.csv"), list).unwrap();
    let fault = "{cable: leaf1~spine2, symptom: link-down, signal: {opcode: 1024}}";
    let report = desk.plan(SWITCHES, fault, &format!("{SOAK}\nfabric: {{cables: cables.csv}}")).run(1);
    expect_words(
        &report,
        "cabling.missing",
        &["at leaf1 port 34, the cable is unplugged", "at spine2 port 1, there is no signal"],
    );
}

#[test]
fn a_retest_watches_a_cable_for_long_enough_to_see_its_errors_again() {
    let (desk, rare) = (Desk::new(), "{cable: leaf2~spine1, signal: {ber: 1e-12}}");
    desk.plan(SWITCHES, rare, SOAK).run(1);
    let retest = |faults, more, code| {
        desk.plan(SWITCHES, faults, more)
            .command("run plan.yaml --history h --retest latest --json -")
            .expect_code(code)
            .json()
    };
    let brief = "tests: {latency: }\nregression: {since: 2999-01-01}";
    assert!(troubles(&retest(rare, brief, 1)).contains(&"fail signal.uncorrected leaf2:33~spine1:2".to_owned()));
    let blind = format!("{brief}\ncable_health: false");
    assert!(troubles(&retest(rare, &blind, 3)).contains(&"inconclusive signal.unread".to_owned()));
    assert_eq!(retest("", SOAK, 0)["mended"][0]["code"], "signal.uncorrected");
}
