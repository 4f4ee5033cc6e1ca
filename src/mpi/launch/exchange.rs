//! The one collective between agents: each node gives a blob, and each gets them all.

use std::collections::{BTreeMap, HashMap, VecDeque};

use itertools::Itertools;

use crate::hosts::node::NodeId;
use crate::mpi::placement::Placement;
use crate::mpi::protocol::{Party, Piece};

#[derive(Default)]
pub struct Exchanges {
    /// A node sends the pieces of one blob in a row.
    partial: HashMap<NodeId, Vec<u8>>,
    /// A node may be a round ahead of the others.
    given: HashMap<Party, BTreeMap<NodeId, VecDeque<Vec<u8>>>>,
}

impl Exchanges {
    /// Once the last node has given its blob, returns the nodes that took part and their blobs, end to end.
    pub fn give(&mut self, placement: &Placement, node: NodeId, piece: Piece) -> Option<(Vec<NodeId>, Vec<u8>)> {
        self.partial.entry(node).or_default().extend(piece.bytes);
        let blob = piece.last.then(|| self.partial.remove(&node))??;
        let expected = node_count(placement, &piece.party);
        let given = self.given.entry(piece.party).or_default();
        given.entry(node).or_default().push_back(blob);
        if given.len() < expected {
            return None;
        }
        let nodes = given.keys().copied().collect();
        let blobs = given.values_mut().filter_map(VecDeque::pop_front).flatten().collect();
        given.retain(|_, later| !later.is_empty());
        Some((nodes, blobs))
    }
}

fn node_count(placement: &Placement, party: &Party) -> usize {
    match party {
        Party::PmixFence(ranks) if !ranks.is_empty() => {
            ranks.iter().filter_map(|&rank| placement.node_of.get(rank as usize)).unique().count()
        }
        _ => placement.nodes.len(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_and_parties_stay_apart() {
        let placement =
            Placement { nodes: ["a", "b", "c"].map(String::from).into(), node_of: [0, 0, 1, 2].map(NodeId).into() };
        let mut exchanges = Exchanges::default();
        let mut give = |node, ranks: &[u32], text: &str, last| {
            let piece = Piece { party: Party::PmixFence(ranks.into()), bytes: text.into(), last };
            exchanges
                .give(&placement, NodeId(node), piece)
                .map(|(nodes, blobs)| (nodes.len(), String::from_utf8(blobs).unwrap()))
        };
        assert_eq!(give(2, &[], "c", true), None);
        assert_eq!(give(2, &[], "C", true), None);
        assert_eq!(give(0, &[0, 1, 2], "x", true), None);
        assert_eq!(give(0, &[], "a", false), None);
        assert_eq!(give(1, &[], "b", true), None);
        assert_eq!(give(0, &[], "a", true), Some((3, "aabc".into())));
        assert_eq!(give(1, &[0, 1, 2], "y", true), Some((2, "xy".into())));
        assert_eq!(give(0, &[], "A", true), None);
        assert_eq!(give(1, &[], "B", true), Some((3, "ABC".into())));
    }
}
