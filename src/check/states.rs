//! Whether the ports that should be up have a link and a subnet manager.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Cluster, Notes, distinct, fail};
use crate::facts::{LinkLayer, PhysicalState, PortFacts};
use crate::finding::{Check, Finding};
use crate::hostset;
use crate::inventory::Reason;
use crate::text::counted;

pub(super) fn check(cluster: &Cluster, notes: &mut Notes) {
    for (left, device, port) in cluster.left_out(Reason::Down) {
        notes.blame_port(&left.port, device, down(port));
    }
    subnet_manager(cluster, notes);
    if !cluster.inventory.ports.is_empty() {
        notes.held(Check::LinkState, format!("{} active", counted(cluster.inventory.ports.len(), "port")));
    }
}

fn down(port: &PortFacts) -> Finding {
    let advice = match (port.physical_state, port.link_layer) {
        (_, LinkLayer::Ethernet) => {
            "bring the interface up with ip link, reseat or swap the cable, then check the switch port's speed and FEC"
        }
        (PhysicalState::Disabled, _) => {
            "enable the port with ibportstate, read dmesg for a refused cable or overheating, then swap the cable"
        }
        _ => {
            "check that the switch and its port are on, then reseat or swap the cable; a card and a switch of distant \
             generations may share no speed, so check the switch's firmware or keep the card on an older switch"
        }
    };
    let rate = port.rate.map(|rate| format!("; the rate of {} that it shows means nothing", rate.0));
    let message = format!("no link ({}, {}){}", port.state, port.physical_state, rate.unwrap_or_default());
    fail(Check::LinkState, message).advise(advice)
}

fn subnet_manager(cluster: &Cluster, notes: &mut Notes) {
    let waiting = cluster.left_out(Reason::Unconfigured).collect_vec();
    let configured = cluster.ports().filter(|port| port.facts.link_layer == LinkLayer::InfiniBand).collect_vec();
    let have_infiniband: BTreeSet<_> = configured.iter().map(|port| port.fabric.node).collect();
    let waiting_nodes: BTreeSet<_> = waiting.iter().map(|(left, ..)| left.node).collect();
    // When most nodes wait, a whole subnet lacks its manager. Ports that are active were configured before it left.
    let is_everywhere =
        configured.is_empty() || waiting_nodes.len() * 2 > have_infiniband.union(&waiting_nodes).count();
    if waiting.is_empty() {
        if !configured.is_empty() {
            notes.held(Check::SubnetManager, "every InfiniBand port is configured");
        }
    } else if is_everywhere {
        let message = format!(
            "no subnet manager: {} on {} trained but stayed in {}",
            counted(waiting.len(), "port"),
            hostset::fold(waiting.iter().map(|(left, ..)| &left.port.node)),
            distinct(waiting.iter().map(|(.., port)| port.state)),
        );
        notes.add(fail(Check::SubnetManager, message).advise(
            "start opensm on one node of each subnet, or the switch's own manager; if it has exited, read its log",
        ));
    } else {
        for (left, device, port) in waiting {
            let message = format!("has a link but is in {}: no subnet manager has configured it", port.state);
            let advice =
                "check with sminfo that the manager still runs, read its log, then see which switch the cable goes to";
            notes.blame_port(&left.port, device, fail(Check::SubnetManager, message).advise(advice));
        }
    }
}
