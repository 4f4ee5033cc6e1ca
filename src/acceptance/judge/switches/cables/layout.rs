//! Cabling that breaks the pattern of the rest, for when there is no list to compare with.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use crate::acceptance::judge::finding::{Bound, Code, Finding, Observed, Part, Status};
use crate::acceptance::model::topology::{CableId, DeviceId, Hop, Kind, Tiers, Topology, description};
use crate::hosts::hostset::natural_cmp;
use crate::stats::{commonest, grouped};
use crate::text::{counted, some_of};

/// Leaves are left out unless `is_judged` picks one of their cables.
pub fn judge(topology: &Topology, is_judged: impl Fn(CableId) -> bool) -> Vec<Finding> {
    let mut findings = stray_rails(topology);
    findings.extend(short_leaves(topology, &is_judged));
    findings
}

/// A host's family, and the leaf that each of its rails goes to.
type Pattern = (String, Vec<DeviceId>);

fn stray_rails(topology: &Topology) -> Vec<Finding> {
    let hosts = rails_by_host(topology);
    let pattern = |host: &str, rails: &[Hop]| -> Pattern {
        (description::family(host), rails.iter().map(|&rail| topology.far(rail).device).collect())
    };
    let followers = hosts.iter().map(|(host, rails)| pattern(host, rails)).counts();
    let several_rails = followers.keys().filter(|(_, leaves)| leaves.len() > 1);
    let at_leaf = several_rails.flat_map(|usual| usual.1.iter().map(move |&leaf| (leaf, usual))).into_group_map();
    let stray = |(host, rails): (&&str, &Vec<Hop>)| {
        let own = pattern(host, rails);
        let nearby = own.1.iter().filter_map(|leaf| at_leaf.get(leaf)).flatten().copied();
        let usual = nearby
            .filter(|usual| usual.0 == own.0 && usual.1.len() >= own.1.len() && followers[usual] > 2 * followers[&own])
            .max_by_key(|usual| {
                (own.1.iter().filter(|leaf| usual.1.contains(leaf)).count(), followers[usual], *usual)
            })?;
        let message =
            format!("{}, unlike {}", differences(topology, rails, &usual.1), counted(followers[usual], "neighbour"));
        Some(Finding::of(Code::CablingStrayRail, Status::Warn, message).on_node(host))
    };
    hosts.iter().filter_map(stray).collect()
}

/// Adapters are numbered differently from host to host, so only their order is compared.
fn rails_by_host(topology: &Topology) -> BTreeMap<&str, Vec<Hop>> {
    let card = |hop: Hop| &topology[topology.near(hop).device];
    let rails = topology.host_exits().sorted_by(|&a, &b| natural_cmp(&card(a).description, &card(b).description));
    grouped(rails.filter_map(|hop| Some((card(hop).host()?, hop))))
}

fn differences(topology: &Topology, rails: &[Hop], usual: &[DeviceId]) -> String {
    let leaf = |rail: Hop| topology.far(rail).device;
    if rails.len() < usual.len() {
        let lacking = usual.iter().filter(|&&other| rails.iter().all(|&rail| leaf(rail) != other)).unique();
        let lacking = lacking.map(|&other| format!(", none to {}", topology[other])).join("");
        return format!("has {} of {} rails up{lacking}", rails.len(), usual.len());
    }
    let strays = rails.iter().zip(usual).filter(|&(&rail, &usual)| leaf(rail) != usual);
    strays
        .map(|(&rail, &usual)| {
            let [near, far] = [topology.near(rail), topology.far(rail)].map(|end| topology.name_end(end));
            format!("{near} goes to {far} instead of {}", topology[usual])
        })
        .join(" and ")
}

struct Leaf {
    id: DeviceId,
    hosts: usize,
    /// How many cables go to each spine.
    spines: HashMap<DeviceId, usize>,
}

impl Leaf {
    fn uplinks(&self) -> usize {
        self.spines.values().sum()
    }
}

fn short_leaves(topology: &Topology, is_judged: &impl Fn(CableId) -> bool) -> Vec<Finding> {
    let tiers = Tiers::of(topology);
    let leaves = tiers.at(1).map(|id| Leaf {
        id,
        hosts: topology.exits_to(id, Kind::Adapter).count(),
        spines: tiers.uplinks(id).map(|hop| topology.far(hop).device).counts(),
    });
    let models = leaves.into_group_map_by(|leaf| topology[leaf.id].model);
    let findings = models.values().flat_map(|leaves| {
        let usual = commonest(leaves.iter().map(Leaf::uplinks));
        let full = leaves.iter().filter(|leaf| Some(leaf.uplinks()) == usual).collect_vec();
        let judged = leaves.iter().filter(|leaf| topology[leaf.id].exits().any(|hop| is_judged(hop.cable())));
        judged.filter_map(move |leaf| short_leaf(topology, leaf, &full))
    });
    findings.sorted_by(|a, b| a.message.cmp(&b.message)).collect()
}

fn short_leaf(topology: &Topology, leaf: &Leaf, full: &[&Leaf]) -> Option<Finding> {
    if leaf.uplinks() >= full.first()?.uplinks() {
        return None;
    }
    let shared_spines = |other: &Leaf| other.spines.keys().filter(|spine| leaf.spines.contains_key(spine)).count();
    let model = full.iter().max_by_key(|other| (shared_spines(other), other.hosts))?;
    let is_scaled_down =
        leaf.uplinks() * 2 <= model.uplinks() && leaf.uplinks() * model.hosts >= model.uplinks() * leaf.hosts;
    if is_scaled_down {
        return None;
    }
    let lacking = model.spines.iter().filter(|&(spine, cables)| leaf.spines.get(spine).unwrap_or(&0) < cables);
    let message = format!(
        "{} has {} where like leaves have {}; it is short towards {}",
        topology[leaf.id],
        counted(leaf.uplinks(), "uplink"),
        model.uplinks(),
        some_of(lacking.map(|(&spine, _)| topology[spine].to_string()).sorted()),
    );
    let uplinks = |leaf: &Leaf| Observed::number(leaf.uplinks() as f64, "uplinks");
    Some(
        Finding::of(Code::CablingShortLeaf, Status::Warn, message)
            .on_parts([Part::switch(&topology.switch_name(leaf.id))])
            .seeing(uplinks(leaf))
            .expecting(uplinks(model).bound(Bound::AtLeast)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::acceptance::model::topology::fat_tree::FatTree;
    use crate::acceptance::model::topology::tests::parsed;

    fn warnings(tree: &FatTree) -> Vec<String> {
        judge(&parsed(tree), |_| true)
            .iter()
            .map(|finding| format!("{}: {}", finding.nodes.join(","), finding.message))
            .collect()
    }

    /// Five hosts on leaf1 and five on leaf2, with second rails on leaf3 and leaf4.
    fn two_rails() -> FatTree {
        let mut tree = FatTree::two_tier(4, 0, 0);
        for host in 0..10 {
            // The second card's name varies, as it does in the field.
            tree.add_adapter(&format!("gpu{host} mlx5_0"), &format!("leaf{}", 1 + host / 5));
            tree.add_adapter(&format!("gpu{host} mlx5_{}", 1 + host % 3), &format!("leaf{}", 3 + host / 5));
        }
        tree
    }

    #[test]
    fn regular_fabrics_draw_no_warning() {
        for tree in [two_rails(), FatTree::two_tier(4, 2, 4), FatTree::three_tier(2, 2, 2)] {
            assert_eq!(warnings(&tree), [""; 0]);
        }
    }

    #[test]
    fn crossed_and_missing_rails_name_their_host() {
        let mut tree = two_rails();
        tree.swap(("leaf1", 1), ("leaf3", 1));
        tree.unplug("leaf4", 5);
        assert_eq!(
            warnings(&tree),
            [
                "gpu0: gpu0 mlx5_0 port 1 goes to leaf3 port 1 instead of leaf1 and \
                 gpu0 mlx5_1 port 1 goes to leaf1 port 1 instead of leaf3, unlike 4 neighbours",
                "gpu9: has 1 of 2 rails up, none to leaf4, unlike 4 neighbours"
            ]
        );
    }

    #[test]
    fn two_hosts_that_traded_a_cable_are_both_named() {
        let mut tree = two_rails();
        tree.swap(("leaf3", 2), ("leaf4", 2));
        let named = judge(&parsed(&tree), |_| true).into_iter().flat_map(|finding| finding.nodes);
        assert_eq!(named.collect_vec(), ["gpu1", "gpu6"]);
    }

    #[test]
    fn a_leaf_short_of_an_uplink_says_towards_which_spine() {
        let mut tree = FatTree::two_tier(3, 2, 4);
        tree.unplug("leaf2", 6);
        assert_eq!(warnings(&tree), [": leaf2 has 3 uplinks where like leaves have 4; it is short towards spine2"]);
    }
}
