//! A run that was cut short goes on from its last finished round.

use std::fs;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::report::{Report, run_in};
use crate::support::{Lab, Run, eventually};

const PLAN: &str = "nodes: node[001-004]\ntests: {bandwidth: {duration: 700ms}}";

/// Ends a run with `signal` once its record holds a round.
fn cut_short(lab: &Lab, signal: Signal) {
    let runs = lab.dir().join("home/.local/state/shakedown/runs");
    let records = || fs::read_dir(&runs).into_iter().flatten().map(|file| file.unwrap().path()).collect::<Vec<_>>();
    let has_a_round =
        |file| String::from_utf8_lossy(&Command::new("zcat").arg(file).output().unwrap().stdout).contains("\"round\"");
    let (earlier, running) = (records(), run_in(lab, PLAN).env_remove("XDG_STATE_HOME").start());
    let is_under_way = || records().into_iter().filter(|file| !earlier.contains(file)).any(has_a_round);
    assert!(eventually(Duration::from_secs(120), is_under_way));
    running.signal(signal);
    running.finish();
    lab.expect_nothing_left();
}

fn resume(lab: &Lab) -> Report {
    Report::of(run_in(lab, PLAN).env_remove("XDG_STATE_HOME").arg("--resume").finish())
}

#[test]
fn a_controller_that_is_killed_or_loses_its_terminal_can_be_resumed() {
    let Some(lab) = Lab::mock(json!({"nodes": 4})) else { return };
    for signal in [Signal::KILL, Signal::HUP] {
        cut_short(&lab, signal);
        let report = resume(&lab).expect("pass", &[]);
        assert!(!report.finding("skip plan", &["resumed"]).message.contains("after 0 flows"));
        assert_eq!(report.rates("bandwidth").len(), 12);
    }
    resume(&lab).expect("pass", &[]).finding("skip plan", &["from the start"]);
}

#[test]
fn errors_from_before_the_kill_still_count_and_a_changed_node_is_measured_afresh() {
    let Some(lab) = Lab::mock(json!({"nodes": 4})) else { return };
    cut_short(&lab, Signal::KILL);
    let write = |node: usize, file: &str, text: &str| {
        fs::write(lab.dir().join(format!("node00{node}/sys/class/infiniband/mlx5_0/{file}")), text).unwrap();
    };
    write(1, "ports/1/counters/link_downed", "1");
    (2..=4).for_each(|node| write(node, "node_guid", &format!("aaaa:0000:0000:000{node}")));
    resume(&lab).expect("fail", &["node001 counters"]).finding("skip plan", &["measured 12 flows more"]);
}
