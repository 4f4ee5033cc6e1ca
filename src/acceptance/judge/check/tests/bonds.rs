//! Bonded RoCE ports.

use super::judge;
use crate::acceptance::model::facts::samples::cluster;
use crate::acceptance::model::facts::{Bond, Interface, Node};
use crate::units::Gbps;

fn bonded(mode: &str) -> Vec<Node> {
    let member =
        |name: &str| Interface { name: name.into(), has_link: true, speed: Some(Gbps(100.0)), is_backup: false };
    let mut nodes = cluster(3, 1);
    for port in nodes.iter_mut().map(|node| node.port(0)) {
        port.make_ethernet(100.0);
        (port.bond, port.bond_members) = (Some(Bond { name: "bond0".into(), mode: mode.into() }), Some(2));
        port.interfaces = vec![member("eth0"), member("eth1")];
    }
    nodes
}

#[test]
fn a_member_that_is_down_fails_even_on_every_node() {
    let mut nodes = bonded("802.3ad");
    judge("{}", &nodes).is(&[]);
    nodes.iter_mut().for_each(|node| node.port(0).interfaces[1].has_link = false);
    judge("{}", &nodes).is(&["fail link-state node[1-3]"]).says(&["eth1, a member of bond0, has no link"]);
}

#[test]
fn a_member_that_is_slow_or_missing_fails() {
    let mut nodes = bonded("802.3ad");
    nodes[0].port(0).interfaces[0].speed = Some(Gbps(25.0));
    nodes[1].port(0).interfaces.pop();
    judge("{}", &nodes).is(&["fail link-state node2", "fail link-speed node1"]).says(&["1 member; like ports have 2"]);
}

#[test]
fn a_backup_member_is_a_fault_only_under_lacp() {
    for (mode, findings) in [("active-backup", &[][..]), ("802.3ad", &["fail link-state node1"])] {
        let mut nodes = bonded(mode);
        nodes[0].port(0).interfaces[1].is_backup = true;
        judge("{}", &nodes).is(findings);
    }
}
