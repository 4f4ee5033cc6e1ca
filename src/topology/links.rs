//! Judges the width and speed of every cable.

use std::collections::{BTreeMap, HashMap};

use super::graph::{CableId, Topology};
use super::likeness::{self, Shortfall};
use crate::finding::{Check, Finding, Status};
use crate::text::{counted, some_of};
use crate::units::Link;

/// What cables are held to, besides each other.
#[derive(Default)]
pub struct Marks {
    /// The least that any cable may run at.
    pub every: Option<Link>,
    /// What a cable list asks of single cables. It outranks `every`.
    pub listed: HashMap<CableId, Link>,
    /// What cables ran at in an earlier capture.
    pub earlier: HashMap<CableId, Link>,
}

impl Marks {
    fn stated(&self, cable: CableId) -> Option<Link> {
        self.listed.get(&cable).copied().or(self.every)
    }

    /// Whether it is below what the list or the earlier capture says of this very cable.
    pub fn misses_its_own(&self, cable: CableId, link: Link) -> bool {
        self.listed.get(&cable).is_some_and(|&mark| is_below(link, mark)) || self.faster_before(cable, link).is_some()
    }

    fn faster_before(&self, cable: CableId, link: Link) -> Option<Link> {
        self.earlier.get(&cable).copied().filter(|earlier| earlier.data_rate() > link.data_rate())
    }
}

fn is_below(link: Link, mark: Link) -> bool {
    link.lanes < mark.lanes || link.speed < mark.speed
}

/// Judges the given cables. The rest of the fabric still serves for comparison.
pub fn judge(topology: &Topology, cables: &[CableId], marks: &Marks) -> Vec<Finding> {
    let shortfalls = likeness::shortfalls(topology);
    let mut findings = Vec::new();
    let mut deliberate: BTreeMap<(Link, Link), Vec<CableId>> = BTreeMap::new();
    let mut unknown = Vec::new();
    for &cable in cables {
        let Some(link) = topology[cable].link else {
            unknown.push(cable);
            continue;
        };
        let slow = |status, expected, because: String| slow_cable(topology, cable, link, status, expected, &because);
        let stated = marks.stated(cable);
        let earlier = marks.faster_before(cable, link);
        let shortfall = shortfalls.get(&cable).filter(|_| !marks.listed.contains_key(&cable));
        match (stated, earlier, shortfall) {
            (Some(mark), ..) if is_below(link, mark) => {
                findings.push(slow(Status::Fail, mark, format!("{mark} is expected")));
            }
            (_, Some(was), _) => findings.push(slow(Status::Fail, was, format!("it was {was} in the earlier capture"))),
            (_, _, Some(shortfall)) if !shortfall.looks_deliberate => {
                let status = if stated.is_some() { Status::Warn } else { Status::Fail };
                findings.push(slow(status, shortfall.expected, evidence(shortfall)));
            }
            (None, _, Some(shortfall)) => deliberate.entry((link, shortfall.expected)).or_default().push(cable),
            _ => {}
        }
    }
    if findings.is_empty() && cables.len() > unknown.len() {
        findings.push(all_well(cables.len() - unknown.len(), marks, deliberate.is_empty()));
    }
    findings.extend(deliberate.iter().map(|(&(link, faster), cables)| slower_group(topology, cables, link, faster)));
    if !unknown.is_empty() {
        let was_needed = unknown.len() == cables.len() || unknown.iter().any(|&cable| marks.stated(cable).is_some());
        findings.push(unknown_speeds(topology, &unknown, if was_needed { Status::Inconclusive } else { Status::Warn }));
    }
    findings
}

fn evidence(shortfall: &Shortfall) -> String {
    match shortfall.witnesses {
        0 => format!("its ends should manage {}", shortfall.expected),
        1 => format!("a like link runs at {}", shortfall.expected),
        witnesses => format!("{witnesses} like links run at {}", shortfall.expected),
    }
}

fn slow_cable(
    topology: &Topology,
    cable: CableId,
    link: Link,
    status: Status,
    expected: Link,
    because: &str,
) -> Finding {
    let message = format!("{} runs at {link} ({}); {because}", topology.name_cable(cable), link.data_rate());
    let advice = if link.speed < expected.speed {
        format!(
            "reseat both ends, try a cable rated for {}, then check the speeds enabled on both ports and their firmware",
            expected.speed
        )
    } else {
        "reseat and clean both ends, swap the cable, then check the ports' width and split settings".to_owned()
    };
    Finding::new(Check::FabricLink, status, message).on_nodes(topology.hosts_on(cable)).advise(advice)
}

fn all_well(cables: usize, marks: &Marks, are_even: bool) -> Finding {
    let standard = match marks.every {
        Some(mark) if marks.listed.is_empty() => format!("none is below {mark}"),
        Some(_) => "none is below what is expected of it".to_owned(),
        None if are_even => "none is slower or narrower than like links".to_owned(),
        None => "none stands out from its neighbours".to_owned(),
    };
    Finding::new(Check::FabricLink, Status::Pass, format!("{} judged: {standard}", counted(cables, "cable")))
}

fn slower_group(topology: &Topology, cables: &[CableId], link: Link, faster: Link) -> Finding {
    let names = some_of(cables.iter().map(|&cable| topology.name_cable(cable)));
    let cables = counted(cables.len(), "cable");
    let message =
        format!("{cables} at {link} where {faster} seems possible, in a pattern that looks deliberate: {names}");
    Finding::new(Check::FabricLink, Status::Warn, message)
        .advise("if it is not, state the link to expect; if it is, a cable list with a link column records that")
}

fn unknown_speeds(topology: &Topology, cables: &[CableId], status: Status) -> Finding {
    let names = some_of(cables.iter().map(|&cable| topology.name_cable(cable)));
    let message = format!("the capture gives no known speed for {}: {names}", counted(cables.len(), "cable"));
    Finding::new(Check::FabricLink, status, message)
        .advise("capture with a newer infiniband-diags; old ones print ??? for speeds that came after them")
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::super::Capture;
    use super::super::fat_tree::FatTree;
    use super::*;

    fn judged(text: &str, mark: Option<&str>) -> Vec<Finding> {
        let topology = Capture::parse(text).unwrap().topology;
        let marks = Marks { every: mark.map(|mark| mark.parse().unwrap()), ..Marks::default() };
        judge(&topology, &topology.cables().map(|(id, _)| id).collect_vec(), &marks)
    }

    /// The failed cables, which must be the same in both formats.
    fn failed(tree: &FatTree) -> Vec<String> {
        let [blocks, ports] = [tree.capture(), tree.ports_capture()].map(|text| {
            let failures = judged(&text, None).into_iter().filter(|finding| finding.status == Status::Fail);
            failures.map(|f| f.message.split(" runs at").next().unwrap().to_owned()).sorted().collect_vec()
        });
        assert_eq!(blocks, ports);
        blocks
    }

    #[test]
    fn a_stray_link_fails_whatever_it_fell_to() {
        for link in ["4xSDR", "4xFDR", "4xEDR", "2xHDR", "1xHDR"] {
            let mut tree = FatTree::two_tier(3, 2, 4);
            tree.set_link("leaf1", 2, link);
            tree.set_link("leaf3", 5, link);
            let cables = ["leaf3 port 5 <-> spine1 port 5", "node002 mlx5_0 port 1 <-> leaf1 port 2"];
            assert_eq!(failed(&tree), cables, "{link}");
        }
    }

    #[test]
    fn only_a_host_on_the_cable_is_blamed() {
        let mut tree = FatTree::two_tier(2, 2, 4);
        tree.set_link("leaf1", 2, "4xEDR");
        tree.set_link("leaf2", 5, "4xEDR");
        let blamed = judged(&tree.capture(), None).into_iter().map(|finding| finding.nodes.join(","));
        assert_eq!(blamed.sorted().collect_vec(), ["", "node002"]);
    }

    #[test]
    fn an_older_leaf_is_no_fault_but_a_stray_on_it_is() {
        let mut tree = FatTree::two_tier(3, 2, 4);
        tree.set_model("leaf3", 0xcf08);
        (1..=8).for_each(|port| tree.set_link("leaf3", port, "4xEDR"));
        assert!(judged(&tree.capture(), None).iter().all(|finding| finding.status == Status::Pass));
        tree.set_link("leaf3", 6, "4xFDR");
        assert_eq!(failed(&tree), ["leaf3 port 6 <-> spine2 port 5"]);
    }

    #[test]
    fn an_older_card_is_no_fault() {
        let mut tree = FatTree::two_tier(2, 2, 4);
        tree.set_model("node003 mlx5_0", 0x1017);
        tree.set_link("leaf1", 3, "4xEDR");
        assert!(judged(&tree.capture(), None).iter().all(|finding| finding.status == Status::Pass));
    }

    #[test]
    fn a_whole_leaf_or_family_of_slower_hosts_is_a_warning() {
        let mut split = FatTree::two_tier(4, 2, 4);
        (1..=4).for_each(|port| split.set_link("leaf2", port, "2xHDR"));
        let mut storage = FatTree::two_tier(4, 2, 4);
        for (host, leaf) in [("oss1 mlx5_0", "leaf1"), ("oss2 mlx5_0", "leaf2")] {
            storage.add_adapter(host, leaf);
            storage.set_link(host, 1, "4xEDR");
        }
        for tree in [split, storage] {
            assert_eq!(failed(&tree), [""; 0]);
            let warning = judged(&tree.capture(), None).pop().unwrap();
            assert_eq!((warning.status, warning.nodes.len()), (Status::Warn, 0));
        }
    }

    #[test]
    fn sdr_is_never_deliberate_even_in_the_majority() {
        let mut tree = FatTree::two_tier(2, 2, 4);
        (1..=4).for_each(|port| tree.set_link("leaf1", port, "4xSDR"));
        (1..=2).for_each(|port| tree.set_link("leaf2", port, "4xSDR"));
        assert_eq!(failed(&tree).len(), 6);
        let mut tree = FatTree::two_tier(2, 2, 4);
        (1..=4).for_each(|port| tree.set_link("spine2", port, "4xSDR"));
        assert_eq!(failed(&tree).len(), 4);
    }

    #[test]
    fn a_stated_link_catches_an_evenly_slow_fabric() {
        let text = FatTree::two_tier(2, 1, 2).capture().replace("4xHDR", "4xEDR");
        let statuses = |mark| judged(&text, mark).iter().map(|finding| finding.status).collect_vec();
        assert_eq!(statuses(None), [Status::Pass]);
        assert_eq!(statuses(Some("4xFDR")), [Status::Pass]);
        assert_eq!(statuses(Some("4xHDR")), [Status::Fail; 8]);
    }

    #[test]
    fn an_unknown_speed_cannot_meet_a_stated_link() {
        let mut tree = FatTree::two_tier(2, 1, 2);
        tree.set_link("leaf1", 1, "4x???");
        assert_eq!(judged(&tree.capture(), None).pop().unwrap().status, Status::Warn);
        assert_eq!(judged(&tree.capture(), Some("HDR")).pop().unwrap().status, Status::Inconclusive);
    }
}
