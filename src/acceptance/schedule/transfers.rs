//! What the agents are told for one flow.

use crate::acceptance::model::addressing;
use crate::acceptance::model::inventory::FabricPort;
use crate::acceptance::model::{Cluster, Field, Flow, gpu_terminal};
use crate::acceptance::plan::workload::LANES_BY_LINK;
use crate::acceptance::protocol::{RdmaPath, Route, Traffic};
use crate::acceptance::record::evidence::{Fault, FaultKind};
use crate::hosts::node::NodeId;
use crate::units::Gbps;

/// One queue pair gives only 89 to 97% of a 400 Gb/s link.
const FOUR_LANES_ABOVE: Gbps = Gbps(250.0);

/// One direction between two ports. Arrays are indexed by `Role`.
pub struct Transfer {
    pub nodes: [NodeId; 2],
    pub routes: [Route; 2],
    pub traffic: Traffic,
}

/// Each with the ports, or between addresses the nodes, that the record files it under. One that cannot even be
/// addressed is a fault from the start.
pub fn transfers(
    cluster: &Cluster,
    field: &Field,
    flow: Flow,
    traffic: Traffic,
) -> Vec<([usize; 2], Result<Transfer, Fault>)> {
    if let Some(host) = &field.endpoints[flow.to].host {
        let nodes = flow.ends().map(|end| field.endpoints[end].node);
        let routes = [(); 2].map(|()| Route::Tcp(host.clone()));
        return vec![(nodes.map(NodeId::index), Ok(Transfer { nodes, routes, traffic }))];
    }
    let between =
        |ports: [usize; 2]| (ports, over_rdma(cluster, ports.map(|port| &cluster.inventory.ports[port]), traffic));
    field
        .port_pairs(flow)
        .zip(field.gpu_pairs(flow))
        .map(|(pair, gpus)| on_gpus(cluster, gpus, between(pair.into())))
        .collect()
}

type Filed = ([usize; 2], Result<Transfer, Fault>);

/// Moves the buffer of each end that has a GPU into that GPU's memory.
fn on_gpus(cluster: &Cluster, gpus: [Option<usize>; 2], (mut terminals, mut transfer): Filed) -> Filed {
    for (end, gpu) in gpus.into_iter().enumerate().filter_map(|(end, gpu)| Some((end, &cluster.inventory.gpus[gpu?]))) {
        terminals[end] = gpu_terminal(terminals[end], cluster.inventory.ports.len(), gpu.index);
        if let Ok(Route::Rdma(path)) = transfer.as_mut().map(|transfer| &mut transfer.routes[end]) {
            path.gpu = Some(gpu.facts(&cluster.nodes).name());
        }
    }
    (terminals, transfer)
}

fn over_rdma(cluster: &Cluster, ports: [&FabricPort; 2], mut traffic: Traffic) -> Result<Transfer, Fault> {
    let (rdma, [from, to]) = (&cluster.plan.rdma, ports.map(|port| port.facts(&cluster.nodes).1));
    let route = addressing::route(from, to, rdma)
        .map_err(|error| Fault::new(FaultKind::Unreachable, format!("{error}; {}", error.advice())))?;
    let path = |own: usize| {
        let (here, there) = (route.ends[own], route.ends[1 - own]);
        Route::Rdma(RdmaPath {
            port: ports[own].name.local(),
            gpu: None,
            peer_lid: there.lid,
            global: route.global.then_some((here.gid_index, there.gid)),
            pkey_index: here.pkey_index,
            mtu: route.mtu,
            service_level: rdma.service_level.unwrap_or(0),
            traffic_class: rdma.traffic_class.unwrap_or(0),
        })
    };
    if traffic.lanes == LANES_BY_LINK {
        let is_fast = |port: &FabricPort| port.ceiling.is_some_and(|ceiling| ceiling.rate() > FOUR_LANES_ABOVE);
        traffic.lanes = if ports.into_iter().all(is_fast) { 4 } else { 2 };
    }
    Ok(Transfer { nodes: ports.map(|port| port.node), routes: [path(0), path(1)], traffic })
}
