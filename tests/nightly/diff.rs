use std::collections::BTreeSet;

use crate::desk::{Desk, list, text};
use crate::support::Outcome;

fn diff(simulate: &str, faults: [&str; 2]) -> (Desk, Outcome) {
    let desk = Desk::new();
    for (faults, file) in faults.into_iter().zip(["a", "b"]) {
        desk.write("plan.yaml", format!("nodes: n[1-8]\nsimulate: {{{simulate}, faults: [{faults}]}}\ntests: {{bandwidth: {{}}, bidirectional: {{}}}}"));
        desk.run(&format!("run plan.yaml --json {file}"));
    }
    let outcome = desk.run("diff a b");
    (desk, outcome)
}

#[test]
fn a_second_port_of_a_failing_node_is_new() {
    let (desk, outcome) =
        diff("rails: 2", ["{nodes: n3, symptom: corrupts, rail: 0}", "{nodes: n3, symptom: corrupts}"]);
    outcome.expect_code(1);
    let record = desk.run("diff a b --json -").json();
    let new = list(&record["findings"]).filter(|finding| finding["status"] == "fail").flat_map(|f| list(&f["parts"]));
    assert_eq!(new.map(|part| text(&part["id"])).collect::<BTreeSet<_>>(), BTreeSet::from(["n3/sim_1:1"]));
    assert!(desk.run("diff b a").expect_code(0).stdout.contains("no longer failing"));
}

#[test]
fn a_mended_uplink_is_listed() {
    let text = diff("nodes_per_leaf: 4", ["{nodes: n5, uplink: 50 Gb/s}", ""]).1.expect_code(0).stdout;
    assert!(text.contains("uplink") && text.contains("no longer failing") && !text.contains("not tested"), "{text}");
}

#[test]
fn a_node_that_was_not_reached_is_not_mended() {
    let text = diff("rails: 1", ["{nodes: n3, rate: 50 Gb/s}", "{nodes: n3, symptom: no-ssh}"]).1.expect_code(1).stdout;
    assert!(text.contains("not tested again") && !text.contains("no longer failing"), "{text}");
}
