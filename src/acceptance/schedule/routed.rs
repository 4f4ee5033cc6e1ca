//! Rounds in which no two flows share a link.

use std::cmp::Reverse;

use super::packing::pack_by;
use crate::acceptance::model::Flow;
use crate::acceptance::model::topology::{Map, PortPair};

/// Like `pack`, and also keeps flows off each other's links. `transfers` gives the ports that a flow runs between.
///
/// The longest paths are the hardest to fit, so they go first. A pair that the tables do not join claims no link.
pub fn pack<T: IntoIterator<Item = PortPair>>(
    map: &Map,
    mut flows: Vec<Flow>,
    node_of: impl Fn(usize) -> usize,
    transfers: impl Fn(Flow) -> T,
    concurrency: usize,
) -> Vec<Vec<Flow>> {
    let mut path = Vec::new();
    let mut needs = |flow: Flow, needed: &mut Vec<usize>| {
        needed.extend(flow.ends().map(|end| map.topology.hop_count() + node_of(end)));
        for pair in transfers(flow) {
            if map.trace(pair, &mut path) {
                needed.extend(path.iter().map(|hop| hop.index()));
            }
        }
    };
    let mut needed = Vec::new();
    flows.sort_by_cached_key(|&flow| {
        needed.clear();
        needs(flow, &mut needed);
        Reverse(needed.len())
    });
    pack_by(flows, needs, concurrency)
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::acceptance::model::topology::fat_tree::FatTree;
    use crate::acceptance::model::topology::tests::mapped;

    fn shares_a_link(map: &Map, round: &[Flow]) -> bool {
        !round.iter().flat_map(|flow| map.trunk_hops(&[(flow.from, flow.to)])).all_unique()
    }

    #[test]
    fn no_round_shares_a_link_or_a_node_and_few_are_added() {
        for tree in [FatTree::two_tier(8, 4, 8), FatTree::three_tier(4, 4, 4)] {
            let map = mapped(&tree);
            // Nodes are seldom listed in the order in which they are cabled.
            let mut ends = (0..map.exits.len()).collect_vec();
            fastrand::Rng::with_seed(1).shuffle(&mut ends);
            let flows = crate::acceptance::model::all_pairs(&ends).collect_vec();
            let plain = crate::acceptance::schedule::packing::pack(flows.clone(), |end| end, usize::MAX);
            assert!(plain.iter().any(|round| shares_a_link(&map, round)));

            let routed = pack(&map, flows.clone(), |end| end, |flow| [(flow.from, flow.to)], usize::MAX);
            assert!(routed.concat().into_iter().sorted().eq(flows.into_iter().sorted()));
            for round in &routed {
                assert!(!shares_a_link(&map, round) && round.iter().flat_map(|flow| flow.ends()).all_unique());
            }
            assert!(routed.len() * 100 <= plain.len() * 115, "{} rounds against {}", routed.len(), plain.len());
        }
    }
}
