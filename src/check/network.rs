//! MTUs, and the addresses of RoCE ports.

use itertools::Itertools;

use super::{Cluster, Notes, Port, distinct, fail, inconclusive, warn};
use crate::facts::{Gid, LinkLayer};
use crate::finding::{Check, Finding, Status};
use crate::tally::{commonest, grouped};
use crate::units::Mtu;

pub(super) fn check(cluster: &Cluster, notes: &mut Notes) {
    for ports in grouped(cluster.ports().map(|port| ((port.fabric.rail, port.device.chip()), port))).into_values() {
        let usual = commonest(ports.iter().filter_map(|port| port.facts.mtu));
        ports.into_iter().for_each(|port| mtu(port, cluster.plan.rdma.mtu, usual, notes));
    }
    let known = distinct(cluster.ports().filter_map(|port| port.facts.mtu));
    if !known.is_empty() {
        notes.held(Check::Mtu, format!("the active MTU is {known}"));
    }
    let roce = cluster.ports().filter(|port| port.facts.link_layer == LinkLayer::Ethernet);
    for ports in grouped(roce.map(|port| (port.fabric.node, port))).into_values() {
        shared_subnets(&ports, notes);
    }
}

fn mtu(port: Port, forced: Option<Mtu>, usual: Option<Mtu>, notes: &mut Notes) {
    let advice = |wanted: Mtu| match port.facts.link_layer {
        LinkLayer::Ethernet => {
            format!("raise the interface's MTU, and every switch's on the way, to {} or more", wanted.bytes() + 104)
        }
        LinkLayer::InfiniBand => "check the MTU in the subnet manager's settings and on the switch port".to_owned(),
    };
    let finding = match (port.facts.mtu, port.expect.mtu.max(forced), usual) {
        (Some(active), Some(planned), _) if active < planned => {
            fail(Check::Mtu, format!("the active MTU is {active}; the plan expects {planned}")).advise(advice(planned))
        }
        (Some(active), None, Some(usual)) if active < usual => {
            let status = if port.has_planned_rate() { Status::Warn } else { Status::Fail };
            let message = format!("the active MTU is {active}; like ports have {usual}");
            Finding::new(Check::Mtu, status, message).advise(advice(usual))
        }
        (None, Some(planned), _) => inconclusive(Check::Mtu, format!("verbs gave no MTU; the plan expects {planned}")),
        _ => return,
    };
    notes.blame(port, finding);
}

fn shared_subnets(ports: &[Port], notes: &mut Notes) {
    fn routable<'a>(port: &Port<'a>) -> impl Iterator<Item = &'a Gid> + Clone + use<'a> {
        port.facts.gids.iter().filter(|gid| !gid.is_link_local())
    }
    for port in ports {
        let others = ports.iter().flat_map(routable);
        if routable(port).cartesian_product(others).any(|(a, b)| a.netdev != b.netdev && a.shares_subnet_with(b)) {
            let finding =
                warn(Check::Path, "their GIDs are in one subnet, so packets may leave by the wrong interface");
            let advice =
                "give each interface its own subnet, or route by source address and set arp_ignore and arp_announce";
            notes.blame(*port, finding.advise(advice));
        }
    }
}
