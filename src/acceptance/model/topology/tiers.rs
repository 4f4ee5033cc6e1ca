//! Which switches are leaves, and which stand above them.

use std::collections::{HashSet, VecDeque};

use itertools::Itertools;

use super::graph::{DeviceId, Hop, Kind, Topology};

/// Each switch's height: 1 for a leaf, 2 for a spine, and so on.
pub struct Tiers<'t> {
    topology: &'t Topology,
    heights: Vec<Option<usize>>,
}

impl<'t> Tiers<'t> {
    pub fn of(topology: &'t Topology) -> Self {
        let hosts = topology.devices().map(|(id, _)| topology.exits_to(id, Kind::Adapter).count()).collect_vec();
        let leaves = topology.switches().map(|(id, _)| id).filter(|&id| is_leaf(topology, &hosts, id));
        let mut leaves = leaves.collect_vec();
        let first = Self::above(topology, &leaves);
        leaves.extend(first.at(3).filter(|&switch| first.is_cabled_like_a_leaf(switch)));
        Self::above(topology, &leaves)
    }

    fn above(topology: &'t Topology, leaves: &[DeviceId]) -> Self {
        let mut heights = vec![None; topology.devices.len()];
        let mut queue: VecDeque<_> = leaves.iter().map(|&leaf| (leaf, 1)).collect();
        while let Some((switch, height)) = queue.pop_front() {
            if heights[switch.0].is_none() {
                heights[switch.0] = Some(height);
                queue.extend(neighbours(topology, switch).map(|next| (next, height + 1)));
            }
        }
        Self { topology, heights }
    }

    /// A leaf with no host up is two steps from the others, like a core switch, but shares their spines.
    fn is_cabled_like_a_leaf(&self, switch: DeviceId) -> bool {
        let spines: HashSet<_> = neighbours(self.topology, switch).collect();
        let nearby = spines.iter().flat_map(|&spine| neighbours(self.topology, spine));
        let shared = nearby.filter(|&other| self.height(other) == 1).counts();
        shared.values().any(|&shared| shared * 2 > spines.len())
    }

    /// Zero for anything but a switch.
    pub fn height(&self, device: DeviceId) -> usize {
        self.heights[device.0].unwrap_or(usize::from(self.topology[device].is_switch()))
    }

    pub fn at(&self, height: usize) -> impl Iterator<Item = DeviceId> {
        self.topology.switches().map(|(id, _)| id).filter(move |&id| self.height(id) == height)
    }

    pub fn uplinks(&self, switch: DeviceId) -> impl Iterator<Item = Hop> {
        self.topology[switch]
            .exits()
            .filter(move |&hop| self.height(self.topology.far(hop).device) > self.height(switch))
    }
}

fn neighbours(topology: &Topology, switch: DeviceId) -> impl Iterator<Item = DeviceId> {
    topology.exits_to(switch, Kind::Switch).map(|hop| topology.far(hop).device).unique()
}

/// Storage and management hosts are often plugged into a spine, which does not make it a leaf.
fn is_leaf(topology: &Topology, hosts: &[usize], switch: DeviceId) -> bool {
    let own = hosts[switch.0];
    let (fuller, rest): (Vec<_>, Vec<_>) = neighbours(topology, switch).partition(|other| hosts[other.0] > own);
    let is_spine = fuller.len() > rest.len().max(1) && topology.exits_to(switch, Kind::Switch).count() > own;
    own > 0 && !is_spine
}

#[cfg(test)]
mod tests {
    use super::super::fat_tree::FatTree;
    use super::super::tests::parsed;
    use super::*;

    fn widths(tree: &FatTree) -> [usize; 3] {
        let topology = parsed(tree);
        let tiers = Tiers::of(&topology);
        [1, 2, 3].map(|height| tiers.at(height).count())
    }

    #[test]
    fn counts_the_tiers_of_fat_trees() {
        assert_eq!(widths(&FatTree::two_tier(4, 2, 4)), [4, 2, 0]);
        assert_eq!(widths(&FatTree::three_tier(2, 3, 2)), [6, 4, 4]);
    }

    #[test]
    fn a_host_on_a_spine_and_an_empty_leaf_change_nothing() {
        let mut tree = FatTree::two_tier(4, 2, 2);
        tree.add_adapter("ufm mlx5_0", "spine1");
        tree.unplug("leaf4", 1);
        tree.unplug("leaf4", 2);
        assert_eq!(widths(&tree), [4, 2, 0]);
    }
}
