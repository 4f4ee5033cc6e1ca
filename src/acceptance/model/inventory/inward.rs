//! Finds the InfiniBand cards that lead only into their own node, as the bridge to an HGX board's NVSwitches does.
//!
//! Root can read a mark on that bridge. These are the signs that every user can see.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Candidate, Reason};
use crate::acceptance::model::ceiling::data_rate;
use crate::acceptance::model::facts::LinkLayer;
use crate::hosts::node::NodeId;
use crate::stats::grouped;
use crate::units::Gbps;

/// The bridge has four functions behind two PCIe lanes, which no network card has.
const BRIDGE_FUNCTIONS: usize = 4;
const BRIDGE_LANES: u8 = 2;

/// Such cards by node and slot, each with what gave it away.
pub fn cards<'a>(all: &[Vec<Candidate<'a>>]) -> BTreeMap<(NodeId, &'a str), Reason> {
    let is_infiniband = |port: &&Candidate| port.port.link_layer == LinkLayer::InfiniBand;
    let addressed =
        all.iter().flatten().filter(is_infiniband).filter(|port| port.port.is_active() && port.port.lid != 0);
    let place = |port: &Candidate<'a>| (port.position(), port.device.card());
    let in_place = addressed.clone().counts_by(place);
    let with_lid = addressed.counts_by(|port| (place(port), port.port.lid));
    // A subnet gives out each LID once. Where most nodes have the same one, each node is a subnet of its own.
    let repeats_its_lid = |port: &&Candidate<'a>| {
        with_lid
            .get(&(place(port), port.port.lid))
            .is_some_and(|&nodes| nodes > 1 && nodes * 2 > in_place[&place(port)])
    };
    let mut found = BTreeMap::new();
    for ports in all {
        let fastest = top_rate(ports.iter());
        for (slot, card) in grouped(ports.iter().filter(is_infiniband).map(|port| (port.device.slot(), port))) {
            if is_built_like_the_bridge(&card) {
                found.insert((card[0].node, slot), Reason::NvSwitchBridge);
            } else if top_rate(card.iter().copied()) < fastest && card.iter().any(repeats_its_lid) {
                found.insert((card[0].node, slot), Reason::ReachesNoNode);
            }
        }
    }
    found
}

fn top_rate<'a>(ports: impl Iterator<Item = &'a Candidate<'a>>) -> Option<Gbps> {
    ports.filter_map(|port| port.device.real_link(port.port)).map(data_rate).reduce(Gbps::max)
}

fn is_built_like_the_bridge(card: &[&Candidate]) -> bool {
    let functions = card.iter().filter_map(|port| port.device.pci.as_ref()).filter(|pci| !pci.virtual_function);
    let narrow =
        functions.filter(|pci| pci.path.first().and_then(|own| own.max).is_some_and(|max| max.lanes() == BRIDGE_LANES));
    narrow.count() >= BRIDGE_FUNCTIONS
}
