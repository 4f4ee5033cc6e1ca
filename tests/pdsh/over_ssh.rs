//! pdsh on mock nodes.

use rustix::process::Signal;
use serde_json::json;

use crate::desk::{Cluster, block};
use crate::support::{Run, has_programs};

#[test]
fn the_classic_check_of_port_states_runs_unchanged() {
    let description = json!({"nodes": 64, "all": {"rate": "40 Gb/sec (4X QDR)"}, "node017": {"state": "2: INIT"}});
    let Some(cluster) = has_programs(&["ibv_devinfo"]).then(|| Cluster::up(description)).flatten() else { return };
    cluster.lab.write("genders", "node[001-064] compute\n");
    let pipeline = "pdsh -a ibv_devinfo | grep -i port_active | dshbak -c";
    assert_eq!(cluster.stdout(pipeline), block("node[001-016,018-064]", "\t\t\tstate:\t\t\tPORT_ACTIVE (4)\n"));
}

#[test]
fn a_dead_host_is_reported_and_the_rest_run() {
    let Some(cluster) = Cluster::up(json!({"nodes": 3, "node002": {"ssh": false}})) else { return };
    for transport in ["builtin", "ssh"] {
        let outcome =
            cluster.run(&format!("pdsh -R {transport} -S -w 'node[001-002],node003:22' 'echo %n $(uname -n)'"));
        assert_eq!(outcome.sorted_lines(), ["node001: 0 node001", "node003:22: 2 node003"]);
        outcome.expect_code(255).expect_stderr("node002: ").expect_stderr("refused");
    }
}

#[test]
fn ctrl_c_ends_the_remote_commands_with_either_transport() {
    let Some(cluster) = Cluster::up(json!({"nodes": 2})) else { return };
    for transport in ["builtin", "ssh"] {
        let line = format!(
            "exec pdsh -R {transport} -b -w 'node[001-002]' 'trap \"\" TERM; sleep 600 & echo up; timeout 600 sleep 600; true'"
        );
        let running = cluster.sh(&line).start();
        running.wait_for_output(|text| text.matches("up").count() == 2);
        running.signal(Signal::INT);
        running.finish().expect_code(1);
        cluster.lab.expect_nothing_left();
    }
}

#[test]
fn a_client_that_is_killed_leaves_nothing_running() {
    let Some(cluster) = Cluster::up(json!({"nodes": 2})) else { return };
    for client in [
        "shakedown exec --connect-timeout 120s -w node001,node002",
        "pdsh -R ssh -w node001,node002",
        "env -u PDSH_CONNECT_TIMEOUT pdsh -R exec -w a,b sh -c",
    ] {
        let running = cluster.sh(&format!("exec {client} 'setsid sleep 600 & echo up; sleep 600'")).start();
        running.wait_for_output(|text| text.matches(": up").count() == 2);
        running.signal(Signal::KILL);
        running.finish();
        cluster.lab.expect_nothing_left();
    }
}

#[test]
fn a_background_child_neither_holds_its_host_nor_costs_any_output() {
    let Some(cluster) = Cluster::up(json!({"nodes": 1})) else { return };
    // The reader starts late, so that output is still on its way long after the command has exited.
    let command = "'sleep 600 & echo $! > /tmp/pid; yes | head -c 1500000; exit 7'";
    let outcome = cluster.run(&format!("pdsh -S -N -w node001 {command} | (sleep 1.5; wc -c)")).expect_code(7);
    assert_eq!(outcome.expect_stderr("a background process still holds the output").stdout, "1500000\n");
    cluster.lab.on("node001", "kill $(cat /tmp/pid)").expect_code(0);
}
