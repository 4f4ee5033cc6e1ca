//! The cables between switches that a run's ports depend on.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};

use itertools::Itertools;
use rayon::prelude::*;

use super::graph::{CableId, DeviceId, Hop, Kind, Topology};
use super::map::Map;
use crate::stats::grouped;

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
        let is_routed = topology.cables().map(|_| AtomicBool::new(false)).collect_vec();
        let mut is_shortest = vec![false; topology.cables.len()];
        // Leaves that are cabled to the same switches have the same shortest ways, and each lies on the other's.
        let neighbours = |&&leaf: &&DeviceId| {
            topology.exits_to(leaf, Kind::Switch).map(|hop| topology.far(hop).device).sorted().dedup().collect_vec()
        };
        for &leaf in leaves.iter().unique_by(neighbours) {
            mark_shortest(topology, leaf, &leaves, &mut is_shortest);
        }
        let subnets = topology.subnets();
        let networks = grouped(ports.iter().map(|&(port, leaf)| ((rails[port], subnets.label(leaf.0)), (port, leaf))));
        let unrouted = networks.par_iter().filter_map(|(_, ports)| mark_routed(map, ports, &is_routed)).min();
        let is_routed = is_routed.into_iter().map(AtomicBool::into_inner).collect_vec();
        let trunks = map.trunks().into_iter();
        Self {
            routed: trunks.clone().filter(|cable| is_routed[cable.0]).collect(),
            possible: trunks.filter(|cable| is_routed[cable.0] || is_shortest[cable.0]).collect(),
            unrouted,
        }
    }
}

/// Marks the cables that the tables use between ports, each given with its leaf. Gives two that they do not join.
fn mark_routed(map: &Map, ports: &[(usize, DeviceId)], marks: &[AtomicBool]) -> Option<(usize, usize)> {
    let (topology, routes) = (&map.topology, map.routes.as_ref()?);
    // A store to a mark that is set would take its cache line from the other threads.
    let mark = |hop: &Hop| {
        let mark = &marks[hop.cable().0];
        if !mark.load(Ordering::Relaxed) {
            mark.store(true, Ordering::Relaxed);
        }
    };
    let goal = |&(to, last): &(usize, DeviceId)| map.exits[to].map(|exit| (to, last, exit, topology.near(exit).lid));
    let goals = ports.iter().filter_map(goal).collect_vec();
    // Routes go by destination, so one port stands for all on its leaf, and ways that meet at the next switch go on as one.
    let (mut arrives_from, mut unrouted) = (vec![Vec::new(); topology.devices.len()], None);
    for &(from, first) in ports.iter().unique_by(|(_, leaf)| leaf) {
        let (leaf, table) = (&topology[first], routes.table(first));
        for (position, &(to, _, exit, lid)) in goals.iter().enumerate().filter(|(_, (_, last, ..))| *last != first) {
            let arrives = table.port(lid).and_then(|port| leaf.exit(port)).inspect(mark).is_some_and(|hop| {
                let known = &mut arrives_from[topology.far(hop).device.0];
                known.resize(goals.len(), None);
                let walk = || routes.walk(topology, hop, exit).inspect(mark).last() == Some(exit.reversed());
                *known[position].get_or_insert_with(walk)
            });
            if !arrives {
                unrouted.get_or_insert((from, to));
            }
        }
    }
    unrouted
}

/// Marks the cables on every shortest way from one switch to the goals.
fn mark_shortest(topology: &Topology, from: DeviceId, goals: &[DeviceId], marks: &mut [bool]) {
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
