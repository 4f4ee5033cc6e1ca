use std::fs;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use serde_json::{Value, json};

use crate::desk::{Desk, failures, list, text};
use crate::support::{self, Lab, Run, SlurmLab};

fn night(lab: &Lab) -> Value {
    lab.shakedown().args(["run", "plan.yaml", "--history", "h", "--json", "-"]).finish().json()
}

fn pairs(record: &Value) -> usize {
    list(&record["measurements"]).filter(|flow| flow["test"] == "bandwidth").count()
}

#[test]
fn a_node_that_drops_five_percent_is_named_after_five_quiet_nights() {
    let Some(lab) = Lab::mock(json!({"nodes": 4, "all": {"rate": "56 Gb/sec (4X FDR)", "gbps": 52}})) else { return };
    lab.write("plan.yaml", "nodes: node[001-004]\nexpect: {link: 4xFDR}\ntests: {bandwidth: }");
    for _ in 0..5 {
        let record = night(&lab);
        let is_alarm = |f: &&Value| f["check"] == "regression" && ["warn", "fail"].contains(&text(&f["status"]));
        assert!(
            record["verdict"] == "pass" && list(&record["findings"]).find(is_alarm).is_none(),
            "{}",
            record["findings"]
        );
    }
    lab.carry("node003", 52.0 * 0.95);
    let record = night(&lab);
    assert_eq!(failures(&record), ["regression node003"], "{}", record["findings"]);
    let diff = lab.shakedown().args(["diff", "previous", "latest", "--history", "h", "--json", "-"]).finish();
    assert_eq!(failures(&diff.expect_code(1).json()), ["regression node003"]);
}

#[test]
fn a_node_with_traffic_is_left_alone() {
    let Some(lab) = Lab::mock(json!({"nodes": 3})) else { return };
    lab.write("plan.yaml", "nodes: node[001-003]");
    let first = night(&lab);
    lab.write("plan.yaml", "nodes: node[001-003]\nlimits: {skip_busy_above: 100 Mb/s}");
    let counter = lab.dir().join("node002/sys/class/infiniband/mlx5_0/ports/1/counters/port_rcv_data");
    let (stop, stopped) = mpsc::channel::<()>();
    let job = std::thread::spawn(move || {
        let mut words = 0_u64;
        while stopped.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout) {
            words += 1 << 34;
            fs::write(counter.with_extension("new"), words.to_string()).unwrap();
            fs::rename(counter.with_extension("new"), &counter).unwrap();
        }
    });
    let record = night(&lab);
    drop(stop);
    job.join().unwrap();
    assert_eq!(record["verdict"], "pass", "{}", record["findings"]);
    assert_eq!(
        (&record["skipped"][0]["node"], &record["skipped"][0]["last_tested"]),
        (&json!("node002"), &first["started"])
    );
    assert_eq!(pairs(&record), 2);
    assert!(!record["findings"].to_string().contains("missing"));
    lab.expect_nothing_left();
}

#[test]
fn only_the_nodes_that_slurm_has_idle_are_taken() {
    let Some(slurm) = SlurmLab::up(json!({"nodes": 4})) else { return };
    let scontrol = |nodes: &str| slurm.head("scontrol").args(["update", nodes, "state=drain", "reason=test"]).finish();
    scontrol("nodename=node002").expect_code(0);
    slurm.head("salloc").args(["--no-shell", "-w", "node004"]).finish().expect_code(0);
    slurm.lab.write("plan.yaml", "nodes: node[001-004]\nallocate: {time: 5min}");
    let run = || slurm.head(support::BINARY).args(["run", "plan.yaml", "--json", "-"]).finish();
    let record = run().expect_code(0).json();
    let skipped: Vec<_> =
        list(&record["skipped"]).map(|s| format!("{} {}", text(&s["node"]), text(&s["reason"]))).collect();
    assert_eq!(skipped, ["node002 drained in Slurm", "node004 mixed in Slurm"]);
    assert!(pairs(&record) == 2 && !slurm.saw_ssh());

    let reserve = "create reservation reservationname=ours users=root starttime=now duration=60 nodes=node[001,003]";
    slurm.head("scontrol").args(reserve.split(' ')).finish().expect_code(0);
    let states = || slurm.head("sinfo").args(["--noheader", "--format=%T"]).finish().stdout;
    assert!(support::eventually(support::PATIENCE, || states().contains("reserved")));
    slurm.lab.write("plan.yaml", "nodes: node[001-004]\nallocate: {time: 5min, options: --reservation=ours}");
    assert_eq!(pairs(&run().expect_code(0).json()), 2);

    scontrol("nodename=node[001,003]").expect_code(0);
    assert_eq!(list(&run().expect_code(3).json()["skipped"]).count(), 4);
}

#[test]
fn slurm_reads_the_list_of_failed_nodes() {
    if !support::has_programs(&["scontrol"]) {
        return;
    }
    let desk = Desk::new();
    desk.write("plan.yaml", "nodes: n[1-8]-ib\nsimulate: {faults: [{nodes: 'n[3-4]-ib', rate: 50 Gb/s}]}");
    desk.run("run plan.yaml --json run.json").expect_code(1);
    let failed = desk.run("report run.json --failed").stdout;
    assert_eq!(failed, "n3-ib,n4-ib\n");

    desk.write("slurm.conf", "ClusterName=desk\nSlurmctldHost=localhost\n");
    let mut expand = support::isolated("scontrol");
    expand.env("SLURM_CONF", desk.path("slurm.conf")).args(["show", "hostnames", failed.trim()]);
    assert_eq!(expand.finish().stdout, "n3-ib\nn4-ib\n");
}
