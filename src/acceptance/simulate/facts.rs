//! What a simulated node reports of itself.

use std::net::Ipv6Addr;

use super::channel::opposite;
use super::cluster::{Cluster, PortIndex};
use crate::acceptance::model::facts::{
    DeviceFacts, Gid, GidKind, Guid, Memlock, NodeFacts, PciFacts, PciHop, PhysicalState, Pkey, PortFacts, PortState,
};
use crate::acceptance::plan::Symptom;
use crate::hosts::node::NodeId;
use crate::units::Mtu;

const SUBNET_PREFIX: u128 = 0xfe80 << 112;
const FIRMWARE: &str = "20.39.1002";

impl Cluster {
    pub fn facts(&self, node: NodeId) -> NodeFacts {
        NodeFacts {
            host_name: self.names[node.index()].clone(),
            kernel: "simulated".to_owned(),
            cpus: 128,
            memlock: Some(Memlock::Unlimited),
            devices: self.ports_of(node).enumerate().map(|(card, port)| self.device_facts(port, card)).collect(),
            ..NodeFacts::default()
        }
    }

    fn device_facts(&self, index: PortIndex, card: usize) -> DeviceFacts {
        let port = &self.hardware.ports[index];
        let (node_guid, guid, lid) = match self.router.as_ref().map(|router| &router.wiring.topology).zip(port.exit) {
            Some((topology, exit)) => {
                let end = topology.near(exit);
                (topology[end.device].guid, end.guid, u32::from(end.lid))
            }
            None => {
                // By name, so that it is the same card in a run of fewer nodes.
                let name = self.names[port.node].bytes();
                let by_name = name.fold(card as u64 + 1, |sum, byte| sum.wrapping_mul(257) ^ u64::from(byte));
                (Guid(by_name), Guid(index as u64 + 1), index as u32 + 2)
            }
        };
        let hop = |address| PciHop { address, current: port.pcie, max: self.slot };
        let path = vec![hop(format!("0000:{:02x}:00.0", card + 1)), hop(format!("0000:00:{:02x}.0", card + 1))];
        let (is_up, link) = (!self.has(index, Symptom::LinkDown), self.link(port.channel));
        let address = Ipv6Addr::from_bits(SUBNET_PREFIX | u128::from(guid.0));
        DeviceFacts {
            name: format!("sim_{card}"),
            model: "simulated".to_owned(),
            board_id: "simulated".to_owned(),
            firmware: port.firmware.as_deref().unwrap_or(FIRMWARE).to_owned(),
            node_guid: Some(node_guid),
            pci: Some(PciFacts { address: path[0].address.clone(), path, ..PciFacts::default() }),
            ports: vec![PortFacts {
                number: 1,
                state: if is_up { PortState::Active } else { PortState::Down },
                physical_state: if is_up { PhysicalState::LinkUp } else { PhysicalState::Polling },
                link: Some(link),
                rate: Some(link.nominal_rate()),
                mtu: Some(Mtu::LARGEST),
                lid,
                sm_lid: 1,
                gids: vec![Gid { index: 0, address, kind: GidKind::V1, netdev: None, prefix_length: None }],
                pkeys: vec![Pkey { index: 0, key: 0xffff }],
                counters: [("symbol_error", self.counts[opposite(port.channel)].symbol_errors), ("port_xmit_data", 0)]
                    .map(|(name, value)| (name.to_owned(), value))
                    .into(),
                ..PortFacts::default()
            }],
            ..DeviceFacts::default()
        }
    }
}

/// The card of a device that a simulated node reported.
pub fn card_of(device: &str) -> Option<usize> {
    device.strip_prefix("sim_")?.parse().ok()
}
