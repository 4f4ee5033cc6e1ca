//! Few flows that still cross every cable that the routes use, in each direction that they use it.

use itertools::Itertools;

use crate::topology::{Hop, Map};

/// Picks senders and receivers among `ports`, by position. Each port also sends and receives at least once.
///
/// A port is given as the hop that leaves it. One that is `None` is not on the map, and gets a partner all the same.
pub fn cover(map: &Map, ports: &[Option<Hop>], can_pair: impl Fn(usize, usize) -> bool) -> Vec<(usize, usize)> {
    let topology = &map.topology;
    let mapped = ports.iter().enumerate().filter_map(|(position, &hop)| Some((position, hop?))).collect_vec();
    // Tables go by destination alone, so all the ports of a leaf have the same routes.
    let leaves = mapped.iter().copied().into_group_map_by(|&(_, hop)| topology.far(hop).device);
    let mut leaves = leaves.into_values().sorted().collect_vec();
    let mut crossed = vec![false; topology.hop_count()];
    let (mut flows, mut path) = (Vec::new(), Vec::new());
    // The most that any candidate would still add. Each pass takes those that add this much.
    let mut wanted = usize::MAX;
    while wanted > 0 {
        let mut best_left = 0;
        for step in 0..leaves.len() {
            for (index, &(to, sink)) in mapped.iter().enumerate() {
                // Staggered, so that the chosen flows spread over the leaves and can share windows.
                let leaf = (index + step) % leaves.len();
                let leaf = &mut leaves[leaf];
                let Some(turn) = leaf.iter().position(|&(from, _)| can_pair(from, to)) else { continue };
                let (from, source) = leaf[turn];
                if !map.routes.as_ref().is_some_and(|routes| routes.trace(topology, source, sink, &mut path)) {
                    continue;
                }
                let gain = path.iter().filter(|hop| !crossed[hop.index()]).count();
                if gain < wanted {
                    best_left = best_left.max(gain);
                    continue;
                }
                path.iter().for_each(|hop| crossed[hop.index()] = true);
                flows.push((from, to));
                leaf[turn..].rotate_left(1);
            }
        }
        wanted = best_left;
    }
    partner_the_rest(ports.len(), can_pair, &mut flows);
    flows
}

fn partner_the_rest(ports: usize, can_pair: impl Fn(usize, usize) -> bool, flows: &mut Vec<(usize, usize)>) {
    let (mut sends, mut receives) = (vec![false; ports], vec![false; ports]);
    for &(from, to) in &*flows {
        (sends[from], receives[to]) = (true, true);
    }
    let next = |from| (from + 1..ports).chain(0..from).find(|&to| can_pair(from, to));
    let ring = (0..ports).filter_map(|from| Some((from, next(from)?)));
    flows.extend(ring.filter(|&(from, to)| !(sends[from] && receives[to])));
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::topology::fat_tree::FatTree;
    use crate::topology::tests::{all_pairs, mapped};

    #[test]
    fn crosses_what_all_pairs_cross_with_far_fewer_flows() {
        for tree in [FatTree::two_tier(1, 0, 2), FatTree::two_tier(5, 3, 6), FatTree::three_tier(3, 4, 4)] {
            let map = mapped(&tree);
            let crossed = |pairs: &[(usize, usize)]| map.trunk_hops(pairs);
            let (ports, all, few) = (&map.exits, all_pairs(&map), cover(&map, &map.exits, |a, b| a != b));
            assert_eq!(few.iter().map(|flow| flow.0).unique().count(), ports.len());
            assert_eq!(few.iter().map(|flow| flow.1).unique().count(), ports.len());
            assert_eq!(crossed(&few), crossed(&all));
            assert!(few.len() <= 2 * ports.len() && few.iter().all_unique(), "{} for {}", few.len(), ports.len());
        }
    }

    #[test]
    fn a_port_that_is_not_on_the_map_is_still_tested_both_ways() {
        let map = mapped(&FatTree::two_tier(2, 1, 2));
        let flows = cover(&map, &[&map.exits[..], &[None]].concat(), |a, b| a != b);
        assert!(flows.iter().any(|flow| flow.0 == 4) && flows.iter().any(|flow| flow.1 == 4));
    }
}
