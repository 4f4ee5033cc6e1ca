//! Facts before a run against facts after it.

use std::time::Duration;

use super::{Judged, judge};
use crate::acceptance::judge::check::changes;
use crate::acceptance::model::facts::Node;
use crate::acceptance::model::facts::samples::cluster;

/// Every counter starts at 20, since old totals are not faults.
fn after(seconds: u64, change: impl Fn(&mut [Node])) -> Judged {
    let mut before = cluster(3, 1);
    for port in before.iter_mut().map(|node| node.port(0)) {
        port.hw_counters.insert("packet_seq_err".into(), 0);
        let more = ["eth0/rx_crc_errors", "eth0/carrier_down_count", "port_rcv_remote_physical_errors"];
        port.counters.extend(more.map(|name| (name.to_owned(), 0)));
        port.counters.values_mut().for_each(|value| *value = 20);
    }
    let mut after = before.clone();
    change(&mut after);
    Judged::only(changes(&judge("{}", &before).inventory.ports, &before, &after, Duration::from_secs(seconds)))
}

fn set(node: &mut Node, counter: &str, value: u64) {
    node.port(0).counters.insert(counter.into(), value);
}

#[test]
fn only_a_rise_counts() {
    after(10, |_| {}).is(&[]).says(&["no error counter rose on 3 ports"]);
    after(10, |nodes| set(&mut nodes[1], "link_downed", 21)).is(&["fail counters node2"]).says(&["link_downed +1"]);
    after(10, |nodes| set(&mut nodes[1], "link_downed", 0)).is(&["inconclusive counters node2"]).says(&["cleared"]);
}

#[test]
fn a_worse_counter_gives_another_code() {
    let rise = |nodes: &mut [Node]| {
        nodes.iter_mut().for_each(|node| set(node, "symbol_error", 120));
        nodes[1..].iter_mut().for_each(|node| set(node, "eth0/rx_crc_errors", 23));
        set(&mut nodes[2], "link_downed", 21);
    };
    after(10, rise).names(&[
        r#"link.errors port node2/mlx5_0:1 {"value":3.0,"unit":"errors"} {"at_most":0.0,"unit":"errors"}"#,
        r#"link.flapped port node3/mlx5_0:1 {"value":1.0,"unit":"errors"} {"at_most":0.0,"unit":"errors"}"#,
        r#"link.symbol-errors port node1/mlx5_0:1 {"value":100.0,"unit":"errors"} {"at_most":10.0,"unit":"errors"}"#,
    ]);
}

#[test]
fn symbol_errors_are_judged_as_a_rate() {
    after(10, |nodes| set(&mut nodes[0], "symbol_error", 120)).is(&["fail counters node1"]);
    after(3600, |nodes| set(&mut nodes[0], "symbol_error", 120)).is(&["warn counters node1"]);
}

#[test]
fn retransmissions_and_congestion_are_reported_and_blame_nobody() {
    let resend = |nodes: &mut [Node]| {
        nodes[0].port(0).hw_counters.insert("packet_seq_err".into(), 5);
        nodes[2].port(0).hw_counters.insert("packet_seq_err".into(), 90);
    };
    after(10, resend).is(&["warn counters"]).says(&["packet_seq_err +95", "most on node3"]);
    after(10, |nodes| set(&mut nodes[0], "port_xmit_wait", 1020)).is(&[]).says(&["port_xmit_wait +1000"]);
}

#[test]
fn a_port_that_drops_or_retrains_fails_once() {
    let trouble = |nodes: &mut [Node]| {
        nodes[0].port(0).unplug();
        set(&mut nodes[0], "link_downed", 21);
        nodes[1].port(0).train("2xHDR");
        nodes[2].facts = None;
    };
    after(10, trouble).is(&["fail link-state node1", "fail link-width node2"]);
}

#[test]
fn counters_that_were_not_read_are_not_said_to_have_held() {
    after(10, |nodes| nodes[1].port(0).counters.clear())
        .is(&["inconclusive counters node2"])
        .says(&["could not be read"]);
    let mut nodes = cluster(3, 1);
    nodes[1].port(0).counters.retain(|name, _| name == "port_xmit_wait");
    let unchanged =
        |nodes: &[Node]| Judged::only(changes(&judge("{}", nodes).inventory.ports, nodes, nodes, Duration::ZERO));
    unchanged(&nodes).is(&["inconclusive counters node2"]).says(&["like cards do"]);
    nodes[1].card(0).model = "another".into();
    unchanged(&nodes)
        .is(&["skip counters"])
        .says(&["not watched on 1 port of node2"])
        .says(&["no error counter rose on 2 ports"]);
}

#[test]
fn ethernet_crc_errors_and_flaps_fail_their_node() {
    for counter in ["eth0/rx_crc_errors", "eth0/carrier_down_count"] {
        after(10, |nodes| set(&mut nodes[2], counter, 21)).is(&["fail counters node3"]).says(&[counter, "+1"]);
    }
}

#[test]
fn packets_damaged_by_an_earlier_link_fail_the_run_and_no_node() {
    after(10, |nodes| set(&mut nodes[2], "port_rcv_remote_physical_errors", 25)).is(&["fail counters"]);
}
