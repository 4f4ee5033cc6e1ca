//! Where a run's ports are on the fabric.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use smallvec::SmallVec;

use super::graph::{CableId, Hop, Topology};
use super::routes::Routes;
use crate::acceptance::model::facts::Guid;
use crate::hosts::node::PortName;

/// A sender and a receiver, each by its position among the run's ports.
pub type PortPair = (usize, usize);

/// What a run knows of the switches. Empty when it did not see them.
#[derive(Clone, Default)]
pub struct Switches {
    pub map: Option<Map>,
    /// The leaf switch of each of the run's ports, from the map or from `topology.conf`.
    pub leaves: Vec<Option<String>>,
    /// The cables between switches on which a fault fails the run.
    pub judged: HashSet<CableId>,
    pub routing: Routing,
    /// The data counters have been compared with the tables.
    pub are_counted: bool,
}

/// Whether traffic goes where the forwarding tables say.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Routing {
    /// Nothing has shown it, either way.
    #[default]
    Unconfirmed,
    /// The data counters agree with the tables.
    Static,
    /// They disagree, so the routing is adaptive or the tables are stale.
    Adaptive,
}

impl Switches {
    /// The map, where its tables may say which way a flow goes.
    pub fn routed_map(&self) -> Option<&Map> {
        self.map.as_ref().filter(|map| map.routes.is_some() && self.routing != Routing::Adaptive)
    }

    /// The name under which the port's leaf switch is blamed.
    pub fn leaf_name(&self, port: usize) -> Option<String> {
        let mapped =
            self.map.as_ref().and_then(|map| Some(map.topology.switch_name(map.topology.far(map.exits[port]?).device)));
        self.leaf(port).map(|leaf| mapped.unwrap_or_else(|| leaf.to_owned()))
    }

    /// As `leaf_name`, with both switches of a bond that goes to two.
    pub fn leaf_names(&self, port: usize) -> Vec<String> {
        let Some((topology, exit)) = self.map.as_ref().and_then(|map| Some((&map.topology, map.exits[port]?))) else {
            return self.leaf_name(port).into_iter().collect();
        };
        let exits =
            topology[topology.near(exit).device].exits().filter(|&hop| topology.port_at(hop) == topology.port_at(exit));
        exits.map(|hop| topology.switch_name(topology.far(hop).device)).unique().collect()
    }

    pub fn leaf(&self, port: usize) -> Option<&str> {
        self.leaves.get(port)?.as_deref()
    }
}

#[derive(Clone)]
pub struct Map {
    pub topology: Topology,
    pub routes: Option<Routes>,
    /// The hop that leaves each of the run's ports. `None` for a port that the fabric does not show.
    pub exits: Vec<Option<Hop>>,
}

impl Topology {
    /// Finds each port by its GUID, and names the adapters that still have their factory description.
    pub fn locate<'p>(&mut self, ports: impl Iterator<Item = (&'p PortName, Option<Guid>)>) -> Vec<Option<Hop>> {
        let by_guid: HashMap<_, _> = self.host_exits().map(|hop| (self.near(hop).guid, hop)).collect();
        let locate = |(name, guid): (&PortName, Option<Guid>)| {
            let hop = *by_guid.get(&guid?)?;
            let adapter = self.near(hop).device;
            let adapter = &mut self.devices[adapter.0];
            if adapter.host().is_none() {
                (adapter.description, adapter.has_namesake) = (format!("{} {}", name.node, name.device), false);
            }
            self.located.insert(hop, name.clone());
            Some(hop)
        };
        ports.map(locate).collect()
    }
}

impl Map {
    /// Fills `path` with the hops that the tables give this pair, and returns whether they lead all the way.
    pub fn trace(&self, (from, to): PortPair, path: &mut Vec<Hop>) -> bool {
        path.clear();
        let (Some(routes), Some(from), Some(to)) = (&self.routes, self.exits[from], self.exits[to]) else {
            return false;
        };
        routes.trace(&self.topology, from, to, path)
    }

    /// The pair's path without its first and last hop. `None` unless the tables lead all the way.
    pub fn between_switches(&self, (from, to): PortPair) -> Option<SmallVec<[Hop; 8]>> {
        let (from, to) = (self.exits[from]?, self.exits[to]?);
        let mut hops: SmallVec<_> = self.routes.as_ref()?.walk(&self.topology, from, to).skip(1).collect();
        (hops.pop().unwrap_or(from) == to.reversed()).then_some(hops)
    }

    /// Whether the tables send the pair over a hop between switches, even if they then lead nowhere.
    pub fn sends_over(&self, (from, to): PortPair, hop: Hop) -> bool {
        let (Some(routes), Some(from), Some(to)) = (&self.routes, self.exits[from], self.exits[to]) else {
            return false;
        };
        // One entry rules out most pairs.
        let way_out = self.topology.near(hop);
        routes.table(way_out.device).port(self.topology.near(to).lid) == Some(way_out.port)
            && routes.walk(&self.topology, from, to).contains(&hop)
    }

    /// The hops between switches that the tables send these pairs over.
    pub fn trunk_hops(&self, pairs: &[PortPair]) -> HashSet<Hop> {
        let (mut is_crossed, mut crossed, mut path) =
            (vec![false; self.topology.hop_count()], HashSet::new(), Vec::new());
        for &pair in pairs {
            if self.trace(pair, &mut path) {
                crossed.extend(path.iter().filter(|hop| !std::mem::replace(&mut is_crossed[hop.index()], true)));
            }
        }
        crossed.retain(|hop: &Hop| self.topology.is_trunk(hop.cable()));
        crossed
    }

    pub fn trunks(&self) -> Vec<CableId> {
        self.topology.cables().map(|(id, _)| id).filter(|&id| self.topology.is_trunk(id)).collect_vec()
    }
}

#[cfg(test)]
pub mod tests {
    use super::super::fat_tree::FatTree;
    use super::super::tests::parsed;
    use super::*;

    /// A run on all the tree's hosts.
    pub fn mapped(tree: &FatTree) -> Map {
        let topology = parsed(tree);
        let routes = Routes::parse(&topology, &tree.tables()).ok();
        Map { exits: topology.host_exits().map(Some).collect(), routes, topology }
    }

    pub fn all_pairs(map: &Map) -> Vec<PortPair> {
        (0..map.exits.len()).permutations(2).map(|pair| (pair[0], pair[1])).collect()
    }

    #[test]
    fn ports_are_joined_by_guid_whatever_the_descriptions_say() {
        let mut tree = FatTree::two_tier(1, 0, 1);
        tree.add_adapter("MT4123 ConnectX6 Mellanox Technologies", "leaf1");
        let mut topology = parsed(&tree);
        let port = PortName { node: "node001".into(), device: "mlx5_3".into(), port: 1 };
        let guid = Guid(tree.guid("MT4123 ConnectX6 Mellanox Technologies"));
        let exits = topology.locate([(&port, Some(guid)), (&port, Some(Guid(7))), (&port, None)].into_iter());
        assert_eq!(topology.name_cable(exits[0].unwrap().cable()), "node001 mlx5_3 port 1 <-> leaf1 port 2");
        assert_eq!(exits[1..], [None, None]);
    }
}
