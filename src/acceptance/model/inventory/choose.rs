//! Tells the fabric's ports from a node's other RDMA ports.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{Candidate, Reason, Rejects, inward};
use crate::acceptance::model::ceiling::data_rate;
use crate::acceptance::model::facts::{DeviceKind, LinkLayer, Node};
use crate::acceptance::plan::{NodePlan, Plan};
use crate::hosts::node::NodeId;
use crate::stats::{commonest, grouped, usual};
use crate::units::{Gbps, LinkSpec};

/// A kind of network. A later one wins a tied vote.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Network {
    Software,
    Roce,
    InfiniBand,
}

/// A chip and a board id.
type Card<'a> = (&'a str, &'a str);

impl<'a> Candidate<'a> {
    fn network(&self) -> Network {
        match self.port.link_layer {
            _ if self.device.kind == DeviceKind::Software => Network::Software,
            LinkLayer::Ethernet => Network::Roce,
            LinkLayer::InfiniBand => Network::InfiniBand,
        }
    }

    fn card(&self) -> Card<'a> {
        self.device.card()
    }

    /// The address of the PCI function that has the cable.
    fn physical_function(&self) -> Option<&'a str> {
        Some(&self.device.pci.as_ref()?.path.first()?.address)
    }

    fn is_virtual(&self) -> bool {
        self.device.pci.as_ref().is_some_and(|pci| pci.virtual_function)
    }
}

/// Each node's ports that are on the fabric or could be cabled to it.
pub fn candidates<'a>(
    plan: &Plan,
    wanted: &[NodePlan],
    nodes: &'a [Node],
    rejects: &mut Rejects<'a>,
) -> Vec<Vec<Candidate<'a>>> {
    let mut all: Vec<_> = nodes.iter().enumerate().map(|(index, node)| ports(NodeId::at(index), node)).collect();
    reject(&mut all, rejects, |port| {
        let NodePlan { expect, devices } = &wanted[port.node.index()];
        let is_chosen = expect.ports != Some(0)
            && (devices.is_empty() || devices.matches(port.device, port.port))
            && (plan.rails.is_empty() || plan.rails.values().any(|rail| rail.matches(port.device, port.port)));
        match port.device.kind {
            _ if !is_chosen => Some(Reason::NotChosen),
            DeviceKind::Unsupported => Some(Reason::Unsupported),
            DeviceKind::Management => Some(Reason::Management),
            DeviceKind::NvSwitchBridge => Some(Reason::NvSwitchBridge),
            DeviceKind::Hardware | DeviceKind::Software | DeviceKind::Onloaded => None,
        }
    });

    let is_left_to_us = |port: &Candidate| plan.rails.is_empty() && wanted[port.node.index()].devices.is_empty();
    let inward = inward::cards(&all);
    reject(&mut all, rejects, |port| {
        inward.get(&(port.node, port.device.slot())).copied().filter(|_| is_left_to_us(port))
    });

    let opens = |port: &Candidate| port.device.open_error.is_none();
    let with_access: BTreeSet<_> = all.iter().flatten().filter(|port| opens(port)).map(|port| port.node).collect();
    reject(&mut all, rejects, |port| {
        (is_left_to_us(port) && !opens(port) && with_access.contains(&port.node)).then_some(Reason::NotGranted)
    });

    // After that, since a container may be granted a virtual function and not its parent.
    let physical = all.iter().flatten().filter(|port| !port.is_virtual());
    let parents: BTreeSet<_> = physical.map(|port| (port.node, port.physical_function())).collect();
    reject(&mut all, rejects, |port| {
        (port.is_virtual() && parents.contains(&(port.node, port.physical_function())))
            .then_some(Reason::VirtualFunction)
    });

    let present: BTreeSet<_> = all.iter().flatten().map(Candidate::network).collect();
    let voted = commonest(all.iter().filter_map(|ports| vote(ports)));
    reject(&mut all, rejects, |port| {
        let planned = wanted[port.node.index()].expect.link.map(|link| match link {
            LinkSpec::InfiniBand(_) => Network::InfiniBand,
            LinkSpec::Ethernet(_) => Network::Roce,
        });
        let fabric = planned.filter(|network| present.contains(network)).or(voted)?;
        let reason = if port.network() == Network::Software { Reason::Software } else { Reason::OtherLinkLayer };
        (is_left_to_us(port) && port.network() != fabric).then_some(reason)
    });

    let side_cards = side_cards(&all, wanted);
    reject(&mut all, rejects, |port| {
        (is_left_to_us(port) && side_cards.contains(&role(port, wanted))).then_some(Reason::SlowerNetwork)
    });
    all
}

fn ports(node: NodeId, of: &Node) -> Vec<Candidate<'_>> {
    let devices = of.facts.iter().flat_map(|facts| facts.devices.iter().enumerate());
    devices
        .flat_map(|(device_index, device)| {
            let ports = device.ports.iter().enumerate();
            ports.map(move |(port_index, port)| Candidate { node, device_index, port_index, device, port })
        })
        .collect()
}

fn reject<'a>(
    all: &mut [Vec<Candidate<'a>>],
    rejects: &mut Rejects<'a>,
    why: impl Fn(&Candidate<'a>) -> Option<Reason>,
) {
    for ports in all {
        ports.retain(|port| why(port).map(|reason| rejects.push((*port, reason))).is_none());
    }
}

/// The network that a node seems built for.
///
/// An InfiniBand card counts even with no link, or a dead switch would pass on the management Ethernet. It does not
/// count where that same kind of card has an Ethernet link, since ports come set to InfiniBand from the factory.
fn vote(ports: &[Candidate]) -> Option<Network> {
    let linked_roce = ports.iter().filter(|port| port.network() == Network::Roce && port.port.has_link());
    let run_ethernet: BTreeSet<_> = linked_roce.map(Candidate::card).collect();
    let counts = |port: &&Candidate| {
        port.port.has_link() || port.network() == Network::InfiniBand && !run_ethernet.contains(&port.card())
    };
    ports.iter().filter(counts).map(Candidate::network).max().or(ports.iter().map(Candidate::network).max())
}

/// A kind of card, on nodes of which the plan asks the same.
type Role<'a> = (Card<'a>, Option<String>, Option<usize>);

fn role<'a>(port: &Candidate<'a>, wanted: &[NodePlan]) -> Role<'a> {
    let expect = &wanted[port.node.index()].expect;
    (port.card(), expect.link.map(|link| link.to_string()), expect.ports)
}

/// The kinds of card for storage or management: those that sit beside a faster kind on most nodes that have them.
///
/// This is decided for all nodes at once, so that one which has lost a fast card does not fall back on a slow one.
fn side_cards<'a>(all: &[Vec<Candidate<'a>>], wanted: &[NodePlan]) -> BTreeSet<Role<'a>> {
    let rates = all.iter().flatten().filter_map(|port| Some((port.card(), data_rate(port.port.trained_link()?))));
    let usual_rate = |(card, rates): (Card<'a>, Vec<Gbps>)| Some((card, usual(rates, |rate| rate)?));
    let rates: BTreeMap<_, _> = grouped(rates).into_iter().filter_map(usual_rate).collect();
    let holders = grouped(all.iter().flatten().map(|port| (port.card(), port.node)).unique());
    let mut votes = Vec::new();
    for (ports, plan) in all.iter().zip(wanted) {
        let rated = ports.iter().filter_map(|port| Some((port, *rates.get(&port.card())?))).collect_vec();
        let Some(&(fastest, top)) = rated.iter().max_by(|a, b| a.1.0.total_cmp(&b.1.0)) else { continue };
        let enough = match plan.expect.link {
            Some(planned) => data_rate(planned),
            // A slower InfiniBand fabric is worth testing by its own ceiling. A management Ethernet may not carry RoCE.
            None if fastest.network() == Network::Roce => top,
            None => continue,
        };
        let suffices = rated.iter().filter(|(_, rate)| *rate >= enough).count() >= plan.expect.ports.unwrap_or(1);
        // One odd card in a fabric slot is a replacement, not a network.
        let is_common = |port: &Candidate| holders[&port.card()].len() * 2 > holders[&fastest.card()].len();
        votes.extend(
            rated.iter().map(|&(port, rate)| (role(port, wanted), suffices && rate < enough && is_common(port))),
        );
    }
    grouped(votes).into_iter().filter(|(_, votes)| commonest(votes) == Some(&true)).map(|(role, _)| role).collect()
}
