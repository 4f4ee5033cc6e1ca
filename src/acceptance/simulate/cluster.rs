//! The simulated hardware, and what it can really carry.

use std::collections::HashMap;

use itertools::Itertools;

use super::channel::{Channel, ChannelIndex, Counts, Crossing, UNLIMITED, opposite};
use super::router::Router;
use super::scenario::{Planted, Scenario};
use crate::acceptance::model::ceiling::Ceiling;
use crate::acceptance::model::topology::Hop;
use crate::acceptance::plan::{Direction, Symptom};
use crate::hosts::node::NodeId;
use crate::units::{Gbps, Link, LinkSpec, Mtu, PcieLink, Rate, Speed};

/// What healthy cards and cables reach of their ceiling.
const EFFICIENCY: f64 = 0.99;

/// A port's position among all ports, by node and then by card.
pub type PortIndex = usize;

#[derive(Clone)]
pub struct Port {
    pub node: usize,
    /// What it sends on. It receives on the opposite one.
    pub channel: ChannelIndex,
    /// Its cable, where switches can be seen.
    pub exit: Option<Hop>,
    /// The rail that its cable leads to, where they cannot.
    rail: usize,
    pub pcie: Option<PcieLink>,
    pub firmware: Option<String>,
}

/// All that a fault can change.
#[derive(Clone)]
pub struct Hardware {
    pub ports: Vec<Port>,
    /// The cables, then the nodes, then the leaves that cannot be seen.
    pub channels: Vec<Channel>,
    /// One for each cable, and so for each two channels.
    links: Vec<Link>,
    pub paths: HashMap<(PortIndex, PortIndex), Gbps>,
}

pub struct Cluster {
    pub names: Vec<String>,
    /// Each node's first port, and then the number of ports.
    first_ports: Vec<PortIndex>,
    senders: HashMap<ChannelIndex, PortIndex>,
    nodes_per_leaf: usize,
    pub slot: Option<PcieLink>,
    healthy: Hardware,
    pub hardware: Hardware,
    /// By channel.
    pub counts: Vec<Counts>,
    /// `None` where no switch can be seen.
    pub router: Option<Router>,
    newly_down: Vec<NodeId>,
}

impl Cluster {
    /// It has no routes until it is first given its faults.
    pub fn new(scenario: &Scenario) -> Self {
        let Scenario { settings, names, wiring, .. } = scenario;
        let cables =
            wiring.iter().flat_map(|wiring| wiring.topology.cables().map(|(_, cable)| cable.link)).collect_vec();
        let fastest = cables.iter().flatten().copied().max_by_key(|link| (link.speed, link.lanes.0));
        let link = fastest.unwrap_or(settings.usual_link());
        // A slot that keeps up with the link.
        let generation = 4 + u8::from(link.speed >= Speed::Ndr) + u8::from(link.speed >= Speed::Xdr);
        let slot = settings.pcie.or(PcieLink::new(generation, 16));

        let (mut ports, mut first_ports) = (Vec::new(), vec![0]);
        for (node, name) in names.iter().enumerate() {
            let exits = wiring.as_ref().map(|wiring| &wiring.hosts[name]);
            for rail in 0..exits.map_or(settings.rail_count(), Vec::len) {
                let exit = exits.map(|exits| exits[rail]);
                let channel = exit.map_or(2 * ports.len(), Hop::index);
                ports.push(Port { node, channel, exit, rail, pcie: slot, firmware: None });
            }
            first_ports.push(ports.len());
        }
        let links = match wiring {
            Some(_) => cables.iter().map(|shown| shown.unwrap_or(link)).collect(),
            None => vec![link; ports.len()],
        };
        let nodes_per_leaf = settings.nodes_per_leaf.map_or(names.len(), |count| count.0 as usize);
        let unseen_leaves = if wiring.is_some() { 0 } else { names.len().div_ceil(nodes_per_leaf) };
        let uplinks =
            vec![settings.uplink.as_ref().map_or(UNLIMITED, Rate::gbps); unseen_leaves * settings.rail_count()];
        let rates = links.iter().map(|&link| healthy_rate(link, None)).chain(names.iter().map(|_| UNLIMITED));
        let mut channels = rates.chain(uplinks).flat_map(|rate| [Channel::healthy(rate); 2]).collect_vec();
        for port in &ports {
            let channel = Channel::healthy(healthy_rate(links[port.channel / 2], slot));
            (channels[port.channel], channels[opposite(port.channel)]) = (channel, channel);
        }
        let healthy = Hardware { ports, channels, links, paths: HashMap::new() };
        Self {
            names: names.clone(),
            first_ports,
            senders: healthy.ports.iter().map(|port| port.channel).zip(0..).collect(),
            nodes_per_leaf,
            slot,
            counts: vec![Counts::default(); healthy.channels.len()],
            hardware: healthy.clone(),
            healthy,
            router: wiring.clone().map(|wiring| Router::new(wiring, settings.adaptive)),
            newly_down: Vec::new(),
        }
    }

    pub fn ports_of(&self, node: NodeId) -> std::ops::Range<PortIndex> {
        self.first_ports[node.index()]..self.first_ports[node.index() + 1]
    }

    pub fn port(&self, node: NodeId, card: usize) -> PortIndex {
        self.first_ports[node.index()] + card
    }

    /// The node and the card that send on a channel, if any does.
    pub fn port_on(&self, channel: ChannelIndex) -> Option<(NodeId, usize)> {
        let port = *self.senders.get(&channel)?;
        let node = self.hardware.ports[port].node;
        Some((NodeId::at(node), port - self.first_ports[node]))
    }

    pub fn link(&self, channel: ChannelIndex) -> Link {
        self.hardware.links[channel / 2]
    }

    /// What a node sends on, over all of its ports.
    fn node_channel(&self, node: usize) -> ChannelIndex {
        2 * (self.hardware.links.len() + node)
    }

    /// What a port's leaf sends to the others on, where switches cannot be seen.
    fn uplink_channel(&self, port: &Port) -> ChannelIndex {
        let leaves = self.names.len().div_ceil(self.nodes_per_leaf);
        self.node_channel(self.names.len()) + 2 * (port.rail * leaves + port.node / self.nodes_per_leaf)
    }

    pub fn has(&self, port: PortIndex, symptom: Symptom) -> bool {
        self.hardware.channels[self.hardware.ports[port].channel].symptoms.has(symptom)
    }

    pub fn node_has(&self, node: NodeId, symptom: Symptom) -> bool {
        self.has(self.port(node, 0), symptom)
    }

    pub fn take_newly_down(&mut self) -> Vec<NodeId> {
        std::mem::take(&mut self.newly_down)
    }

    /// Adds what lies between two ports. Gives the number of switches on the way, or `None` if there is no way.
    pub fn route(&mut self, from: PortIndex, to: PortIndex, path: &mut Vec<Crossing>) -> Option<u32> {
        let (from, to) = (&self.hardware.ports[from], &self.hardware.ports[to]);
        let nodes = [self.node_channel(from.node), opposite(self.node_channel(to.node))];
        path.extend([from.channel, opposite(to.channel), nodes[0], nodes[1]].map(Crossing::whole));
        if let (Some(router), Some(from), Some(to)) = (&mut self.router, from.exit, to.exit) {
            return router.route([from, to], &self.hardware.channels, path);
        }
        let (up, down) = (self.uplink_channel(from), self.uplink_channel(to));
        if up == down {
            return Some(1);
        }
        path.extend([up, opposite(down)].map(Crossing::whole));
        (from.rail == to.rail).then_some(3)
    }

    /// From now on it has these faults and no others.
    pub fn set_faults<'p>(&mut self, faults: impl Iterator<Item = &'p Planted>) {
        self.hardware = self.healthy.clone();
        for planted in faults {
            planted.hops.iter().for_each(|hop| self.plant_in_cable(planted, hop.index(), None));
            for &node in &planted.nodes {
                let is_meant = |card: &usize| planted.fault.rail.is_none_or(|rail| rail == *card);
                (0..self.ports_of(node).len())
                    .filter(is_meant)
                    .for_each(|card| self.plant_in_card(planted, node, card));
            }
        }
        if let Some(router) = &mut self.router {
            router.update(&self.hardware.channels);
        }
    }

    /// `sending` leaves the end that the fault names, which has `pcie` behind it if it is a card.
    fn plant_in_cable(&mut self, Planted { fault, .. }: &Planted, sending: ChannelIndex, pcie: Option<PcieLink>) {
        let link = &mut self.hardware.links[sending / 2];
        *link = fault.link.unwrap_or(*link);
        for (channel, direction) in [(sending, Direction::Send), (opposite(sending), Direction::Receive)] {
            let channel = &mut self.hardware.channels[channel];
            channel.rate = channel.rate.min(healthy_rate(*link, pcie));
            channel.suffer(fault, direction);
        }
    }

    fn plant_in_card(&mut self, planted @ Planted { fault, to, .. }: &Planted, node: NodeId, card: usize) {
        let (index, cards) = (self.port(node, card), self.ports_of(node).len());
        if !fault.to.is_empty() {
            let sinks = to.iter().filter_map(|&to| self.ports_of(to).nth(card)).collect_vec();
            let rate = fault.rate.as_ref().map(Rate::gbps).unwrap_or_default();
            return self.hardware.paths.extend(sinks.into_iter().map(|sink| ((index, sink), rate)));
        }
        let uplink = self.uplink_channel(&self.hardware.ports[index]);
        for (rate, channel) in [(&fault.uplink, uplink), (&fault.node_rate, self.node_channel(node.index()))] {
            if let Some(rate) = rate {
                self.hardware.channels[channel..][..2].fill(Channel::healthy(rate.gbps()));
            }
        }
        self.newly_down.extend((fault.symptom == Some(Symptom::NoSsh)).then_some(node));
        let port = &mut self.hardware.ports[index];
        port.pcie = fault.pcie.or(port.pcie);
        port.firmware = fault.firmware.clone().or(port.firmware.take());
        if fault.symptom == Some(Symptom::SwappedRails) && card < 2 && cards > 1 {
            port.rail = 1 - card;
        }
        let (channel, pcie) = (port.channel, port.pcie);
        self.plant_in_cable(planted, channel, pcie);
    }
}

fn healthy_rate(link: Link, pcie: Option<PcieLink>) -> Gbps {
    Ceiling { link: LinkSpec::InfiniBand(link), mtu: Mtu::LARGEST, pcie, payload: None, cables: 1 }.rate() * EFFICIENCY
}
