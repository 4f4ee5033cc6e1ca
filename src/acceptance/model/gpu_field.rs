//! The endpoints of a test that keeps its buffers in GPU memory.

use std::collections::HashMap;

use itertools::Itertools;

use super::inventory::Seat;
use super::{Cluster, Endpoint, Field, Flow};
use crate::acceptance::model::Part;
use crate::acceptance::plan::workload::Test;

impl Field {
    /// Whose memory each of `port_pairs` runs between. `None` is the host's.
    pub fn gpu_pairs(&self, flow: Flow) -> impl Iterator<Item = [Option<usize>; 2]> {
        let pairs = (0..).map(move |at| flow.ends().map(|end| self.endpoints[end].gpus.get(at).copied()));
        pairs.flat_map(|[from, to]| [[from, to]].into_iter().chain(self.both_ways.then_some([to, from])))
    }
}

/// What a round files a transfer's end under, in a segment that lists so many `ports`. The list goes round once more
/// for each of a node's GPUs.
pub fn gpu_terminal(port: usize, ports: usize, gpu: usize) -> usize {
    port + ports * (1 + gpu)
}

fn usable(cluster: &Cluster) -> impl Iterator<Item = (usize, &Seat)> + Clone {
    let seats = cluster.inventory.gpus.iter().enumerate().filter_map(|(at, gpu)| Some((at, gpu.seat.as_ref()?)));
    seats.filter(|(_, seat)| seat.is_usable)
}

fn holding(cluster: &Cluster, gpu: usize, at_port: &Endpoint) -> Endpoint {
    let address = &cluster.inventory.gpus[gpu].facts(&cluster.nodes).address;
    Endpoint {
        label: format!("GPU {address} through {}", at_port.label).into(),
        gpus: vec![gpu],
        gpu_part: Some(Part::gpu(&at_port.node_name, address)),
        ..at_port.clone()
    }
}

/// Each GPU at its nearest port. Then come the spares: each port's host memory, and each GPU through another card.
///
/// `ports` holds an endpoint for each of the inventory's. The GPUs that share a port are in networks apart, so that each
/// has partners on other nodes. Where all networks run at once, the first GPU has the port to itself.
pub(super) fn at_ports(cluster: &Cluster, test: &Test, ports: Vec<Endpoint>) -> Vec<Endpoint> {
    let seats = usable(cluster).filter(|(_, seat)| seat.turn == 0 || !test.loads_every_network());
    let seated = seats.clone().map(|(gpu, seat)| Endpoint {
        network: ports[seat.port].network + seat.turn * cluster.inventory.rails.len(),
        ..holding(cluster, gpu, &ports[seat.port])
    });
    let elsewhere =
        seats.filter_map(|(gpu, _)| Some(holding(cluster, gpu, &ports[cluster.inventory.gpus[gpu].other_port?])));
    let spares = ports.iter().cloned().chain(elsewhere).map(|endpoint| Endpoint { is_spare: true, ..endpoint });
    seated.chain(spares).collect()
}

/// Each node on which every GPU is usable, with all of them. Only nodes that have as many on each rail can be paired.
pub(super) fn at_nodes(cluster: &Cluster, rails: &[usize]) -> Vec<Endpoint> {
    let (gpus, mut networks) = (&cluster.inventory.gpus, HashMap::new());
    let by_node = crate::stats::grouped(usable(cluster).map(|(gpu, seat)| (gpus[gpu].node, (gpu, seat.port))));
    let whole = by_node.into_iter().filter(|(node, seats)| {
        cluster.nodes[node.index()].facts.as_ref().is_some_and(|facts| facts.gpus.len() == seats.len())
    });
    let endpoint = |(node, seats): (_, Vec<(usize, usize)>)| {
        let (gpus, ports): (Vec<_>, Vec<_>) = seats.into_iter().sorted_by_key(|&(_, port)| rails[port]).unzip();
        let next = networks.len();
        let network = *networks.entry(ports.iter().map(|&port| rails[port]).collect_vec()).or_insert(next);
        let endpoint = Endpoint::bare(cluster, node, "every GPU together").with_ports(cluster, ports);
        let gpu_part = match gpus[..] {
            [gpu] => holding(cluster, gpu, &endpoint).gpu_part,
            _ => None,
        };
        Endpoint { network, gpus, gpu_part, ..endpoint }
    };
    whole.map(endpoint).collect()
}
