//! Healthy nodes for tests to break.

use super::*;
use crate::units::{Gbps, Link, Mtu, PcieLink};

/// `node1` and so on, each with `cards` single-port ConnectX-6 at HDR.
pub fn cluster(size: usize, cards: usize) -> Vec<Node> {
    let facts = |node: usize| NodeFacts {
        kernel: "6.8.0".into(),
        memlock: Some(Memlock::Unlimited),
        devices: (0..cards).map(|card| device(node, card)).collect(),
        ..NodeFacts::default()
    };
    (1..=size).map(|node| Node { name: format!("node{node}"), facts: Some(facts(node)) }).collect()
}

pub fn device(node: usize, card: usize) -> DeviceFacts {
    let (address, id) = (format!("0000:{:02x}:00.0", 0x10 * (card + 1)), node * 16 + card);
    let hop = |address: &str| PciHop { address: address.into(), current: pcie("gen4 x16"), max: pcie("gen4 x16") };
    let path = vec![hop(&address), hop(&format!("0000:00:{:02x}.0", card + 1))];
    let mut port = PortFacts {
        number: 1,
        state: PortState::Active,
        physical_state: PhysicalState::LinkUp,
        mtu: Some(Mtu::LARGEST),
        lid: id as u32,
        gids: vec![gid(0, &format!("fe80::{id:x}"), GidKind::V1)],
        pkeys: vec![Pkey { index: 0, key: 0xffff }],
        counters: ["symbol_error", "link_downed", "port_xmit_wait"].map(|name| (name.to_owned(), 0)).into(),
        ..PortFacts::default()
    };
    port.train("4xHDR");
    DeviceFacts {
        name: format!("mlx5_{card}"),
        model: "MT4123".into(),
        board_id: "MT_0000000223".into(),
        firmware: "20.39.1002".into(),
        system_guid: Some(Guid(id as u64)),
        pci: Some(PciFacts { address, id: "15b3:101b".into(), path, ..PciFacts::default() }),
        ports: vec![port],
        ..DeviceFacts::default()
    }
}

pub fn gid(index: u8, ip: &str, kind: GidKind) -> Gid {
    let address = ip.parse().or_else(|_| format!("::ffff:{ip}").parse()).unwrap();
    Gid { index, address, kind, netdev: None, prefix_length: None }
}

fn pcie(link: &str) -> Option<PcieLink> {
    Some(link.parse().unwrap())
}

impl Node {
    pub fn host(&mut self) -> &mut NodeFacts {
        self.facts.as_mut().unwrap()
    }

    pub fn card(&mut self, index: usize) -> &mut DeviceFacts {
        &mut self.host().devices[index]
    }

    /// A card's first port.
    pub fn port(&mut self, card: usize) -> &mut PortFacts {
        &mut self.card(card).ports[0]
    }
}

impl DeviceFacts {
    pub fn seat(&mut self, trained: &str, card_supports: &str, slot_supports: &str) {
        for (hop, max) in self.pci.as_mut().unwrap().path.iter_mut().zip([card_supports, slot_supports]) {
            (hop.current, hop.max) = (pcie(trained), pcie(max));
        }
    }

    pub fn add_port(&mut self) -> &mut PortFacts {
        self.ports.push(PortFacts { number: 2, ..self.ports[0].clone() });
        &mut self.ports[1]
    }
}

impl PortFacts {
    pub fn train(&mut self, link: &str) {
        let link: Link = link.parse().unwrap();
        (self.link, self.rate) = (Some(link), Some(link.nominal_rate()));
    }

    pub fn make_ethernet(&mut self, gbps: f64) {
        (self.link_layer, self.rate, self.lid) = (LinkLayer::Ethernet, Some(Gbps(gbps)), 0);
    }

    pub fn unplug(&mut self) {
        self.train("4xSDR");
        (self.state, self.physical_state) = (PortState::Down, PhysicalState::Polling);
    }
}
