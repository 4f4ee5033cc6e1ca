//! Faults in mid-run, on real processes. Each ends in bounded time, names only its victim and leaves nothing behind.

use std::fs;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Lab, PATIENCE, Run, Running, eventually};

/// Makes an agent count as lost after 10 s of silence, and leave after 15 s of it.
const TIMEOUT: [&str; 2] = ["--connect-timeout", "5s"];

/// The process id of a node's agent, once it has one.
pub fn agent_on(lab: &Lab, node: &str) -> u32 {
    let is_agent = |process: &&String| process.split(' ').rev().nth(1) == Some("agent");
    let is_on_node = |pid: &u32| {
        let mounts = fs::read_to_string(format!("/proc/{pid}/mountinfo"));
        mounts.is_ok_and(|mounts| mounts.contains(&format!("/{node}/tmp ")))
    };
    let mut found = None;
    eventually(PATIENCE, || {
        found = lab
            .processes()
            .iter()
            .filter(is_agent)
            .filter_map(|line| line.split(' ').next()?.parse().ok())
            .find(is_on_node);
        found.is_some()
    });
    found.expect("no agent started")
}

pub fn kill(signal: &str, pid: u32) {
    Command::new("kill").args(["-s", signal, &pid.to_string()]).finish().expect_code(0);
}

fn parent_of(pid: u32) -> u32 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok()).unwrap()
}

pub fn ancestor_named(name: &str, pid: u32) -> u32 {
    let has_name = |pid: &u32| fs::read_to_string(format!("/proc/{pid}/comm")).unwrap().starts_with(name);
    std::iter::successors(Some(pid), |&pid| Some(parent_of(pid))).find(has_name).unwrap()
}

/// Writes into an agent's stream, which is the second descriptor that it opened.
fn write_as(agent: u32, bytes: &[u8]) {
    fs::write(format!("/proc/{agent}/fd/4"), bytes).unwrap();
}

/// A job on two nodes whose ranks have started and would run for long.
fn job(lab: &Lab) -> Running {
    let mut launch = lab.shakedown();
    launch.arg("launch").args(TIMEOUT).args(["-w", "node[001-002]", "sh", "-c", "sleep 987 & echo up; wait"]);
    let running = launch.start();
    running.wait_for_output(|text| text.matches("up\n").count() == 2);
    running
}

#[test]
fn a_job_ends_when_its_agent_is_ended_or_talks_nonsense() {
    let Some(lab) = Lab::mock(json!({"nodes": 2})) else { return };
    let faults: [(fn(u32), &str); 3] = [
        (|agent| kill("TERM", agent), "the agent "),
        (|agent| write_as(agent, b"garbage"), "bytes that are not a frame"),
        (|agent| write_as(agent, b"\xf5D\xff\xff\xff\xff\0\0\0\0"), "a frame of 4294967295 bytes"),
    ];
    for (inflict, reason) in faults {
        let running = job(&lab);
        inflict(agent_on(&lab, "node002"));
        let outcome = running.finish().expect_code(255).expect_stderr("node002").expect_stderr(reason);
        assert!(!outcome.stderr.contains("node001"), "{outcome}");
        lab.expect_nothing_left();
    }
}

#[test]
fn a_killed_controller_leaves_nothing_behind_with_either_client() {
    let Some(lab) = Lab::mock(json!({"nodes": 2})) else { return };
    fs::write(lab.dir().join("home/.ssh/config"), "Host node002\nBindAddress 127.0.0.1\n").unwrap();
    job(&lab).signal(Signal::KILL);
    lab.expect_nothing_left();
}

#[test]
fn agents_leave_a_frozen_controller_which_then_blames_no_node() {
    let Some(lab) = Lab::mock(json!({"nodes": 2})) else { return };
    let running = job(&lab);
    running.signal(Signal::STOP);
    let is_on_a_node = |process: &String| process.contains(" agent ") || process.ends_with("sleep 987");
    assert!(eventually(PATIENCE, || {
        std::thread::sleep(Duration::from_millis(500));
        !lab.processes().iter().any(is_on_a_node)
    }));
    running.signal(Signal::CONT);
    let outcome = running.finish();
    assert!(!outcome.status.success() && !outcome.stderr.contains("node00"), "{outcome}");
}
