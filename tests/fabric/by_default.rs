//! A plan that does not mention the switches, against mocklab's.

use std::fs;

use serde_json::{Value, json};

use crate::findings;
use crate::support::{BINARY, Lab, Run};

/// Four leaves of two nodes. Only the last two nodes depend on the slow cable.
fn lab() -> Option<Lab> {
    let slow = json!({"leaf4~spine1": {"rate": "4xEDR"}});
    Lab::mock(json!({"nodes": 8, "switches": {"spines": 2, "nodes_per_leaf": 2}, "cables": slow}))
}

/// The head node has the tools too.
#[track_caller]
fn run(lab: &Lab, nodes: &str, more: &str, code: i32) -> Value {
    let plan = lab.write("plan.yaml", format!("nodes: node[{nodes}]\nexpect: {{bandwidth: 1 Mb/s}}\n{more}\n"));
    let path = format!("PATH={}/bin:{}", lab.dir().display(), std::env::var("PATH").unwrap());
    lab.head("env").args([&path, BINARY, "run"]).arg(plan).args(["--json", "-"]).finish().expect_code(code).json()
}

/// Puts a line of shell before what a tool does, in place of any earlier one.
fn start_with(lab: &Lab, tool: &str, line: &str) {
    let file = lab.dir().join("bin").join(tool);
    let script = fs::read_to_string(&file).unwrap();
    fs::write(&file, format!("#!/bin/sh\n{line}\n{}\n", script.lines().last().unwrap())).unwrap();
}

fn about_switches(report: &Value, status: &str) -> Vec<String> {
    let is_theirs = |finding: &String| finding.contains("switch") || finding.starts_with("fabric-link");
    findings(report, status).into_iter().filter(is_theirs).collect()
}

#[track_caller]
fn quietly_omits(report: &Value, what: &str) {
    assert!(report["not_tested"].to_string().contains(what), "{}", report["not_tested"]);
    assert_eq!(about_switches(report, "warn"), [""; 0]);
}

#[test]
fn a_slow_cable_fails_only_the_nodes_that_depend_on_it() {
    let Some(lab) = lab() else { return };
    let failures = findings(&run(&lab, "001-008", "", 1), "fail");
    assert!(matches!(&failures[..], [slow] if slow.starts_with("fabric-link [] MF0;leaf4")), "{failures:?}");
    quietly_omits(&run(&lab, "001-004", "", 0), "4 of 8 cables between switches");
    // The tables send these two nodes' traffic through the other spine.
    let warnings = about_switches(&run(&lab, "002,008", "", 0), "warn");
    assert!(matches!(&warnings[..], [slow] if slow.contains("no route of the tested nodes")), "{warnings:?}");

    for off in ["fabric: false", "tests: {bandwidth: true}"] {
        let report = run(&lab, "001,007", off, 0);
        assert_eq!(report["fabric"], Value::Null);
        quietly_omits(&report, "the switches");
    }
    start_with(&lab, "ibnetdiscover", "case $(hostname) in node*) exit 127; esac");
    run(&lab, "001,007", "tests: {bandwidth: true}\nfabric: auto", 1);
}

#[test]
fn a_sweep_as_long_as_a_full_subnets_is_read_whole() {
    let Some(lab) = lab() else { return };
    start_with(&lab, "ibnetdiscover", "yes 'a greeting of the login shell' | head -c 40000000; echo");
    let report = run(&lab, "001-008", "", 1);
    assert!(findings(&report, "fail")[0].starts_with("fabric-link [] MF0;leaf4"), "{}", report["not_tested"]);

    start_with(&lab, "ibnetdiscover", "head -c 140000000 /dev/zero");
    let unread = findings(&run(&lab, "001,003", "fabric: true", 3), "inconclusive");
    assert!(unread[0].contains("printed more than 128 MiB"), "{unread:?}");
}

#[test]
fn a_tool_that_does_not_work_is_not_tested_and_one_that_half_works_never_passes() {
    let Some(lab) = lab() else { return };
    let summary = |failures| {
        format!(
            "printf '## Summary: 6 nodes checked\\n## 24 ports checked, 0\\n## {failures} PMA query failures\\n'; exit"
        )
    };
    start_with(&lab, "dump_fts", "exec sleep 600");
    start_with(&lab, "ibqueryerrors", &summary(30));
    let report = run(&lab, "001,003", "", 0);
    quietly_omits(&report, "the switches' routes (too slow to read)");
    quietly_omits(&report, "the switches' counters (no access)");
    lab.expect_nothing_left();
    let watched = lab.shakedown().args(["fabric", "-w", "node001", "--watch", "1ms", "--link", "EDR"]).finish();
    assert!(watched.expect_code(3).stdout.contains("could not see the switches' counters"));

    start_with(&lab, "dump_fts", "");
    start_with(&lab, "ibqueryerrors", &summary(5));
    start_with(&lab, "ibnetdiscover", "echo 'umad (DR path 0,1,9 Attr 0x11:0) bad status 110' >&2");
    let unsettled = findings(&run(&lab, "001-006", "", 3), "inconclusive").join("\n");
    assert!(unsettled.contains("5 requests") && unsettled.contains("1 of the sweep's queries failed"), "{unsettled}");
    let report = run(&lab, "001,003", "", 0);
    quietly_omits(&report, "some of the switches' cables");
    assert_eq!(about_switches(&report, "pass"), [""; 0]);

    start_with(&lab, "ibnetdiscover", "echo \"can't open UMAD port\" >&2; exit 255");
    quietly_omits(&run(&lab, "001,003", "", 0), "the switches (no access)");
    assert!(findings(&run(&lab, "001,003", "fabric: true", 3), "inconclusive")[0].ends_with("can't open UMAD port"));
}
