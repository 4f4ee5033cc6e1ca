//! Each of these ends the job with one message, and leaves no rank running.

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::support::{Outcome, Running};

#[track_caller]
fn expect_one_message(outcome: Outcome, code: i32, message: &str) {
    let outcome = outcome.expect_code(code).expect_stderr(message);
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
}

#[test]
fn a_wrong_request_starts_nothing() {
    for (flags, code, message) in [
        ("-n 5 -w a:2,b:2 true", 2, "5 ranks do not fit in 4 slots"),
        ("-n 4000000000 -w a true", 2, "more than the limit"),
        ("-w a:2 -x a true", 2, "no node is left"),
        ("--hostfile /none true", 2, "cannot read /none"),
        ("--hostfile /dev/null true", 2, "/dev/null: names no host"),
        ("-e NOT_SET_ANYWHERE true", 2, "NOT_SET_ANYWHERE is not set"),
        ("--copy /usr", 2, "cannot copy /usr"),
        ("-n 3 no-such-program", 127, "cannot start on localhost: no-such-program was not found on PATH"),
        ("/etc/passwd", 127, "/etc/passwd is not an executable file"),
        ("--wdir /none true", 127, "cannot enter the working directory /none"),
    ] {
        expect_one_message(launch(flags).finish(), code, message);
    }
}

#[test]
fn no_rank_starts_unless_every_node_can() {
    let Some(lab) = Lab::mock(json!({"nodes": 4, "node004": {"ssh": false}})) else { return };
    std::os::unix::fs::symlink("/usr/bin/touch", lab.dir().join("node001/tmp/touch")).unwrap();
    let missing = launch_in(&lab, "-w node[001-003] /tmp/touch started").finish();
    expect_one_message(missing, 127, "cannot start on node[002-003]: /tmp/touch was not found");
    expect_one_message(
        launch_in(&lab, "-w node[003-004] touch started").finish(),
        255,
        "cannot reach node004: connect",
    );
    assert!(!lab.share().join("started").exists());
    lab.expect_nothing_left();
}

/// Two nodes whose ranks have children, one of them in a session of its own, and ignore SIGTERM, and the agent of node002.
fn stubborn_job(lab: &Lab) -> (Running, Pid) {
    let script =
        "trap '' TERM HUP; (env -i setsid sleep 1000 &); sleep 1000 & echo $PPID >agent-$GROUP_RANK; echo up; wait";
    let job = launch_in(lab, "--ranks-per-node 1 -w node[001-002] --kill-after 100ms sh -c").arg(script).start();
    job.wait_for_output(|text| text == "up\nup\n");
    let agent = std::fs::read_to_string(lab.share().join("agent-1")).unwrap();
    (job, Pid::from_raw(agent.trim().parse().unwrap()).unwrap())
}

#[test]
fn a_lost_node_ends_the_job() {
    let Some(lab) = plain_lab(2) else { return };
    let (job, agent) = stubborn_job(&lab);
    kill_process(agent, Signal::KILL).unwrap();
    expect_one_message(job.finish(), 255, "lost node002");
    lab.expect_nothing_left();
    assert_eq!(lab.on("node002", "ls /tmp | grep -c shakedown-job").stdout, "0\n");
}

#[test]
fn a_killed_launcher_leaves_no_rank() {
    let Some(lab) = plain_lab(2) else { return };
    stubborn_job(&lab).0.signal(Signal::KILL);
    lab.expect_nothing_left();
}
