//! Today's nodes, judged by a plan that gives little more than their names.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::cluster::failures;
use crate::support::{Lab, Run};

/// The mark is low so that a busy machine cannot fail it.
fn run(lab: &Lab) -> Value {
    lab.write("plan.yaml", "nodes: node[001-003]\nexpect: {bandwidth: 10%}\ntests: {bandwidth: {duration: 100ms}}");
    lab.shakedown().args(["run", "plan.yaml", "--json", "-"]).finish().json()
}

fn reasons(report: &Value) -> BTreeSet<&str> {
    report["left_out"].as_array().unwrap().iter().map(|left| left["reason"].as_str().unwrap()).collect()
}

#[test]
fn only_the_fabrics_ports_are_tested_with_or_without_root() {
    let all = json!({"nvswitch": true, "smi": true, "virtual_functions": 1});
    let Some(lab) = Lab::mock(json!({"nodes": 3, "all": all, "node002": {"grh_required": true}})) else { return };
    // As for a user who may not read it.
    for function in 0..4 {
        std::fs::remove_file(lab.dir().join(format!("node003/sys/bus/pci/devices/0000:e1:00.{function}/vpd"))).unwrap();
    }
    let report = run(&lab);
    assert_eq!(report["verdict"], "pass", "{:#}", report["findings"]);
    assert_eq!(reasons(&report), ["management", "nvswitch-bridge", "virtual-function"].into());
    assert_eq!(report["ports"].as_array().unwrap().len(), 3);
}

#[test]
fn roce_is_judged_by_its_physical_interfaces() {
    let Some(lab) = Lab::mock(json!({
        "nodes": 3,
        "all": {"ethernet": 200, "bond": ["up", "up"], "rate": "100 Gb/sec (4X EDR)", "gbps": 195},
        "node001": {"counters": {"rx_crc_errors": 17}},
        "node002": {"bond": ["up", "down"]},
        "node003": {"rising": {"rx_crc_errors": 400}},
    })) else {
        return;
    };
    let report = run(&lab);
    assert_eq!(failures(&report), ["link-state [node002]", "counters [node003]"]);
    assert_eq!(report["nodes"][0]["facts"]["devices"][0]["ports"][0]["rate"], 200.0);
}

#[test]
fn memlock_is_the_logins_soft_limit_and_not_the_agents() {
    let Some(lab) = Lab::mock(json!({"nodes": 1})) else { return };
    let copy = lab.share().join("shakedown");
    std::fs::copy(crate::support::BINARY, &copy).unwrap();
    let outcome = lab.on("node001", &format!("ulimit -Sl 64; {} probe", copy.display())).expect_code(0);
    assert!(outcome.stdout.contains("may lock only 64 KiB"), "{outcome}");
}
