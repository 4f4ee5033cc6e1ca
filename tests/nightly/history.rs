use std::collections::BTreeSet;

use crate::desk::{Desk, SLOWER, blamed, failures, list, text};
use crate::support::Run;

#[test]
fn a_fall_keeps_failing_and_outlives_the_retention_rule() {
    let desk = Desk::with_three_good_nights();
    desk.plan(SLOWER, "history: {dir: h, keep: 2}");
    for _ in 0..5 {
        assert_eq!(failures(&desk.run("run plan.yaml --json -").expect_code(1).json()), ["regression n5"]);
    }
    assert_eq!(desk.ids().len(), 3 + 5, "the failing runs are the standard of the other nodes");
    assert_eq!(desk.run("report latest --history h --failed").expect_code(1).stdout, "n5\n");
    let trend = desk.run("history n5 --history h").expect_code(0).stdout;
    assert!(trend.contains("SIMULATED FAIL") && trend.contains("186."), "{trend}");
    desk.plan(SLOWER, "regression: {since: 2999-01-01}").run("run plan.yaml --history h").expect_code(0);
}

#[test]
fn only_a_passing_run_of_the_same_kind_can_be_pinned() {
    let desk = Desk::new();
    desk.plan("", "").run("run plan.yaml --json good.json").expect_code(0);
    desk.plan(SLOWER, "regression: {baseline: good.json}").run("run plan.yaml --json bad.json").expect_code(1);
    desk.run("run plan.yaml --baseline bad.json").expect_code(2).expect_stderr("it did not pass");
    desk.plan("", "tests: {bandwidth: {size: 1MiB}, latency: , bisection: }")
        .run("run plan.yaml --baseline good.json")
        .expect_code(3);
    desk.write("real.yaml", "nodes: n[1-2]");
    desk.run("run real.yaml --dry-run --baseline good.json").expect_code(2).expect_stderr("it is simulated");
    assert_eq!(failures(&desk.run("diff good.json bad.json --json -").expect_code(1).json()), ["regression n5"]);
    desk.run("diff bad.json good.json").expect_code(0);
}

#[test]
fn damaged_and_newer_records_are_named_and_passed_over() {
    let desk = Desk::with_three_good_nights();
    let name = format!("h/{}.json", desk.ids()[0]);
    let whole = desk.read(&name);
    desk.write(&name, &whole[..whole.len() / 2]);
    desk.write("h/newer.json", r#"{"format": 2}"#);
    desk.write("h/.unfinished-killed", &whole[..100]);
    desk.write("h/from-windows.json", format!("\u{feff}{}", whole.replace('\n', "\r\n")));
    let outcome = desk.plan(SLOWER, "").run("run plan.yaml --history h").expect_code(1);
    assert_eq!(outcome.expect_stderr(&name).expect_stderr("newer format (2)").stderr.lines().count(), 2);
    desk.run("report h/newer.json").expect_code(2).expect_stderr("newer format");
    desk.run(&format!("report {name}")).expect_code(2).expect_stderr("cut short");
    desk.run("ceiling --link HDR --json ceiling.json").expect_code(0);
    desk.run("report ceiling.json").expect_code(2).expect_stderr("`shakedown run --json FILE` writes one");
    desk.run("report h").expect_code(2).expect_stderr("latest --history");
    desk.write("powershell.json", Vec::from_iter(format!("\u{feff}{whole}").encode_utf16().flat_map(u16::to_le_bytes)));
    desk.run("report powershell.json").expect_code(0);
    desk.run("report /dev/zero").expect_code(2).expect_stderr("not a run's JSON record");
}

#[test]
fn one_bad_node_leaves_the_rest_their_standard() {
    let desk = Desk::new();
    let down = "{nodes: n8, symptom: no-ssh}";
    (0..3).for_each(|_| _ = desk.plan(down, "").run("run plan.yaml --history h").expect_code(1));
    let record = desk.plan(&format!("{down}, {SLOWER}"), "").run("run plan.yaml --history h --json -").json();
    assert_eq!(failures(&record), ["ssh n8", "regression n5"]);
}

#[test]
fn latest_is_never_a_stand_in() {
    let desk = Desk::new();
    desk.plan("", "").run("run plan.yaml --history h").expect_code(0);
    let real = format!("h/{}.json", desk.ids()[0]);
    desk.write(&real, desk.read(&real).replace(r#""simulated":true"#, r#""simulated":false"#));
    desk.plan("{nodes: n2, rate: 50 Gb/s}", "").run("run plan.yaml --history h").expect_code(1);
    assert_eq!(desk.run("report latest --history h --failed").expect_code(0).stdout, "");

    desk.write("h/19990101T000000Z.json", "{");
    desk.run("report latest --history h").expect_code(0).expect_stderr("warning");
    desk.write("h/29990101T000000Z.json", "{");
    desk.run("report latest --history h").expect_code(2).expect_stderr("29990101T000000Z.json");
}

#[test]
fn a_verdict_that_contradicts_its_findings_is_refused() {
    let desk = Desk::new();
    let mut record = desk.plan("{nodes: n2, rate: 50 Gb/s}", "").run("run plan.yaml --json -").json();
    record["verdict"] = "pass".into();
    desk.write("edited.json", record.to_string());
    assert_eq!(desk.run("report edited.json").expect_code(2).expect_stderr("its verdict is pass").stdout, "");
}

#[test]
fn keep_prunes_only_the_runs_of_its_own_plan_and_their_records() {
    let desk = Desk::with_three_good_nights();
    let others = desk.ids();
    desk.write("quick.yaml", "nodes: n[1-3]\ntests: {bandwidth: false}\nsimulate: {}\nhistory: {dir: h, keep: 1}");
    desk.run("run quick.yaml").expect_code(0);
    let record = format!("h/{}.record", desk.ids()[3]);
    desk.write(&record, "");
    desk.run("run quick.yaml").expect_code(0);
    assert_eq!(desk.ids().split_last().unwrap().1, others);
    assert!(!desk.path(&record).exists());
}

#[test]
fn runs_at_once_are_all_kept() {
    let desk = Desk::new();
    desk.plan("", "");
    let running: Vec<_> = (0..6).map(|_| desk.command("run plan.yaml --history h -q").start()).collect();
    running.into_iter().for_each(|run| assert_eq!(run.finish().expect_code(0).stderr, ""));
    assert_eq!(desk.ids().len(), 6);
}

#[test]
fn a_time_budget_gives_every_pair_its_turn() {
    let desk = Desk::new();
    desk.plan("", "tests: {bandwidth: }\nlimits: {time_budget: 1500ms, flows_at_once: 2}");
    let mut pairs = BTreeSet::new();
    for _ in 0..3 {
        let record = desk.run("run plan.yaml --history h --json -").expect_code(0).json();
        assert!(record["seconds"].as_f64().unwrap() <= 1.5 && record["tests"][0]["rounds"].as_u64().unwrap() >= 30);
        assert_eq!(record["not_tested"][0], "72 of 132 pairs");
        pairs.extend(list(&record["measurements"]).map(|m| format!("{} {}", text(&m["from"]), text(&m["to"]))));
    }
    assert_eq!(pairs.len(), 132);
}

#[test]
fn the_files_of_format_1_still_open() {
    let desk = Desk::new();
    desk.write("plan.yaml", include_str!("format-1/plan.yaml"));
    desk.write("passed.json", include_str!("format-1/passed.json"));
    desk.write("failed.json", include_str!("format-1/failed.json"));
    assert!(desk.run("run plan.yaml --dry-run").expect_code(0).stdout.contains("node[1-4]"));
    desk.run("report passed.json").expect_code(0);
    let all = "report failed.json --failed --html h --junit j --csv c --prometheus p";
    assert_eq!(desk.run(all).expect_code(1).stdout, "node3\n");
    let parts = |finding: &serde_json::Value| {
        list(&finding["parts"]).map(|part| text(&part["id"]).to_owned()).collect::<Vec<_>>()
    };
    let parts: Vec<_> = list(&desk.run("report failed.json --json -").json()["findings"]).flat_map(parts).collect();
    assert!(parts.contains(&"node3/sim_0:1".to_owned()), "{parts:?}");
    assert!(
        failures(&desk.run("diff passed.json failed.json --json -").json()).contains(&"regression node3".to_owned())
    );
}

/// The failures of a night with `faults`, after three with only `lasting`.
fn after_three_nights(tests: &str, lasting: &str, faults: &str) -> Vec<String> {
    let desk = Desk::new();
    let night = |seed: u8, faults: &str| {
        let cluster = format!("seed: {seed}, noise: 0.3%, nodes_per_leaf: 4, spines: 4, faults: [{lasting}{faults}]");
        desk.write("plan.yaml", format!("nodes: n[1-16]\ntests: {tests}\nsimulate: {{{cluster}}}"));
        blamed(&desk.run("run plan.yaml --history h --json -").json())
    };
    (0..3).for_each(|seed| _ = night(seed, ""));
    night(9, faults)
}

#[test]
fn a_fall_is_measured_again_and_laid_on_its_part() {
    let (all, ring) = ("{bandwidth: }", "{bandwidth: {pairs: ring}}");
    let cable = after_three_nights(all, "", "{cable: leaf2~spine3, rate: 186 Gb/s}");
    assert_eq!(cable, ["cable.regressed leaf2:35~spine3:2"]);
    let neighbours = after_three_nights(ring, "", "{nodes: 'n[2-3]', rate: 185 Gb/s}");
    assert_eq!(neighbours, ["port.regressed n2/sim_0:1", "port.regressed n3/sim_0:1"]);
    assert_eq!(after_three_nights(all, "", "{nodes: n5, rate: 186 Gb/s, after: 30ms, until: 50ms}"), [""; 0]);
    let beside_a_bad_node = after_three_nights(all, "{nodes: n9, symptom: no-ssh},", SLOWER);
    assert_eq!(beside_a_bad_node, ["node.unreachable n9", "port.regressed n5/sim_0:1"]);
    let slower_to_answer = after_three_nights("{latency: }", "", "{nodes: n6, rate: 70 Mb/s}");
    assert_eq!(slower_to_answer, ["port.regressed n6/sim_0:1"]);
}
