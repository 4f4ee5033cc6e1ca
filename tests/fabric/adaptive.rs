//! Simulated switches that spread traffic, whatever their tables say.

use serde_json::Value;

use crate::parts;
use crate::support::{Run, shakedown};

const TWO_TIERS: &str = "nodes_per_leaf: 4, spines: 5";
const BALANCED: &str = "nodes_per_leaf: 4, spines: 4";
const THREE_TIERS: &str = "nodes_per_leaf: 2, spines: 3, leaves_per_pod: 3, cores: 6";

fn run(nodes: usize, switches: &str, faults: &[String]) -> Value {
    let (dir, faults) = (tempfile::tempdir().unwrap(), faults.join(", "));
    let plan = format!("nodes: n[1-{nodes}]\nsimulate: {{{switches}, noise: 1%, faults: [{faults}]}}\n");
    std::fs::write(dir.path().join("plan.yaml"), plan).unwrap();
    shakedown()
        .env("HOME", dir.path())
        .current_dir(dir.path())
        .args(["run", "plan.yaml", "--json", "-"])
        .finish()
        .json()
}

fn slow(cable: &str) -> String {
    format!("{{cable: '{cable}', rate: 60 Gb/s}}")
}

fn is_called_adaptive(report: &Value) -> bool {
    report["findings"].as_array().unwrap().iter().any(|finding| finding["code"] == "routing.adaptive")
}

#[test]
fn a_healthy_adaptive_fabric_passes_with_a_note() {
    for (nodes, shape) in [(12, TWO_TIERS), (18, THREE_TIERS)] {
        let report = run(nodes, &format!("{shape}, adaptive: true"), &[]);
        assert!(report["verdict"] == "pass" && is_called_adaptive(&report), "{:#}", report["findings"]);
    }
}

#[test]
fn static_routing_is_not_called_adaptive_for_a_slow_or_dead_cable() {
    let faults = [slow("leaf3~spine1"), "{cable: leaf1~spine2, symptom: unreachable}".to_owned()];
    for (nodes, shape) in [(12, TWO_TIERS), (18, THREE_TIERS)] {
        assert!(!is_called_adaptive(&run(nodes, shape, &faults)), "{shape}");
    }
}

#[test]
fn the_slow_cables_are_named_and_no_other() {
    let cases: [(_, _, &[_]); 8] = [
        (12, TWO_TIERS, &["leaf3:33~spine1:3"]),
        (12, TWO_TIERS, &["leaf2:34~spine2:2", "leaf2:37~spine5:2"]),
        (16, TWO_TIERS, &["leaf1:33~spine1:1", "leaf3:33~spine1:3"]),
        (16, BALANCED, &["leaf2:35~spine3:2"]),
        (18, THREE_TIERS, &["leaf2:34~spine2:2"]),
        (18, THREE_TIERS, &["core1:1~spine1:33"]),
        (18, THREE_TIERS, &["core1:1~spine1:33", "leaf2:33~spine1:2"]),
        (18, THREE_TIERS, &["leaf1:33~spine1:1", "leaf5:33~spine4:2"]),
    ];
    for (nodes, shape, cables) in cases {
        let report = run(nodes, &format!("{shape}, adaptive: true"), &Vec::from_iter(cables.iter().copied().map(slow)));
        let mut blamed = parts(&report, "fail");
        blamed.sort();
        let planted = Vec::from_iter(cables.iter().map(|cable| format!("cable.slow cable {cable}")));
        assert_eq!(blamed, planted, "{:#}", report["findings"]);
    }
}

#[test]
fn a_cable_that_is_slow_one_way_has_its_shares_and_a_slow_spine_is_one_part() {
    let switches = format!("{TWO_TIERS}, adaptive: true");
    let report = run(16, &switches, &["{cable: spine2~leaf1, send_rate: 49 Gb/s}".to_owned()]);
    assert_eq!(parts(&report, "fail"), ["cable.slow cable leaf1:34~spine2:1"]);
    let finding = &report["findings"][0];
    assert!((5.0..7.0).contains(&finding["observed"]["value"].as_f64().unwrap()), "{finding}");
    assert_eq!(finding["expected"], serde_json::json!({"at_least": 17.0, "unit": "%"}));
    let report = run(16, &switches, &["{switch: spine2, rate: 49 Gb/s}".to_owned()]);
    assert_eq!(parts(&report, "fail"), ["switch.slow switch spine2"]);
}
