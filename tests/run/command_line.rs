//! Flags, refusals and the terminal report.

use crate::report::Report;
use crate::support::{self, Outcome, Run};

fn run(plan: &str, flags: &[&str]) -> Outcome {
    support::shakedown().args(["run", "/dev/stdin"]).args(flags).feed(plan)
}

#[test]
fn the_demo_says_that_it_is_simulated_and_names_its_faults() {
    let without_id = |outcome: Outcome| outcome.stdout.split_once("Run: ").unwrap().0.to_owned();
    let shown = without_id(support::shakedown().arg("demo").finish().expect_code(1));
    insta::assert_snapshot!(shown);
    let from_file =
        support::shakedown().args(["run", concat!(env!("CARGO_MANIFEST_DIR"), "/testplans/demo.yaml")]).finish();
    assert_eq!(without_id(from_file), shown);
}

#[test]
fn the_library_runs_a_plan_as_the_command_does() {
    let report = shakedown::run(concat!(env!("CARGO_MANIFEST_DIR"), "/testplans/demo.yaml").as_ref()).unwrap();
    let failures = report.findings.iter().filter(|finding| finding.status == shakedown::Status::Fail);
    assert_eq!(failures.flat_map(|finding| &finding.nodes).collect::<Vec<_>>(), ["node11", "node03", "node06"]);
    assert!(report.simulated && report.verdict == shakedown::Verdict::Fail);
    assert!(shakedown::run("no-such-plan.yaml".as_ref()).unwrap_err().to_string().contains("no-such-plan.yaml"));
}

#[test]
fn a_healthy_run_fits_one_screen() {
    let shown = run("nodes: n[01-64]\nsimulate:", &[]).expect_code(0).stdout;
    assert!(shown.lines().count() <= 24, "{shown}");
}

#[test]
fn the_map_of_a_thousand_nodes_shows_one_bad_port_with_or_without_colour() {
    let plan =
        "nodes: n[0001-1000]\ntests: {bandwidth: {pairs: ring}}\nsimulate: {faults: [{nodes: n0500, rate: 90 Gb/s}]}";
    let plain = run(plan, &[]).expect_code(1).stdout;
    let rows: Vec<&str> = plain.lines().filter(|line| line.starts_with("n0")).collect();
    assert!(rows.len() == 32 && plain.lines().all(|line| line.chars().count() <= 120), "{plain}");
    assert!(rows[15].starts_with("n0481") && rows[15][5..].contains('5') && !plain.contains('\x1b'), "{plain}");
    let coloured = support::shakedown().args(["run", "/dev/stdin"]).env("CLICOLOR_FORCE", "1").feed(plan).stdout;
    assert!(coloured.contains("\x1b[48;5;"));
}

#[test]
fn w_replaces_the_nodes_of_a_plan_and_x_takes_some_away() {
    let nodes = |flags: &[&str]| {
        let report = Report::of(run("nodes: n[1-4]\nexclude: n4\nsimulate:", &[flags, &["--json", "-"]].concat()));
        let mut senders: Vec<String> = report.of_test("bandwidth").iter().map(|flow| flow.from.clone()).collect();
        senders.dedup();
        senders.join(" ")
    };
    assert_eq!(nodes(&[]), "n1 n2 n3");
    assert_eq!(nodes(&["-x", "n2"]), "n1 n3");
    assert_eq!(nodes(&["-w", "n[4-6]", "-x", "n5"]), "n4 n6");
}

#[test]
fn a_dry_run_gives_tests_marks_rounds_and_time_without_connecting() {
    let plan = "nodes: no-such-node[01-64].invalid\nexpect: {link: HDR, bandwidth: 180 Gb/s, latency: 2 us}";
    insta::assert_snapshot!(run(plan, &["--dry-run"]).expect_code(0).stdout);
}

#[test]
fn the_default_is_all_pairs_for_as_long_as_they_take_about_a_minute() {
    for (nodes, ports, pairs) in
        [(1024, 1, "all pairs"), (2000, 1, "spread"), (512, 8, "all pairs"), (1024, 8, "spread")]
    {
        let shown =
            run(&format!("nodes: n[1-{nodes}]\nexpect: {{ports: {ports}}}"), &["--dry-run"]).expect_code(0).stdout;
        assert!(shown.contains(pairs), "{shown}");
    }
}

#[test]
fn what_would_be_left_out_in_silence_is_refused_before_any_connection() {
    let cases = [
        ("nodes: n[1-4]\ntests: {bandwidth: {pairs: [[n1, n22]]}}", "did you mean n2?"),
        ("nodes: n[1-4]\ntests: {incast: {to: m1}}", "tests.incast names m1"),
        ("nodes: n[01-04]\ngroups: [{nodes: 'n[1-2]', expect: {link: EDR}}]", "did you mean n01?"),
        ("nodes: n[1-4]\nexclude: n[1-4]", "no nodes"),
        ("expect: {link: HDR}", "no nodes"),
        ("nodes: n[1-9000]\ntests: {bandwidth: {pairs: all}}", "pairs: spread"),
        ("nodes: n[1-2000]\nexpect: {ports: 8}\ntests: {bandwidth: {pairs: all}}", "pairs: spread"),
        ("nodes: n[1-4]\ntests:\n  bandwidth: {size: 65536}", "/dev/stdin:3"),
        ("nodes: n[1-4]\ntests: {bandwidth: {queue_pairs: 0}}", "1 to 64"),
    ];
    for (plan, complaint) in cases {
        assert_eq!(run(plan, &[]).expect_code(2).expect_stderr(complaint).stdout, "");
    }
    run("nodes: n[1-4]", &["--json", "/no/such/folder/report.json"]).expect_code(2).expect_stderr("cannot write");
    support::shakedown().args(["bw", "n1", "n1"]).finish().expect_code(2).expect_stderr("two different nodes");
}
