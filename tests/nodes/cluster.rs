//! `probe` and `init` over SSH, on mock nodes.

use serde_json::{Value, json};

use crate::support::{Lab, Run};

const NODES: &str = "node[001-006]";

fn faulty_lab() -> Option<Lab> {
    Lab::mock(json!({
        "nodes": 6,
        "node002": {"ssh": false},
        "node003": {"rate": "100 Gb/sec (4X EDR)", "gbps": 98},
        "node004": {"pcie": ["8.0 GT/s PCIe", 16], "counters": {"symbol_error": 12}},
    }))
}

pub fn failures(report: &Value) -> Vec<String> {
    let failed = report["findings"].as_array().unwrap().iter().filter(|finding| finding["status"] == "fail");
    failed.map(|finding| format!("{} {}", finding["check"], finding["nodes"]).replace('"', "")).collect()
}

#[test]
fn probe_folds_like_nodes_and_names_the_faulty_ones() {
    let Some(lab) = faulty_lab() else { return };
    let table = lab.shakedown().args(["probe", "-w", NODES]).finish().expect_code(1);
    for shown in ["node[001,005-006] (3 nodes)", "4xHDR", "gen3 x16 of gen4 x16", "node004 mlx5_0: symbol_error 12"] {
        assert!(table.stdout.contains(shown), "{shown} is not in {table}");
    }
    let report = lab.shakedown().args(["probe", "-w", NODES, "--json", "-"]).finish().json();
    assert_eq!(failures(&report), ["ssh [node002]", "link-speed [node003]", "pcie [node004]"]);
    assert_eq!(report["nodes"][0]["facts"]["devices"][0]["ports"][0]["mtu"], 4096);
    assert!(report["nodes"][1]["facts"].is_null());

    lab.shakedown().args(["probe", "-w", NODES, "-x", "node[002-004]"]).finish().expect_code(0);
    lab.shakedown().args(["probe", "-w", "node002"]).finish().expect_code(3);
    lab.expect_nothing_left();
}

#[test]
fn probe_with_no_nodes_looks_at_this_machine() {
    let Some(lab) = Lab::mock(json!({"nodes": 1})) else { return };
    let copy = lab.share().join("shakedown");
    std::fs::copy(crate::support::BINARY, &copy).unwrap();
    let outcome = lab.on("node001", &format!("{} probe", copy.display())).expect_code(0);
    assert!(outcome.stdout.starts_with("node001: ") && outcome.stdout.contains("198.6 Gb/s"), "{outcome}");
}

#[test]
fn init_writes_a_plan_that_fits_the_majority() {
    let Some(lab) = faulty_lab() else { return };
    let plan =
        lab.shakedown().args(["init", "-w", NODES, "-l", "root"]).finish().expect_code(0).expect_stderr("node002");
    for shown in ["link: 4xHDR", "pcie: gen4 x16", "bandwidth: 93%", "\"user\":\"root\"", "#     expect: {link: 4xEDR}"]
    {
        assert!(plan.stdout.contains(shown), "{shown} is not in {plan}");
    }
    lab.write("plan.yaml", &plan.stdout);
    lab.shakedown().args(["run", "plan.yaml", "--dry-run"]).finish().expect_code(0);

    let nobody = lab.shakedown().args(["init", "-w", "node002"]).finish().expect_code(3);
    assert_eq!(nobody.stdout, "");
}
