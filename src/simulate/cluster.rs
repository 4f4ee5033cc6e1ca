//! The simulated hardware: what it reports, and what it can really carry.

use std::collections::HashMap;
use std::net::Ipv6Addr;

use itertools::iproduct;

use super::scenario::{Planted, Scenario};
use crate::ceiling::Ceiling;
use crate::facts::{
    DeviceFacts, Gid, GidKind, Guid, Memlock, NodeFacts, PciFacts, PciHop, PhysicalState, Pkey, PortFacts, PortState,
};
use crate::node::NodeId;
use crate::plan::Symptom;
use crate::units::{Gbps, Lanes, Link, LinkSpec, Mtu, PcieLink, Rate, Speed};

/// What healthy cards reach of their ceiling.
const EFFICIENCY: f64 = 0.99;
const UNLIMITED: Gbps = Gbps(f64::INFINITY);
const SUBNET_PREFIX: u128 = 0xfe80 << 112;

/// A port's position among all ports, by node and then by card.
pub type PortIndex = usize;

#[derive(Clone)]
pub struct Port {
    link: Link,
    pcie: Option<PcieLink>,
    firmware: String,
    /// The rail that its cable leads to.
    pub rail: usize,
    /// What it can send and receive.
    pub rates: [Gbps; 2],
    symptoms: Vec<Symptom>,
    pub symbol_errors: u64,
}

pub struct Cluster {
    names: Vec<String>,
    cards: usize,
    nodes_per_leaf: usize,
    slot: Option<PcieLink>,
    usual_uplink: Gbps,
    pub ports: Vec<Port>,
    pub node_rates: Vec<Gbps>,
    /// By rail and leaf, where one differs.
    uplinks: HashMap<(usize, usize), Gbps>,
    pub paths: HashMap<(PortIndex, PortIndex), Gbps>,
    newly_down: Vec<NodeId>,
}

impl Cluster {
    pub fn new(scenario: &Scenario) -> Self {
        let (settings, nodes) = (&scenario.settings, scenario.names.len());
        let cards = settings.rails.map_or(1, |count| count.0 as usize);
        let link = settings.link.unwrap_or(Link { lanes: Lanes(4), speed: Speed::Hdr });
        // A slot that keeps up with the link.
        let generation = 4 + u8::from(link.speed >= Speed::Ndr) + u8::from(link.speed >= Speed::Xdr);
        let slot = settings.pcie.or(PcieLink::new(generation, 16));
        let port = |index: usize| Port {
            link,
            pcie: slot,
            firmware: "20.39.1002".to_owned(),
            rail: index % cards,
            rates: [healthy_rate(link, slot); 2],
            symptoms: Vec::new(),
            symbol_errors: 0,
        };
        Self {
            names: scenario.names.clone(),
            cards,
            nodes_per_leaf: settings.nodes_per_leaf.map_or(nodes, |count| count.0 as usize),
            slot,
            usual_uplink: settings.uplink.as_ref().map_or(UNLIMITED, Rate::gbps),
            ports: (0..nodes * cards).map(port).collect(),
            node_rates: vec![UNLIMITED; nodes],
            uplinks: HashMap::new(),
            paths: HashMap::new(),
            newly_down: Vec::new(),
        }
    }

    pub fn port(&self, node: NodeId, card: usize) -> PortIndex {
        node.index() * self.cards + card
    }

    pub fn node_of(&self, port: PortIndex) -> usize {
        port / self.cards
    }

    /// Its rail, and its leaf on that rail.
    pub fn leaf_of(&self, port: PortIndex) -> (usize, usize) {
        (self.ports[port].rail, self.node_of(port) / self.nodes_per_leaf)
    }

    pub fn uplink(&self, leaf: (usize, usize)) -> Gbps {
        self.uplinks.get(&leaf).copied().unwrap_or(self.usual_uplink)
    }

    pub fn has(&self, port: PortIndex, symptom: Symptom) -> bool {
        self.ports[port].symptoms.contains(&symptom)
    }

    pub fn node_has(&self, node: NodeId, symptom: Symptom) -> bool {
        self.has(self.port(node, 0), symptom)
    }

    pub fn take_newly_down(&mut self) -> Vec<NodeId> {
        std::mem::take(&mut self.newly_down)
    }

    pub fn plant(&mut self, Planted { fault, nodes, to }: &Planted) {
        let rate = |rate: &Option<Rate>| rate.as_ref().map(Rate::gbps);
        let cards = (0..self.cards).filter(|&card| fault.rail.is_none_or(|rail| rail == card));
        for (&node, card) in iproduct!(nodes, cards) {
            let index = self.port(node, card);
            if !fault.to.is_empty() {
                let paths: Vec<_> = to.iter().map(|&to| (index, self.port(to, card))).collect();
                self.paths.extend(paths.into_iter().map(|path| (path, rate(&fault.rate).unwrap_or_default())));
                continue;
            }
            self.uplinks.extend(rate(&fault.uplink).map(|rate| (self.leaf_of(index), rate)));
            self.node_rates[node.index()] = rate(&fault.node_rate).unwrap_or(self.node_rates[node.index()]);
            self.newly_down.extend((fault.symptom == Some(Symptom::NoSsh)).then_some(node));
            let port = &mut self.ports[index];
            (port.link, port.pcie) = (fault.link.unwrap_or(port.link), fault.pcie.or(port.pcie));
            port.firmware = fault.firmware.clone().unwrap_or(port.firmware.clone());
            port.symptoms.extend(fault.symptom);
            if fault.symptom == Some(Symptom::SwappedRails) && card < 2 && self.cards > 1 {
                port.rail = 1 - card;
            }
            let healthy = healthy_rate(port.link, port.pcie);
            for (current, own) in port.rates.iter_mut().zip([&fault.send_rate, &fault.receive_rate]) {
                *current = current.min(healthy).min(rate(own).or(rate(&fault.rate)).unwrap_or(UNLIMITED));
            }
        }
    }

    pub fn facts(&self, node: NodeId) -> NodeFacts {
        NodeFacts {
            host_name: self.names[node.index()].clone(),
            kernel: "simulated".to_owned(),
            memlock: Some(Memlock::Unlimited),
            devices: (0..self.cards).map(|card| self.device_facts(self.port(node, card), card)).collect(),
            ..NodeFacts::default()
        }
    }

    fn device_facts(&self, index: PortIndex, card: usize) -> DeviceFacts {
        let (port, guid) = (&self.ports[index], index as u64 + 1);
        let hop = |address| PciHop { address, current: port.pcie, max: self.slot };
        let path = vec![hop(format!("0000:{:02x}:00.0", card + 1)), hop(format!("0000:00:{:02x}.0", card + 1))];
        let is_up = !self.has(index, Symptom::LinkDown);
        let address = Ipv6Addr::from_bits(SUBNET_PREFIX | u128::from(guid));
        DeviceFacts {
            name: format!("sim_{card}"),
            model: "simulated".to_owned(),
            board_id: "simulated".to_owned(),
            firmware: port.firmware.clone(),
            // By name, so that it is the same card in a run of fewer nodes.
            node_guid: Some(Guid(
                self.names[self.node_of(index)]
                    .bytes()
                    .fold(card as u64 + 1, |sum, byte| sum.wrapping_mul(257) ^ u64::from(byte)),
            )),
            pci: Some(PciFacts { address: path[0].address.clone(), path, ..PciFacts::default() }),
            ports: vec![PortFacts {
                number: 1,
                state: if is_up { PortState::Active } else { PortState::Down },
                physical_state: if is_up { PhysicalState::LinkUp } else { PhysicalState::Polling },
                link: Some(port.link),
                rate: Some(port.link.nominal_rate()),
                mtu: Some(Mtu::LARGEST),
                lid: index as u32 + 2,
                sm_lid: 1,
                gids: vec![Gid { index: 0, address, kind: GidKind::V1, netdev: None, prefix_length: None }],
                pkeys: vec![Pkey { index: 0, key: 0xffff }],
                counters: [("symbol_error".to_owned(), port.symbol_errors)].into(),
                ..PortFacts::default()
            }],
            ..DeviceFacts::default()
        }
    }
}

fn healthy_rate(link: Link, pcie: Option<PcieLink>) -> Gbps {
    Ceiling { link: LinkSpec::InfiniBand(link), mtu: Mtu::LARGEST, pcie, payload: None, cables: 1 }.rate() * EFFICIENCY
}
