//! Chooses the next round from the evidence so far. It does no I/O, and reads no clock.

mod audit;
mod campaign;
pub mod in_band;
mod packing;
mod reruns;
mod routed;
mod transfers;

pub use campaign::{Campaign, Order, Step};
pub use transfers::{Transfer, transfers};

use crate::acceptance::model::{EndpointId, Field, Flow};

/// A node is in one flow of a round, so that its ports never compete for a slot or for memory.
fn rounds(field: &Field, flows: Vec<Flow>, concurrency: usize) -> Vec<Vec<Flow>> {
    let node_of = |endpoint: EndpointId| field.endpoints[endpoint].node.index();
    let mut rounds = match field.routed_map() {
        _ if concurrency == 1 => flows.into_iter().map(|flow| vec![flow]).collect(),
        Some(map) => routed::pack(map, flows, node_of, |flow| field.port_pairs(flow), concurrency),
        None => packing::pack(flows, node_of, concurrency),
    };
    // A large fleet is then walked in order, which spares it cache misses.
    rounds.iter_mut().for_each(|round| round.sort_unstable());
    rounds
}
