//! Which cable between switches explains the pairs that are slow.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::graph::{CableId, Kind};
use super::map::{Map, PortPair, Switches};
use crate::text::{counted, some_of};

/// Past this many cables, the pairs are slow for some other reason.
const MOST_CABLES: usize = 8;

/// Names the fewest cables that all slow pairs cross, in directions that no fast pair does.
pub fn by_routes(map: &Map, slow: &[PortPair], fast: &[PortPair]) -> Option<String> {
    let cleared = map.trunk_hops(fast);
    let mut crossing: BTreeMap<CableId, BTreeSet<PortPair>> = BTreeMap::new();
    let mut path = Vec::new();
    for &pair in slow {
        map.trace(pair, &mut path).then_some(())?;
        for hop in path.iter().filter(|hop| map.topology.is_trunk(hop.cable()) && !cleared.contains(hop)) {
            crossing.entry(hop.cable()).or_default().insert(pair);
        }
    }
    let mut unexplained: BTreeSet<_> = slow.iter().copied().collect();
    let mut suspects = Vec::new();
    while !unexplained.is_empty() {
        let explained = |pairs: &BTreeSet<PortPair>| pairs & &unexplained;
        let most = crossing.values().map(explained).max_by_key(BTreeSet::len)?;
        if most.is_empty() || suspects.len() == MOST_CABLES {
            return None;
        }
        // Cables that the same pairs cross cannot be told apart.
        let alike = crossing.iter().filter(|(_, pairs)| explained(pairs) == most);
        suspects.push(alike.map(|(&cable, _)| map.topology.name_cable(cable)).join(" or "));
        unexplained = &unexplained - &most;
    }
    let cables = Some(suspects.join(", or ")).filter(|cables| !cables.is_empty())?;
    Some(format!("by the forwarding tables, every slow pair and no fast one crosses {cables}"))
}

/// Names the one leaf that all slow pairs enter or leave, with its uplinks where they are known.
pub fn by_leaf(switches: &Switches, slow: &[PortPair]) -> Option<String> {
    let ends: Vec<[&str; 2]> =
        slow.iter().map(|&(from, to)| Some([switches.leaf(from)?, switches.leaf(to)?])).collect::<Option<_>>()?;
    let shared = ends.first()?.iter().filter(|leaf| ends.iter().all(|pair| pair.contains(leaf) && pair[0] != pair[1]));
    match shared.collect_vec()[..] {
        [leaf] => {
            let port = switches.leaves.iter().position(|other| other.as_deref() == Some(leaf))?;
            let uplinks = switches.map.as_ref().and_then(|map| uplinks(map, port)).unwrap_or_default();
            Some(format!("every slow pair enters or leaves switch {leaf}{uplinks}"))
        }
        [one, other] => Some(format!("every slow pair runs between switches {one} and {other}")),
        _ => None,
    }
}

fn uplinks(map: &Map, port: usize) -> Option<String> {
    let topology = &map.topology;
    let uplinks = topology.exits_to(topology.far(map.exits[port]?).device, Kind::Switch).collect_vec();
    let names = some_of(uplinks.iter().map(|hop| topology.name_cable(hop.cable())));
    Some(format!(", which has {}: {names}", counted(uplinks.len(), "uplink")))
}

#[cfg(test)]
mod tests {
    use super::super::fat_tree::FatTree;
    use super::super::map::tests::{all_pairs, mapped};
    use super::*;

    fn blamed(map: &Map, bad: &[CableId]) -> Option<String> {
        let is_slow = |&pair: &PortPair| map.trunk_hops(&[pair]).iter().any(|hop| bad.contains(&hop.cable()));
        let (slow, fast): (Vec<_>, Vec<_>) = all_pairs(map).into_iter().partition(is_slow);
        by_routes(map, &slow, &fast)
    }

    #[test]
    fn any_one_bad_cable_is_named_alone() {
        let map = mapped(&FatTree::two_tier(4, 2, 2));
        for cable in map.trunks() {
            let expected = format!("no fast one crosses {}", map.topology.name_cable(cable));
            assert!(blamed(&map, &[cable]).unwrap().ends_with(&expected));
        }
    }

    #[test]
    fn two_bad_cables_are_both_named_and_twins_are_not_told_apart() {
        let map = mapped(&FatTree::two_tier(4, 2, 2));
        let bad = [map.trunks()[0], map.trunks()[5]];
        assert!(bad.iter().all(|&cable| blamed(&map, &bad).unwrap().contains(&map.topology.name_cable(cable))));
        let map = mapped(&FatTree::two_tier(2, 1, 1));
        let twins = "leaf1 port 2 <-> spine1 port 1 or leaf2 port 2 <-> spine1 port 2";
        assert!(blamed(&map, &map.trunks()[..1]).unwrap().ends_with(twins));
    }

    #[test]
    fn a_slow_pair_whose_cables_all_carried_fast_ones_blames_none() {
        let map = mapped(&FatTree::two_tier(4, 2, 2));
        let fast = all_pairs(&map).into_iter().filter(|&pair| pair != (0, 7)).collect_vec();
        assert_eq!(by_routes(&map, &[(0, 7)], &fast), None);
    }

    #[test]
    fn without_routes_the_leaf_is_named() {
        let leaves = Switches {
            routing: Default::default(),
            map: None,
            leaves: ["a", "a", "b", "c"].map(|leaf| Some(leaf.to_owned())).into(),
        };
        assert_eq!(by_leaf(&leaves, &[(0, 2), (2, 3)]).unwrap(), "every slow pair enters or leaves switch b");
        assert_eq!(by_leaf(&leaves, &[(0, 1), (0, 2)]), None);
    }
}
