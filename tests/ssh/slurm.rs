//! Inside an allocation, agents start as one Slurm step and nothing uses SSH.

use rustix::process::Signal;
use serde_json::json;

use crate::faults::{agent_on, ancestor_named, kill, measured_pairs};
use crate::support::{BINARY, Run, SlurmLab};

#[test]
fn commands_and_jobs_run_on_the_allocation_without_ssh() {
    let Some(slurm) = SlurmLab::up(json!({"nodes": 4})) else { return };
    let run = |allocation: &[&str], arguments: &[&str]| slurm.shakedown_in(allocation).args(arguments).finish();

    // Two nodes get the agent first, so that the next step has nodes with and without it.
    let some = run(&["-N4"], &["exec", "-w", "node003,node002", "hostname"]).expect_code(0);
    assert_eq!(some.sorted_lines(), ["node002: node002", "node003: node003"]);
    let shaped = ["-N4", "--ntasks-per-node=2", "--cpus-per-task=2"];
    let all = run(&shaped, &["exec", "echo $(hostname) $SLURM_STEP_ID"]).expect_code(0);
    assert_eq!(all.sorted_lines(), [1, 2, 3, 4].map(|n| format!("node00{n}: node00{n} 0")));

    let for_other_tasks = [
        "SLURM_TRES_BIND=gres/gpu:single:1",
        "SLURM_GPU_BIND=single:1",
        "SLURM_GPUS=8",
        "SLURM_GPUS_PER_SOCKET=2",
        "SLURM_MEM_BIND=map_mem:0",
        "SLURM_MEM_PER_CPU=9999999",
        "SLURM_HINT=nomultithread",
        "SLURM_EXCLUSIVE=user",
        "SLURM_WORKING_DIR=/nowhere",
        "SRUN_CPUS_PER_TASK=99",
    ];
    let mut inherited = slurm.head("salloc");
    inherited.args(["--quiet", "-N1", "env"]).args(for_other_tasks).args([BINARY, "exec", "env"]);
    let seen = inherited.finish().expect_code(0).stdout;
    assert!(seen.contains("SLURM_JOB_ID=") && !for_other_tasks.iter().any(|pair| seen.contains(pair)), "{seen}");

    let job = run(&["-N2"], &["launch", "-n", "2", "sh", "-c", "seq 50000"]).expect_code(0);
    assert_eq!(job.stdout.lines().count(), 100_000);
    assert!(!slurm.saw_ssh());

    run(&["-N1"], &["launch", "--via", "slurm", "-w", "node[001-004]", "true"])
        .expect_code(255)
        .expect_stderr("does not hold");
    assert_eq!(run(&["-N1"], &["exec", "-w", "node[001-004]", "hostname"]).expect_code(0).sorted_lines().len(), 4);
    assert!(slurm.saw_ssh());
    slurm.expect_nothing_left();
}

#[test]
fn a_node_that_cannot_take_the_agent_or_loses_it_stops_no_other() {
    let Some(slurm) = SlurmLab::up(json!({"nodes": 4})) else { return };
    let lab = &slurm.lab;
    // Every place is taken on node001, and the first on node002.
    for (node, places) in [("node001", "/tmp /var/tmp /dev/shm $HOME"), ("node002", "/tmp")] {
        let block = format!("for place in {places}; do touch $place/.shakedown-0; done");
        slurm.head("srun").args(["-w", node, "sh", "-c", &block]).finish().expect_code(0);
    }
    let wait = format!("echo up; until [ -e {}/go ]; do sleep 0.1; done; echo done", lab.share().display());
    let mut exec = slurm.shakedown_in(&["-N4"]);
    let running = exec.env_remove("TMPDIR").args(["exec", &wait]).start();
    running.wait_for_output(|text| text.matches(": up").count() == 3);
    kill(Signal::KILL, agent_on(lab, "node003"));
    lab.write("go", "");
    let outcome = running.finish().expect_stderr("no place for the agent").expect_stderr("killed by signal 9");
    let done: Vec<_> = outcome.sorted_lines().into_iter().filter(|line| line.ends_with("done")).collect();
    assert_eq!(done, ["node002: done", "node004: done"], "{outcome}");
    slurm.expect_nothing_left();
}

#[test]
fn a_dead_node_that_stalls_the_step_is_told_apart_from_the_rest() {
    let Some(slurm) = SlurmLab::up(json!({"nodes": 3})) else { return };
    let mut running = slurm.shakedown_in(&["-N3"]).args(["exec", "echo up; cat >/dev/null"]).start();
    running.wait_for_output(|text| text.matches(": up").count() == 3);
    let stepd = ancestor_named("slurmstepd", agent_on(&slurm.lab, "node002"));
    kill(Signal::STOP, stepd);
    let mut stdin = running.stdin.take().unwrap();
    std::thread::spawn(move || std::io::copy(&mut std::io::repeat(0), &mut stdin));
    running.wait_for_output(|text| text.contains("Slurm stopped passing on input"));
    kill(Signal::CONT, stepd);
    let outcome = running.finish();
    let victim = outcome.stderr.lines().find(|line| line.contains("node002"));
    assert!(!outcome.status.success() && victim.is_some_and(|line| line.contains("silent")), "{outcome}");
    slurm.expect_nothing_left();
}

#[test]
fn a_plan_runs_inside_an_allocation() {
    let Some(slurm) = SlurmLab::up(json!({"nodes": 4, "node003": {"unreachable": true}})) else { return };
    slurm.lab.write("plan.yaml", "nodes: node[001-004]\n");
    let report = slurm.shakedown_in(&["-N4"]).args(["run", "plan.yaml", "--json", "-"]).finish().expect_code(1).json();
    let no_path = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["check"] == "path" && finding["status"] == "fail");
    assert_eq!(no_path.unwrap()["nodes"], json!(["node003"]));
    assert_eq!(measured_pairs(&report).len(), 6);
    assert!(!slurm.saw_ssh());
    slurm.expect_nothing_left();
}
