use crate::desk::{Desk, SLOWER, failures};

#[test]
fn a_waiver_is_a_visible_warning_until_it_expires() {
    let desk = Desk::new();
    let run = |nodes: &str, expires: &str| {
        let waiver = format!("waivers: [{{nodes: '{nodes}', check: bandwidth, reason: RMA 7, expires: {expires}}}]");
        desk.plan("{nodes: 'n[1,5]', rate: 120 Gb/s}", &waiver).run("run plan.yaml")
    };
    let waived = run("n[1,5]", "2999-01-01").expect_code(0).stdout;
    assert!(waived.contains("2999-01-01") && waived.lines().next().unwrap().contains("waived failure"), "{waived}");
    assert!(run("n1", "2999-01-01").expect_code(1).stdout.contains("1 of 12 nodes failed: n5"));
    assert!(run("n[1,5]", "2001-01-01").expect_code(1).stdout.contains("expired"));
    run("n1", "01/02/2999").expect_code(2).expect_stderr("YYYY-MM-DD");
    desk.plan("", "waivers: [{check: path, reason: x, expires: 2999-01-01}]");
    desk.run("run plan.yaml").expect_code(2).expect_stderr("needs `nodes`");
}

#[test]
fn a_waived_failure_has_a_metric_and_shows_in_the_history() {
    let desk = Desk::new();
    let waiver = |node| format!("{{nodes: {node}, check: bandwidth, matching: sim_0, reason: x, expires: 2999-01-01}}");
    desk.plan("{nodes: n5, rate: 120 Gb/s}", &format!("waivers: [{}, {}]", waiver("n5"), waiver("n6")));
    let table = desk.run("run plan.yaml --history h --prometheus metrics").expect_code(0).stdout;
    assert!(table.contains("the waiver of bandwidth on n6"), "{table}");
    let metrics = desk.read("metrics");
    assert!(
        metrics.contains("shakedown_waived_failures{source=\"SIMULATED\"} 1\n")
            && metrics.contains("part=\"n5/sim_0:1\"")
    );
    assert!(desk.run("history --history h").stdout.contains("PASS (1 waived: n5)"));
    assert!(desk.run("history n5 --history h").stdout.contains("(waived)"));
}

#[test]
fn a_waived_fall_does_not_become_the_standard() {
    let desk = Desk::with_three_good_nights();
    desk.plan(SLOWER, "waivers: [{nodes: n5, check: regression, reason: x, expires: 2999-01-01}]");
    (0..5).for_each(|_| _ = desk.run("run plan.yaml --history h").expect_code(0));
    assert_eq!(failures(&desk.plan(SLOWER, "").run("run plan.yaml --history h --json -").json()), ["regression n5"]);
}

#[test]
fn a_retest_finds_what_is_still_wrong() {
    let desk = Desk::new();
    // Above the mark, and so slow only beside good nodes, which the retest has to outnumber.
    desk.plan("{nodes: 'n[2-4]', rate: 178 Gb/s}, {nodes: n9, symptom: link-down}", "");
    let first = desk.run("run plan.yaml --json first.json").expect_code(1);
    let again = desk.run("run --retest first.json --json -").expect_code(1).json();
    assert_eq!(failures(&again), failures(&serde_json::from_str(&desk.read("first.json")).unwrap()), "{first}");

    desk.plan("", "").run("run plan.yaml --retest first.json --json mended.json").expect_code(0);
    desk.run("run plan.yaml --baseline mended.json").expect_code(0);
    desk.run("run --retest mended.json").expect_code(2).expect_stderr("it passed");
}

#[test]
fn a_retest_holds_a_node_to_partners_like_it() {
    let desk = Desk::new();
    for groups in ["groups: [{nodes: 'n[1-4]', expect: {link: EDR}}]", "expect: {link: EDR}"] {
        desk.plan("{nodes: 'n[1-4]', link: 4xEDR}, {nodes: n9, rate: 178 Gb/s}", groups);
        desk.run("run plan.yaml --json first.json").expect_code(1);
        assert_eq!(failures(&desk.run("run --retest first.json --json -").json()), ["bandwidth n9"], "{groups}");
    }
}

#[test]
fn a_retest_runs_a_failed_path_again() {
    let desk = Desk::new();
    desk.plan("{nodes: n3, to: n8, rate: 90 Gb/s}", "").run("run plan.yaml --json first.json").expect_code(1);
    assert_eq!(failures(&desk.run("run --retest first.json --json -").json()), ["path "]);
}

#[test]
fn a_retest_of_a_regression_needs_its_standard() {
    let desk = Desk::with_three_good_nights();
    desk.plan(SLOWER, "").run("run plan.yaml --history h --json first.json").expect_code(1);
    desk.run("run --retest first.json").expect_code(2).expect_stderr("--history");
    assert_eq!(failures(&desk.run("run --retest latest --history h --json -").json()), ["regression n5"]);
}
