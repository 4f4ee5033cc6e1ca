//! Real agents, which run the stand-in.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Lab, Run};
use crate::{expect_words, list, not_tested, troubles};

fn run(lab: &Lab, plan: &str, code: i32) -> Value {
    lab.shakedown().arg("run").arg(lab.write("plan.yaml", plan)).args(["--json", "-"]).finish().expect_code(code).json()
}

#[test]
fn failing_links_are_found_at_cards_and_between_ndr_switches() {
    let cluster = json!({
        "nodes": 3,
        "mlxlink": true,
        "all": {"devices": ["ibp1s0"]},
        "switches": {"spines": 1, "nodes_per_leaf": 2, "rate": "4xNDR"},
        "node001": {"signal": {"old_symbol_errors": 5200, "copper": true}},
        "node002": {"signal": {"rx_dbm": [1.9, 2.0, -11.2, 1.8]}},
        "cables": {"leaf2~spine1": {"signal": {"symbol_ber": 5e-10}}},
    });
    let Some(lab) = Lab::mock(cluster) else { return };
    let report = run(&lab, "nodes: node[001-003]\nfabric: true\ntests: {latency: }", 1);
    let failures: Vec<_> = troubles(&report).into_iter().filter(|trouble| trouble.starts_with("fail")).collect();
    assert_eq!(failures, ["fail optic.received-light node002/ibp1s0:1", "fail signal.uncorrected leaf2:33~spine1:2"]);
    expect_words(&report, "optic.received-light", &["-11.2 dBm on lane 2", "MMA4Z00-NS400, serial MT2412H00003"]);
    assert_eq!((list(&report["cables"]).count(), not_tested(&report)), (10, vec![]));
    lab.expect_nothing_left();
}

#[test]
fn a_tool_that_fails_costs_only_its_reading_unless_the_plan_asks_for_it() {
    let other_version = json!({"signal": {"prints": "Operational Info: in another format"}});
    let Some(lab) = Lab::mock(json!({"nodes": 2, "mlxlink": true, "node002": other_version})) else { return };
    let plan = "nodes: node[001-002]\ntests: {latency: }";
    let gaps = [
        "bit error rates at 1 link end (mlxlink's output was not understood)",
        "bit error rates at the switches' ends",
    ];
    assert_eq!(not_tested(&run(&lab, plan, 0)), gaps);

    let sudo = lab.dir().join("bin/sudo");
    fs::copy(lab.dir().join("bin/mlxlink"), &sudo).unwrap();
    let through_sudo = |script: &str| {
        fs::write(&sudo, format!("#!/bin/sh\n{script}\n")).unwrap();
        run(&lab, &format!("{plan}\ncable_health: {{sudo: true}}"), 3)
    };
    expect_words(&through_sudo(r#"shift; exec "$@""#), "signal.unread", &["1 link end (node002", "not understood"]);
    let refused = through_sudo(r#"echo "refused $1 ${2##*/}" >&2; exit 1"#);
    expect_words(&refused, "signal.unread", &["2 link ends", "refused -n mlxlink"]);
}

#[test]
fn a_soak_says_how_much_data_it_checked_and_sees_a_wrong_bit_that_is_soon_overwritten() {
    let Some(lab) = Lab::mock(json!({"nodes": 3, "node003": {"glitches": true}})) else { return };
    let soak =
        |nodes, code| run(&lab, &format!("nodes: {nodes}\ntests: {{soak: {{duration: 2s, interval: 1s}}}}"), code);
    let healthy = soak("node[001-002]", 0);
    let intact = list(&healthy["findings"]).find(|finding| finding["code"] == "data.intact").unwrap();
    assert!(intact["observed"]["value"].as_f64().is_some_and(|share| share > 0.0 && share < 5.0), "{intact}");
    let troubles = troubles(&soak("node[001-003]", 1));
    assert!(
        troubles.iter().any(|trouble| trouble.contains(".corrupts") && trouble.contains("node003")),
        "{troubles:?}"
    );
}
