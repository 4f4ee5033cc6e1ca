//! Which cables between switches a run's traffic crossed.

use std::collections::HashSet;

use super::counters::Counters;
use super::graph::{CableId, Hop};
use super::map::{Map, PortPair};
use crate::finding::{Check, Finding, Status};
use crate::text::{counted, some_of};
use crate::units::Bytes;

/// Less than any test sends, and more than management packets add up to.
const LEAST_TRAFFIC: Bytes = Bytes::mib(4);

pub struct Coverage {
    pub finding: Finding,
    pub uncrossed: Vec<String>,
}

/// `readings` are the switches' counters before and after. They go first, since tables do not predict adaptive routing.
pub fn judge(map: &Map, measured: &[PortPair], readings: Option<[&Counters; 2]>) -> Option<Coverage> {
    let trunks = Some(map.trunks()).filter(|trunks| !trunks.is_empty())?;
    let by_tables = || map.routes.as_ref().map(|_| map.trunk_hops(measured).into_iter().map(Hop::cable).collect());
    let (crossed, source) = match readings.and_then(|readings| by_counters(map, &trunks, readings)) {
        Some(crossed) => (crossed, "the switches' data counters"),
        None => (by_tables()?, "the forwarding tables"),
    };
    let uncrossed = trunks.iter().filter(|cable| !crossed.contains(cable));
    let uncrossed: Vec<_> = uncrossed.map(|&cable| map.topology.name_cable(cable)).collect();
    let all = format!("{} between switches", counted(trunks.len(), "cable"));
    let finding = if uncrossed.is_empty() {
        Finding::new(Check::FabricLink, Status::Pass, format!("tests crossed all {all}, by {source}"))
    } else {
        let message = format!("no test crossed {} of {all}, by {source}: {}", uncrossed.len(), some_of(&uncrossed));
        Finding::new(Check::FabricLink, Status::Warn, message)
            .advise("test more nodes, with `pairs: cover` or `all`; a cable that no route uses cannot be tested")
    };
    Some(Coverage { finding, uncrossed })
}

/// `None` unless the counters settle every cable.
fn by_counters(map: &Map, trunks: &[CableId], [before, after]: [&Counters; 2]) -> Option<HashSet<CableId>> {
    let mut crossed = HashSet::new();
    for &cable in trunks {
        let sent = [0, 1].map(|end| after.sent_since(before, &map.topology, Hop::leaving(cable, end)));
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
        assert_eq!(judge(&map, &all_pairs(&map), None).unwrap().finding.status, Status::Pass);
        let uncrossed = judge(&map, &[(0, 2)], None).unwrap().uncrossed;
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
        let message =
            |before, after| judge(&map, &[(0, 2)], Some([&reading(before), &reading(after)])).unwrap().finding.message;
        assert!(message(0, 1 << 30).contains("data counters: leaf1 port 3 <-> spine1"));
        assert!(message(0xffff_ffff, 0xffff_ffff).contains("forwarding tables: leaf1 port 4 <-> spine2"));
    }
}
