//! The cables between switches that a run's ports depend on.

use std::collections::HashSet;

use itertools::Itertools;

use super::graph::{CableId, DeviceId, Kind, Topology};
use super::map::Map;

#[derive(Default)]
pub struct Ways {
    /// What the forwarding tables use between ports of one rail.
    pub routed: HashSet<CableId>,
    /// Those, and every shortest way, which adaptive routing or new tables may take.
    pub possible: HashSet<CableId>,
    /// Two ports that cables join and the tables do not.
    pub unrouted: Option<(usize, usize)>,
}

impl Ways {
    /// `rails` has the rail of each of the map's ports.
    pub fn between(map: &Map, rails: &[usize]) -> Self {
        let topology = &map.topology;
        let ports = (0..rails.len()).filter_map(|port| Some((port, topology.far(map.exits[port]?).device)));
        let ports = ports.filter(|&(_, leaf)| topology[leaf].is_switch()).collect_vec();
        let leaves = ports.iter().map(|&(_, leaf)| leaf).unique().collect_vec();
        let (mut is_routed, mut is_shortest) = (vec![false; topology.cables.len()], vec![false; topology.cables.len()]);
        let (mut unrouted, mut path) = (None, Vec::new());
        for &leaf in &leaves {
            let distances = mark_shortest(topology, leaf, &leaves, &mut is_shortest);
            // Routes go by destination, so one port stands for all of its rail on this leaf.
            let senders = ports.iter().filter(|port| port.1 == leaf && map.routes.is_some());
            for &(from, _) in senders.unique_by(|port| rails[port.0]) {
                let is_partner = |&&(to, far): &&(usize, DeviceId)| {
                    far != leaf && rails[to] == rails[from] && distances[far.0].is_some()
                };
                for &(to, _) in ports.iter().filter(is_partner) {
                    if !map.trace((from, to), &mut path) {
                        unrouted.get_or_insert((from, to));
                    }
                    path.iter().for_each(|hop| is_routed[hop.cable().0] = true);
                }
            }
        }
        let trunks = map.trunks().into_iter();
        Self {
            routed: trunks.clone().filter(|cable| is_routed[cable.0]).collect(),
            possible: trunks.filter(|cable| is_routed[cable.0] || is_shortest[cable.0]).collect(),
            unrouted,
        }
    }
}

/// Marks the cables on every shortest way from one switch to the goals, and gives each switch's distance.
fn mark_shortest(topology: &Topology, from: DeviceId, goals: &[DeviceId], marks: &mut [bool]) -> Vec<Option<usize>> {
    let mut distances = vec![None; topology.devices.len()];
    distances[from.0] = Some(0);
    let (mut reached, mut outward, mut next) = (vec![(from, 0)], Vec::new(), 0);
    while let Some(&(switch, distance)) = reached.get(next) {
        for hop in topology.exits_to(switch, Kind::Switch) {
            let far = topology.far(hop).device;
            if distances[far.0].is_none() {
                distances[far.0] = Some(distance + 1);
                reached.push((far, distance + 1));
            }
            if distances[far.0] == Some(distance + 1) {
                outward.push((switch, hop.cable(), far));
            }
        }
        next += 1;
    }
    let mut leads_to_goal = vec![false; topology.devices.len()];
    goals.iter().for_each(|goal| leads_to_goal[goal.0] = true);
    for (near, cable, far) in outward.into_iter().rev() {
        leads_to_goal[near.0] |= leads_to_goal[far.0];
        marks[cable.0] |= leads_to_goal[far.0];
    }
    distances
}

#[cfg(test)]
mod tests {
    use super::super::Routes;
    use super::super::fat_tree::FatTree;
    use super::super::tests::mapped;
    use super::*;

    #[test]
    fn two_hosts_depend_on_their_own_leaves_uplinks_and_use_half_of_them() {
        let tree = FatTree::two_tier(3, 2, 2);
        let mut map = mapped(&tree);
        map.exits = vec![map.exits[0], map.exits[2]];
        let ways = Ways::between(&map, &[0, 0]);
        let names =
            |cables: &HashSet<CableId>| cables.iter().map(|&id| map.topology.name_cable(id)).sorted().join(", ");
        assert_eq!(names(&ways.routed), "leaf1 port 3 <-> spine1 port 1, leaf2 port 3 <-> spine1 port 2");
        assert!(ways.possible.len() == 4 && !names(&ways.possible).contains("leaf3"));
        assert_eq!(ways.unrouted, None);

        let tables = tree.tables();
        map.routes = Routes::parse(&map.topology, &tables[..tables.len() / 2]).ok();
        assert_eq!(Ways::between(&map, &[0, 0]).unrouted, Some((0, 1)));
    }
}
