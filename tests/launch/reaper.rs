//! What is left on a node after a SIGKILL, or after a plan's command.

use std::fs;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::*;

/// Starts a process with no session, parent or variable of its starter's, and prints its id.
const STRAY: &str = "(env -i setsid sleep 1000 </dev/null >/dev/null 2>&1 & echo $!)";

fn is_running(pid: Pid) -> bool {
    fs::read(format!("/proc/{}/cmdline", pid.as_raw_pid())).is_ok_and(|line| !line.is_empty())
}

#[test]
fn a_stray_child_ends_whichever_process_above_it_is_killed() {
    for victim in ["launcher", "agent", "reaper", "the reaper's group"] {
        let script = format!("{STRAY}; echo $$ $PPID $(cut -d' ' -f4 /proc/$PPID/stat) up; exec sleep 1000");
        let scratch = tempfile::tempdir().unwrap();
        let job = launch("sh -c").arg(script).env("TMPDIR", scratch.path()).start();
        let printed = std::cell::RefCell::new(String::new());
        job.wait_for_output(|text| {
            printed.replace(text.to_owned());
            text.ends_with("up\n")
        });
        let ids: Vec<_> = printed.take().split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect();
        let [_stray, _rank, agent, reaper] = ids[..] else { panic!("{ids:?}") };
        match victim {
            "launcher" => job.signal(Signal::KILL),
            "agent" => kill_process(agent, Signal::KILL).unwrap(),
            "reaper" => kill_process(reaper, Signal::KILL).unwrap(),
            _ => kill_process_group(reaper, Signal::KILL).unwrap(),
        }
        assert!(!job.finish().status.success());
        assert!(support::eventually(support::PATIENCE, || !ids.iter().copied().any(is_running)), "{victim}: {ids:?}");
        assert_eq!(fs::read_dir(&scratch).unwrap().count(), 0, "{victim}");
    }
}

#[test]
fn a_plans_command_leaves_no_stray_child() {
    let Some(lab) = plain_lab(2) else { return };
    let commands = json!([
        {"name": "leaves one", "run": format!("{STRAY} >/tmp/stray")},
        {"name": "finds it gone", "run": "! kill -0 $(cat /tmp/stray) 2>/dev/null"},
        {"name": "sees one end", "run": format!("id=$( {STRAY} ); while kill $id 2>/dev/null; do sleep 0.1; done")},
        {"name": "loses its agent", "run": format!("[ $(hostname) = node001 ] || {{ {STRAY}; kill -KILL $PPID; }}")},
    ]);
    let plan = json!({"nodes": "node[001-002]", "expect": {"ports": 0}, "tests": {"commands": commands}});
    let plan = lab.write("plan.yaml", plan.to_string());
    let report = lab.shakedown().arg("run").arg(plan).args(["--json", "-"]).finish().expect_code(1).json();
    let failed = report["findings"].as_array().unwrap().iter().filter(|finding| finding["status"] == "fail");
    let failed: Vec<_> = failed.map(|finding| json!([finding["check"], finding["nodes"]])).collect();
    assert_eq!(failed, [json!(["ssh", ["node002"]])], "{:#}", report["findings"]);
    lab.expect_nothing_left();
}
