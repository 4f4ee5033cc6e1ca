//! Every run leaves a record, which can be judged again.

use std::fs;
use std::io::{Read, Write};

use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

use crate::desk::{Desk, SLOWER, blamed, text};

fn recorded(faults: &str) -> Desk {
    let desk = Desk::new();
    desk.plan(faults, "").run("run plan.yaml --record run.record");
    desk
}

/// Writes a copy of the record in which `from` first stands replaced.
fn edit(desk: &Desk, from: &str, to: &str) {
    let mut lines = String::new();
    MultiGzDecoder::new(&fs::read(desk.path("run.record")).unwrap()[..]).read_to_string(&mut lines).unwrap();
    assert!(lines.contains(from));
    let mut copy = GzEncoder::new(Vec::new(), Default::default());
    copy.write_all(lines.replacen(from, to, 1).as_bytes()).unwrap();
    desk.write("edited.record", copy.finish().unwrap());
}

#[test]
fn a_run_prints_the_id_by_which_it_is_found_again() {
    let desk = Desk::new();
    let shown = desk.plan("{nodes: n2, rate: 90 Gb/s}", "").run("run plan.yaml").expect_code(1).stdout;
    let id = shown.split_once("Run: ").unwrap().1.split_whitespace().next().unwrap().trim_end_matches([',', ';']);
    assert_eq!(desk.run(&format!("report {id}")).expect_code(1).stdout, shown);
    let again = desk.run(&format!("judge {id}")).expect_code(1).stdout;
    assert!(again.contains("judged again") && again.contains(id), "{again}");
}

#[test]
fn another_plan_can_waive_a_failure_or_ask_for_more() {
    let desk = recorded("{nodes: n2, rate: 90 Gb/s}");
    desk.plan("", "waivers: [{nodes: n2, code: port.slow, reason: x, expires: 2999-01-01}]");
    desk.run("judge run.record --plan plan.yaml").expect_code(0);

    // Nothing was slow by the run's own plan, so nothing was rerun alone, and nothing can be blamed.
    let desk = recorded(SLOWER);
    desk.run("judge run.record").expect_code(0);
    desk.plan("", "expect: {bandwidth: 190 Gb/s}").run("judge run.record --plan plan.yaml").expect_code(3);
    let by_facts = desk.plan("", "expect: {link: 4xNDR}").run("judge run.record --plan plan.yaml --json -").json();
    assert_eq!(blamed(&by_facts).iter().filter(|failure| failure.starts_with("link.slow")).count(), 12);
    desk.plan("", "expect: {latency: 9 us}\ntests: {soak: }").run("judge run.record --plan plan.yaml").expect_code(3);
    desk.write("plan.yaml", "nodes: n[1-13]");
    desk.run("judge run.record --plan plan.yaml").expect_code(2).expect_stderr("n13");
}

#[test]
fn a_record_that_is_cut_short_anywhere_never_passes() {
    let desk = recorded("");
    let whole = fs::read(desk.path("run.record")).unwrap();
    let mut opened = 0;
    for length in (0..whole.len()).step_by(whole.len() / 12).chain([whole.len() - 1]) {
        desk.write("cut.record", &whole[..length]);
        let outcome = desk.run("report cut.record --json -");
        if outcome.status.code() == Some(2) {
            outcome.expect_stderr("cut.record");
        } else {
            opened += usize::from(text(&outcome.expect_code(3).json()["verdict"]) == "incomplete");
        }
    }
    assert!(opened > 8, "{opened}");
}

#[test]
fn a_record_that_is_damaged_edited_or_newer_is_refused_by_name() {
    let desk = recorded("{nodes: n2, rate: 90 Gb/s}");
    let refused = |why| {
        for command in ["judge", "report", "run --retest"] {
            desk.run(&format!("{command} edited.record"))
                .expect_code(2)
                .expect_stderr("edited.record")
                .expect_stderr(why);
        }
    };
    let mut bytes = fs::read(desk.path("run.record")).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 0x10;
    desk.write("edited.record", bytes);
    refused("damaged");
    edit(&desk, "20.39.1002", "20.39.1003");
    refused("changed after it was judged");
    edit(&desk, "\"verdict\":\"fail\"", "\"verdict\":\"pass\"");
    refused("its evidence fails");
    edit(&desk, "\"format\":2", "\"format\":3");
    refused("newer format");
}

#[test]
fn format_1_can_be_retested_and_cannot_be_judged_again() {
    let desk = Desk::new();
    desk.write("failed.json", include_str!("format-1/failed.json"));
    desk.run("judge failed.json").expect_code(2).expect_stderr("lacks the evidence");
    desk.write("passed.json", include_str!("format-1/passed.json"));
    assert!(!blamed(&desk.run("run --retest failed.json --baseline passed.json --json -").json()).is_empty());
}

#[test]
fn the_state_directory_keeps_a_bounded_number_of_runs() {
    let desk = recorded("");
    let runs = desk.path("state/shakedown/runs");
    (1..=205).for_each(|day| fs::write(runs.join(format!("20200101T000000Z-{day}-sim.record")), "").unwrap());
    fs::write(runs.join("20190101T000000Z.record"), "").unwrap();
    desk.run("run plan.yaml").expect_code(0);
    assert_eq!(fs::read_dir(&runs).unwrap().count(), 201, "200 simulated runs, and the real one");
}
