//! Ports that no test will cover, although they may be part of what was ordered.
//!
//! Only the plan can say whether they are, so each finding makes the run incomplete and names the key that settles it.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Cluster, Notes};
use crate::acceptance::judge::finding::{Bound, Code, Finding, Observed, Status};
use crate::acceptance::model::ceiling::{data_rate, pcie_data_rate};
use crate::acceptance::model::facts::{DeviceFacts, LinkLayer};
use crate::acceptance::model::inventory::Reason;
use crate::hosts::hostset;
use crate::hosts::node::NodeId;
use crate::stats::grouped;
use crate::text::{counted, some_of};
use crate::units::Gbps;

pub(super) fn check(cluster: &Cluster, notes: &mut Notes) {
    let uneven = uneven_nodes(cluster, notes);
    dead_cards(cluster, &uneven, notes);
    without_partners(cluster, &uneven, notes);
    faster_networks(cluster, notes);
}

fn plan_counts_ports(cluster: &Cluster, node: NodeId) -> bool {
    cluster.wanted[node.index()].expect.ports.is_some() || cluster.plan_names_devices(node)
}

/// Returns the groups of like nodes in which half or more lack a port. That may be a dead switch, or the design.
fn uneven_nodes(cluster: &Cluster, notes: &mut Notes) -> BTreeSet<NodeId> {
    let with_spares: BTreeSet<_> = cluster.left_out(Reason::Spare).map(|(left, ..)| left.node).collect();
    let open = cluster.reached().filter_map(|(node, ..)| {
        let count = cluster.inventory.counts[node.index()];
        let is_open = cluster.wanted[node.index()].expect.ports.is_none() && cluster.needs_rdma(node);
        // A node with fewer links than most has failed already.
        (is_open && count.linked == count.wanted).then_some((count.family?, (count.linked, node)))
    });
    let mut uneven = BTreeSet::new();
    for by_links in grouped(open).into_values().map(grouped).filter(|by_links| by_links.len() > 1) {
        let names = |nodes: &[NodeId]| hostset::fold(nodes.iter().map(|node| &cluster.nodes[node.index()].name));
        let sides = by_links.iter().rev().map(|(links, nodes)| format!("{links} on {}", names(nodes))).join("; ");
        let is_down = by_links.values().next().into_iter().flatten().any(|node| with_spares.contains(node));
        let code = if is_down { Code::LinksUneven } else { Code::CardsUneven };
        let message = format!("like nodes differ in their fabric ports with a link: {sides}");
        let (&fewest, &most) = by_links.keys().minmax().into_option().unwrap_or((&0, &0));
        let finding = Finding::of(code, Status::Inconclusive, message);
        notes.add(finding.with_numbers(fewest as f64, Bound::Equal, most as f64, "ports"));
        uneven.extend(by_links.into_values().flatten());
    }
    uneven
}

/// Cards with no link on any port, and none on like nodes either. A card's spare second port is not one of these.
fn dead_cards(cluster: &Cluster, uneven: &BTreeSet<NodeId>, notes: &mut Notes) {
    // Ports come set to InfiniBand from the factory, so on a RoCE fabric such a card may have been overlooked.
    let unset = cluster.left_out(Reason::OtherLinkLayer).filter(|(.., port)| port.link_layer == LinkLayer::InfiniBand);
    let unused = cluster.left_out(Reason::Spare).chain(unset).map(|(left, device, _)| (left.node, (left, device)));
    for (node, mut unused) in grouped(unused) {
        let tested = cluster.ports_of(node).map(|port| port.device).collect_vec();
        if tested.is_empty() || plan_counts_ports(cluster, node) || uneven.contains(&node) {
            continue;
        }
        let ports = cluster.nodes[node.index()].facts.iter().flat_map(|facts| facts.ports());
        let cabled: BTreeSet<_> = ports.filter(|(_, port)| port.has_link()).map(|(device, _)| device.slot()).collect();
        unused.retain(|(_, device)| !cabled.contains(device.slot()));
        let cards_of_kind =
            unused.iter().map(|(_, device)| (device.card(), device.slot())).unique().counts_by(|(kind, _)| kind);
        for (left, device) in unused {
            // If the cards with no link are more or larger, the tested ones may be only the management network.
            let why = if tested.iter().any(|other| other.card() == device.card()) {
                "it is the same kind of card as the fabric's"
            } else if cards_of_kind[&device.card()] > tested.len()
                || tested.iter().all(|other| is_larger(device, other))
            {
                "its kind of card could carry more than those that were tested"
            } else {
                continue;
            };
            let message = format!("no link, here or on like nodes, and {why}");
            notes.blame_port(&left.port, device, Finding::of(Code::CardNoLink, Status::Inconclusive, message));
        }
    }
}

fn is_larger(device: &DeviceFacts, other: &DeviceFacts) -> bool {
    let supports = |device: &DeviceFacts| Some(pcie_data_rate(device.pci.as_ref()?.path.first()?.max?));
    supports(device).zip(supports(other)).is_some_and(|(own, others)| own > others)
}

fn without_partners(cluster: &Cluster, uneven: &BTreeSet<NodeId>, notes: &mut Notes) {
    let is_needed = |node: NodeId| {
        let tested = cluster.ports_of(node).count();
        tested > 0
            && !uneven.contains(&node)
            && cluster.wanted[node.index()].expect.ports.is_none_or(|ports| tested < ports)
    };
    let alone = cluster.left_out(Reason::NoPartner).filter(|(left, ..)| is_needed(left.node));
    let alone = some_of(alone.map(|(left, ..)| &left.port));
    if !alone.is_empty() {
        let message = format!("nothing checked {alone}: {}", Reason::NoPartner);
        notes.add(Finding::of(Code::RailNoPartner, Status::Inconclusive, message));
    }
}

/// Ports that were left out by a rule of thumb, and that look more like the fabric than those that were chosen.
fn faster_networks(cluster: &Cluster, notes: &mut Notes) {
    for reason in [Reason::OtherLinkLayer, Reason::NotGranted, Reason::Unsupported] {
        let linked = cluster
            .left_out(reason)
            .filter_map(|(left, device, port)| Some((left.node, (left, device, device.real_link(port)?))));
        for (node, mut ports) in grouped(linked) {
            let is_settled = cluster.wanted[node.index()].expect.link.is_some() || cluster.plan_names_devices(node);
            let rates =
                cluster.ports_of(node).map(|port| port.device.real_link(port.facts).map_or(Gbps(0.0), data_rate));
            let Some(fastest) = rates.reduce(Gbps::max).filter(|_| !is_settled) else { continue };
            let chosen = cluster.inventory.counts[node.index()].wanted;
            ports.retain(|&(.., link)| data_rate(link) >= fastest);
            // A storage network often has two ports as fast as the fabric's one.
            let are_many = reason == Reason::OtherLinkLayer && ports.len() > 2 * chosen;
            for (left, device, link) in ports.into_iter().filter(|&(.., link)| are_many || data_rate(link) > fastest) {
                let message = format!(
                    "left out ({reason}), but at {link} this may be the fabric rather than the {} tested",
                    counted(chosen, "port")
                );
                let finding =
                    Finding::of(Code::PortLeftOut, Status::Inconclusive, message).seeing(Observed::text(link));
                notes.blame_port(&left.port, device, finding);
            }
        }
    }
}
