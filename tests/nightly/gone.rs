use crate::desk::{Desk, list, text};

const WHOLE: [&str; 3] = ["n[1-4]", "2", "bandwidth: {}, latency: {}"];

/// Runs a night with these nodes, rails and further tests. Gives the codes of its failures.
fn night(desk: &Desk, [nodes, rails, tests]: [&str; 3], more: &str, flags: &str) -> Vec<String> {
    let plan = format!("nodes: {nodes}\nsimulate: {{rails: {rails}}}\ntests: {{all_rails: false, {tests}}}\n{more}");
    desk.write("plan.yaml", format!("{plan}\nhistory: {{dir: h, keep: 1}}"));
    let record = desk.run(&format!("run plan.yaml --json -{flags}")).json();
    let failed = list(&record["findings"]).filter(|finding| finding["status"] == "fail");
    let mut codes: Vec<_> = failed.map(|finding| text(&finding["code"]).to_owned()).collect();
    codes.dedup();
    codes
}

fn fails_until_accepted(smaller: [&str; 3], code: &str, accepting: &str) {
    let desk = Desk::new();
    assert_eq!(night(&desk, WHOLE, "", ""), [""; 0]);
    (0..2).for_each(|_| assert_eq!(night(&desk, smaller, "", ""), [code]));
    assert_eq!(night(&desk, smaller, accepting, ""), [""; 0]);
    assert_eq!(night(&desk, smaller, "regression: {since: 2999-01-01}", ""), [""; 0]);
    assert_eq!(night(&desk, WHOLE, "", ""), [""; 0]);
}

#[test]
fn a_node_that_has_gone_fails_until_it_is_excluded() {
    fails_until_accepted(["n[1-3]", "2", "bandwidth: {}, latency: {}"], "node.gone", "exclude: n4");
}

#[test]
fn a_rail_that_has_gone_fails_until_it_is_waived() {
    let waiver = "waivers: [{nodes: 'n[1-4]', code: port.gone, matching: sim_1, reason: x, expires: 2999-01-01}]";
    fails_until_accepted(["n[1-4]", "1", "bandwidth: {}, latency: {}"], "port.gone", waiver);
}

#[test]
fn a_test_that_has_gone_fails_until_it_is_waived() {
    let waiver = "waivers: [{code: test.gone, matching: latency, reason: x, expires: 2999-01-01}]";
    fails_until_accepted(["n[1-4]", "2", "bandwidth: {}"], "test.gone", waiver);
}

#[test]
fn a_plan_that_is_always_given_its_nodes_still_misses_a_rail_or_a_test() {
    let desk = Desk::new();
    assert_eq!(night(&desk, WHOLE, "", " -w n[1-3]"), [""; 0]);
    assert_eq!(night(&desk, ["n[1-4]", "1", "bandwidth: {}"], "", " -w n[1-3]"), ["test.gone", "port.gone"]);
}

#[test]
fn nodes_chosen_on_the_command_line_neither_go_nor_come() {
    let desk = Desk::new();
    for flags in ["", " -w n[1-2]", " -x n3", " -w n[1-6]", ""] {
        assert_eq!(night(&desk, WHOLE, "", flags), [""; 0], "{flags}");
    }
}
