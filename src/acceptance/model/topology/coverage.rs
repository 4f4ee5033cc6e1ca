//! Which cables between switches a run's traffic crossed.

use std::collections::HashSet;

use super::counters::Counters;
use super::graph::{CableId, Hop};
use super::map::{Map, PortPair};
use crate::units::Bytes;

/// Less than any test sends, and more than management packets add up to.
pub const LEAST_TRAFFIC: Bytes = Bytes::mib(4);

pub struct Coverage {
    /// How many cables join two switches.
    pub trunks: usize,
    pub uncrossed: Vec<String>,
    /// What tells.
    pub source: &'static str,
}

/// `readings` are the switches' counters before and after. They go first, since tables do not predict adaptive routing.
/// They also count other jobs' traffic, so they only speak for the cables that are `possible` ways of the run's own.
pub fn of(
    map: &Map,
    measured: &[PortPair],
    possible: &HashSet<CableId>,
    readings: Option<[&Counters; 2]>,
) -> Option<Coverage> {
    let trunks = Some(map.trunks()).filter(|trunks| !trunks.is_empty())?;
    let by_tables = || map.routes.as_ref().map(|_| map.trunk_hops(measured).into_iter().map(Hop::cable).collect());
    let (crossed, source) = match readings.and_then(|readings| by_counters(map, possible, readings)) {
        Some(crossed) => (crossed, "the switches' data counters"),
        None => (by_tables()?, "the forwarding tables"),
    };
    let uncrossed = trunks.iter().filter(|cable| !crossed.contains(cable));
    let uncrossed = uncrossed.map(|&cable| map.topology.name_cable(cable)).collect();
    Some(Coverage { trunks: trunks.len(), uncrossed, source })
}

/// `None` unless the counters settle every cable.
fn by_counters(map: &Map, trunks: &HashSet<CableId>, [before, after]: [&Counters; 2]) -> Option<HashSet<CableId>> {
    let mut crossed = HashSet::new();
    for &cable in trunks {
        let sent = Hop::both(cable).map(|hop| after.sent_since(before, &map.topology, hop));
        if sent.iter().flatten().any(|&bytes| bytes >= LEAST_TRAFFIC) {
            crossed.insert(cable);
        } else if sent.contains(&None) {
            return None;
        }
    }
    Some(crossed)
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::super::fat_tree::FatTree;
    use super::super::map::tests::{all_pairs, mapped};
    use super::*;

    #[test]
    fn tables_show_the_cables_that_the_pairs_missed() {
        let map = mapped(&FatTree::two_tier(2, 2, 2));
        let possible = map.trunks().into_iter().collect();
        assert_eq!(of(&map, &all_pairs(&map), &possible, None).unwrap().uncrossed, [""; 0]);
        let uncrossed = of(&map, &[(0, 2)], &possible, None).unwrap().uncrossed;
        assert_eq!(uncrossed, ["leaf1 port 4 <-> spine2 port 1", "leaf2 port 4 <-> spine2 port 2"]);
    }

    #[test]
    fn counters_outrank_tables_where_all_can_be_read() {
        let tree = FatTree::two_tier(2, 2, 2);
        let map = mapped(&tree);
        let reading = |spine2: u64| {
            let ports = ["leaf1", "leaf2", "spine1", "spine2"].into_iter().cartesian_product(1..=4);
            let line = |(switch, port)| {
                let words = if switch == "spine2" { spine2 } else { 900 };
                format!("GUID {:#x} port {port}: [PortXmitData == {words} (1B)]\n", tree.guid(switch))
            };
            Counters::parse(&(ports.map(line).join("") + "## Summary")).unwrap()
        };
        let possible = map.trunks().into_iter().collect();
        let message = |before, after| {
            let coverage = of(&map, &[(0, 2)], &possible, Some([&reading(before), &reading(after)])).unwrap();
            format!("{}: {}", coverage.source, coverage.uncrossed[0])
        };
        assert!(message(0, 1 << 30).contains("data counters: leaf1 port 3 <-> spine1"));
        assert!(message(0xffff_ffff, 0xffff_ffff).contains("forwarding tables: leaf1 port 4 <-> spine2"));
    }
}
