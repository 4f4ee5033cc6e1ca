//! Tells the fabric's ports from a node's other RDMA ports.

use std::collections::{BTreeMap, BTreeSet};

use super::{Candidate, Reason, Rejects};
use crate::ceiling::data_rate;
use crate::facts::{DeviceKind, LinkLayer, Node};
use crate::node::NodeId;
use crate::plan::{NodePlan, Plan};
use crate::tally::{commonest, grouped};
use crate::units::{Gbps, LinkSpec};

/// A kind of network. A later one wins a tied vote.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Network {
    Software,
    Roce,
    InfiniBand,
}

impl<'a> Candidate<'a> {
    fn network(&self) -> Network {
        match self.port.link_layer {
            _ if self.device.kind == DeviceKind::Software => Network::Software,
            LinkLayer::Ethernet => Network::Roce,
            LinkLayer::InfiniBand => Network::InfiniBand,
        }
    }

    fn card(&self) -> (&'a str, &'a str) {
        (self.device.chip(), &self.device.board_id)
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
        let is_supported = port.device.kind != DeviceKind::Unsupported;
        (!is_chosen).then_some(Reason::NotChosen).or((!is_supported).then_some(Reason::Unsupported))
    });

    let is_left_to_us = |port: &Candidate| plan.rails.is_empty() && wanted[port.node.index()].devices.is_empty();
    let present: BTreeSet<_> = all.iter().flatten().map(Candidate::network).collect();
    let usual = commonest(all.iter().filter_map(|ports| vote(ports)));
    reject(&mut all, rejects, |port| {
        let planned = wanted[port.node.index()].expect.link.map(|link| match link {
            LinkSpec::InfiniBand(_) => Network::InfiniBand,
            LinkSpec::Ethernet(_) => Network::Roce,
        });
        let fabric = planned.filter(|network| present.contains(network)).or(usual)?;
        let reason = if port.network() == Network::Software { Reason::Software } else { Reason::OtherLinkLayer };
        (is_left_to_us(port) && port.network() != fabric).then_some(reason)
    });

    let side_cards = side_cards(&all, wanted);
    reject(&mut all, rejects, |port| {
        let is_on_the_side = side_cards[port.node.index()].contains(&port.device_index);
        (is_left_to_us(port) && is_on_the_side).then_some(Reason::SlowerNetwork)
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

fn reject<'a>(all: &mut [Vec<Candidate<'a>>], rejects: &mut Rejects<'a>, why: impl Fn(&Candidate) -> Option<Reason>) {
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

/// Each node's devices for storage or management: a kind of card that is slower on most nodes than the fabric's.
fn side_cards(all: &[Vec<Candidate>], wanted: &[NodePlan]) -> Vec<BTreeSet<usize>> {
    let rates = all.iter().flatten().filter_map(|port| Some((port.card(), data_rate(port.port.trained_link()?))));
    let usual: BTreeMap<_, _> = (grouped(rates).into_iter())
        .filter_map(|(card, rates)| Some((card, Gbps(f64::from_bits(commonest(rates.iter().map(|r| r.0.to_bits()))?)))))
        .collect();
    // One odd card in a fabric slot is a replacement, not a network.
    let holders = grouped(all.iter().flat_map(|ports| BTreeSet::from_iter(ports.iter().map(|p| (p.card(), p.node)))));
    let of_node = |(ports, wanted): (&Vec<Candidate>, &NodePlan)| {
        let rate = |port: &Candidate| usual.get(&port.card()).copied();
        let fastest = ports.iter().filter(|p| rate(p).is_some()).max_by_key(|p| rate(p).map(|r| r.0.to_bits()))?;
        let enough = match wanted.expect.link.map(data_rate) {
            Some(planned) => Some(planned).filter(|&planned| rate(fastest) >= Some(planned))?,
            // A slower InfiniBand fabric is worth testing by its own ceiling. A management Ethernet may not carry RoCE.
            None => rate(fastest).filter(|_| fastest.network() == Network::Roce)?,
        };
        let is_common = |port: &Candidate| holders[&port.card()].len() * 2 > holders[&fastest.card()].len();
        let (side, fabric): (Vec<&Candidate>, Vec<_>) =
            ports.iter().partition(|port| is_common(port) && rate(port).is_some_and(|rate| rate < enough));
        (fabric.len() >= wanted.expect.ports.unwrap_or(1)).then(|| side.iter().map(|p| p.device_index).collect())
    };
    all.iter().zip(wanted).map(|node| of_node(node).unwrap_or_default()).collect()
}
