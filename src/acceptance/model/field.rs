//! The endpoints of one test.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::{Cluster, gpu_field};
use crate::acceptance::model::Part;
use crate::acceptance::model::topology::{PortPair, Switches};
use crate::acceptance::plan::workload::{Between, Scoring, Test};
use crate::acceptance::protocol::Address;
use crate::acceptance::record::evidence::{Memory, Role};
use crate::hosts::node::{NodeId, PortName};
use crate::stats::grouped;

/// A position in a test's list of endpoints.
pub type EndpointId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Flow {
    pub from: EndpointId,
    pub to: EndpointId,
}

impl Flow {
    pub fn end(self, role: Role) -> EndpointId {
        self.ends()[role as usize]
    }

    pub fn ends(self) -> [EndpointId; 2] {
        [self.from, self.to]
    }

    pub fn touches(self, endpoint: EndpointId) -> bool {
        self.ends().contains(&endpoint)
    }

    pub fn reversed(self) -> Self {
        Self { from: self.to, to: self.from }
    }
}

/// One side of a test's flows: a port, a node's rails together, or an IP address.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub node: NodeId,
    pub node_name: Arc<str>,
    /// What its own node calls it, such as `mlx5_0:1`.
    pub label: Arc<str>,
    /// Positions in the inventory, by rail.
    pub ports: Vec<usize>,
    pub port_names: Vec<PortName>,
    /// Positions in the inventory, one for each port. Empty for host memory.
    pub gpus: Vec<usize>,
    /// Where it has just one GPU.
    pub gpu_part: Option<Part>,
    /// It takes no part in the test, and is there for comparison.
    pub is_spare: bool,
    /// An IP address or a host name, where it has no ports.
    pub host: Option<String>,
    /// Only endpoints of one network are paired.
    pub network: usize,
    /// Where it is on just one.
    pub rail: Option<usize>,
    /// Equal for the endpoints of a node that cannot all run at full rate at one time.
    pub seat: usize,
}

impl Endpoint {
    pub(super) fn bare(cluster: &Cluster, node: NodeId, label: &str) -> Self {
        let node_name = cluster.nodes[node.index()].name.as_str().into();
        let (ports, port_names) = (Vec::new(), Vec::new());
        Self {
            node,
            node_name,
            label: label.into(),
            ports,
            port_names,
            gpus: Vec::new(),
            gpu_part: None,
            is_spare: false,
            host: None,
            network: 0,
            rail: None,
            seat: node.index(),
        }
    }

    pub(super) fn with_ports(self, cluster: &Cluster, ports: Vec<usize>) -> Self {
        let port_names = ports.iter().map(|&port| cluster.inventory.ports[port].name.clone()).collect();
        Self { ports, port_names, ..self }
    }

    pub fn part(&self) -> Part {
        match &self.port_names[..] {
            [port] => self.gpu_part.clone().unwrap_or_else(|| Part::port(port)),
            _ => Part::node(&self.node_name),
        }
    }
}

pub struct Field {
    pub endpoints: Vec<Endpoint>,
    pub both_ways: bool,
    /// Both ends of a flow do the same work, so an endpoint's two roles are one.
    pub is_symmetric: bool,
    pub switches: Arc<Switches>,
}

impl Field {
    /// `rails` holds the rail that each of the inventory's ports has turned out to be on.
    pub fn new(cluster: &Cluster, test: &Test, rails: &[usize]) -> Self {
        let on_gpus = test.traffic.memory == Memory::Gpu;
        let endpoints = match &test.between {
            Between::Ports { across_rails } if on_gpus => {
                gpu_field::at_ports(cluster, test, ports(cluster, rails, *across_rails, false))
            }
            Between::Nodes if on_gpus => gpu_field::at_nodes(cluster, rails),
            Between::Ports { across_rails } => ports(cluster, rails, *across_rails, test.is_one_way_rate()),
            Between::Nodes => nodes(cluster, rails),
            Between::Addresses { interface } => addresses(cluster, interface.as_deref()),
        };
        let is_symmetric = test.both_ways || test.scoring == Scoring::Delay;
        Self { endpoints, both_ways: test.both_ways, is_symmetric, switches: cluster.switches.clone() }
    }

    /// A flow that runs both ways is the same from either end, so it has one spelling.
    pub fn flow(&self, from: EndpointId, to: EndpointId) -> Flow {
        if self.both_ways && to < from { Flow { from: to, to: from } } else { Flow { from, to } }
    }

    /// The flow in which `endpoint` has `role`.
    pub fn flow_with(&self, endpoint: EndpointId, role: Role, partner: EndpointId) -> Flow {
        match role {
            Role::Source => self.flow(endpoint, partner),
            Role::Sink => self.flow(partner, endpoint),
        }
    }

    pub fn can_pair(&self, flow: Flow) -> bool {
        let [from, to] = flow.ends().map(|end| &self.endpoints[end]);
        from.network == to.network && from.node != to.node
    }

    /// The endpoints for which `takes_part` holds, by the number of their network.
    pub fn networks(&self, takes_part: impl Fn(EndpointId) -> bool) -> Vec<Vec<EndpointId>> {
        let mut networks = vec![Vec::new(); self.endpoints.iter().map(|end| end.network + 1).max().unwrap_or(0)];
        for id in (0..self.endpoints.len()).filter(|&id| takes_part(id)) {
            networks[self.endpoints[id].network].push(id);
        }
        networks
    }

    /// The ports that a flow's data runs between: one pair for each rail and direction.
    pub fn port_pairs(&self, flow: Flow) -> impl Iterator<Item = PortPair> {
        let [from, to] = flow.ends().map(|end| self.endpoints[end].ports.iter().copied());
        from.zip(to).flat_map(|(from, to)| [(from, to)].into_iter().chain(self.both_ways.then_some((to, from))))
    }

    /// The leaf switch of an endpoint that is one port, where that is known.
    pub fn leaf(&self, endpoint: EndpointId) -> Option<&str> {
        self.switches.leaf(*self.endpoints[endpoint].ports.iter().exactly_one().ok()?)
    }
}

fn ports(cluster: &Cluster, rails: &[usize], across_rails: bool, side_by_side: bool) -> Vec<Endpoint> {
    let endpoint = |(position, &rail): (usize, &usize)| {
        let port = &cluster.inventory.ports[position];
        let bare = Endpoint::bare(cluster, port.node, &port.name.local().to_string());
        let network = if across_rails { 0 } else { rail };
        let seats = if side_by_side { cluster.ports_at_once(port.node) } else { 1 };
        let seat = rail % seats * cluster.nodes.len() + port.node.index();
        Endpoint { network, seat, rail: Some(rail), ..bare.with_ports(cluster, vec![position]) }
    };
    rails.iter().enumerate().map(endpoint).collect()
}

/// Each node with all of its ports. Only nodes that have the same rails can be paired.
fn nodes(cluster: &Cluster, rails: &[usize]) -> Vec<Endpoint> {
    let mut networks = HashMap::new();
    let endpoint = |(node, mut ports): (NodeId, Vec<usize>)| {
        ports.sort_by_key(|&port| rails[port]);
        let next = networks.len();
        let network = *networks.entry(ports.iter().map(|&port| rails[port]).collect_vec()).or_insert(next);
        Endpoint { network, ..Endpoint::bare(cluster, node, "every rail together").with_ports(cluster, ports) }
    };
    grouped(cluster.inventory.ports.iter().map(|port| port.node).zip(0..)).into_iter().map(endpoint).collect()
}

fn addresses(cluster: &Cluster, named: Option<&str>) -> Vec<Endpoint> {
    let reached = cluster.nodes.iter().positions(|node| node.facts.is_some()).map(NodeId::at).collect_vec();
    let address = |node: NodeId, fits: &dyn Fn(&Address) -> bool| {
        let addresses = cluster.addresses.get(node.index())?.iter().filter(|address| fits(address));
        addresses.min_by_key(|address| (address.ip.is_ipv6(), &address.interface))
    };
    // All nodes have to use one network, so the fabric's serves only if each has an address on it.
    let has_fabric = reached.iter().all(|&node| address(node, &|found| is_fabric(cluster, node, found)).is_some());
    let endpoint = |&node: &NodeId| {
        let chosen = address(node, &|found| match named {
            Some(name) => found.interface == name,
            None if has_fabric => is_fabric(cluster, node, found),
            None => found.is_login,
        });
        let (label, host) = match chosen {
            Some(address) => (address.interface.as_str(), address.ip.to_string()),
            None if named.is_some() => return None,
            None => ("its host name", cluster.nodes[node.index()].facts.as_ref()?.host_name.clone()),
        };
        Some(Endpoint { host: Some(host), ..Endpoint::bare(cluster, node, label) })
    };
    reached.iter().filter_map(endpoint).collect()
}

/// RoCE names its interface in the GID table. IP over InfiniBand's are named `ib` by the kernel and by udev.
fn is_fabric(cluster: &Cluster, node: NodeId, address: &Address) -> bool {
    let mut gids = cluster.inventory.ports_of(node).flat_map(|port| &port.facts(&cluster.nodes).1.gids);
    address.interface.starts_with("ib") || gids.any(|gid| gid.netdev.as_ref() == Some(&address.interface))
}
