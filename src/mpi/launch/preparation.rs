//! Brings every agent to the point where its ranks can start, or gathers why some cannot.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tracing::{debug, info};

use super::{Console, JobFailure, Launch, Route, ending_signal};
use crate::hosts::node::NodeId;
use crate::mpi::protocol::{JobNews, Order, PIECE};
use crate::os::interrupt::CHECK_EVERY;
use crate::remote::fleet::{Arrival, Fleet};
use crate::remote::frame;
use crate::units::Span;

/// A hung file system shows as an agent that lives and gets no further.
const STALL: Duration = Duration::from_secs(120);

/// Returns a port that is free on rank 0's node.
pub fn prepare(launch: &Launch, fleet: &mut dyn Fleet, console: &mut dyn Console) -> Result<u16, JobFailure> {
    let nodes = &launch.job.placement.nodes;
    let name = format!("shakedown-{:016x}", fastrand::u64(..));
    let mut orders: BTreeMap<_, _> =
        (0..nodes.len()).map(NodeId::at).map(|node| (node, orders_for(launch, &name, node))).collect();
    for (&node, orders) in &mut orders {
        info!(node = nodes[node.index()], waiting = true, "preparing the job");
        send_next(launch, fleet, node, orders);
    }

    let (mut master_port, mut refusals, mut last_progress) = (0, Vec::new(), Instant::now());
    while !orders.is_empty() && last_progress.elapsed() < STALL {
        if let Some(signal) = ending_signal(console) {
            return Err(JobFailure::Interrupted { signal });
        }
        for arrival in fleet.poll(CHECK_EVERY) {
            last_progress = Instant::now();
            match read(arrival) {
                (node, Ok(JobNews::Stored)) => {
                    orders.get_mut(&node).into_iter().for_each(|rest| send_next(launch, fleet, node, rest))
                }
                (node, Ok(JobNews::Ready { free_port })) => {
                    orders.remove(&node);
                    info!(node = nodes[node.index()], "ready for the job");
                    master_port = master_port.max(free_port);
                }
                (node, Ok(JobNews::Refused(reason))) => {
                    orders.remove(&node);
                    info!(node = nodes[node.index()], "refused the job");
                    refusals.push((nodes[node.index()].clone(), reason));
                }
                (node, Err(reason)) => {
                    let blameless = fleet.lost_blamelessly(node);
                    return Err(JobFailure::Lost { node: nodes[node.index()].clone(), reason, blameless });
                }
                (_, Ok(_)) => {}
            }
        }
    }
    let stalled = format!("no progress for {}; check for a hung file system", Span(STALL));
    refusals.extend(orders.keys().map(|node| (nodes[node.index()].clone(), stalled.clone())));
    if refusals.is_empty() { Ok(master_port) } else { Err(JobFailure::Refused(refusals)) }
}

/// A report, or why none will come again.
pub fn read(arrival: Arrival) -> (NodeId, Result<JobNews, String>) {
    match arrival {
        Arrival::Frame(node, bytes) => (node, frame::decode(&bytes).map_err(|error| error.to_string())),
        Arrival::Lost(node, reason) => (node, Err(reason)),
    }
}

/// Each is sent when the one before is answered, so that a large program is never queued whole for every node.
fn orders_for<'a>(launch: &'a Launch, name: &str, here: NodeId) -> impl Iterator<Item = Order> + use<'a> {
    let stores = launch.copies.iter().enumerate().flat_map(|(program, file)| {
        file.bytes.chunks(PIECE).map(move |bytes| Order::Store {
            program,
            name: file.name.clone(),
            bytes: bytes.into(),
        })
    });
    let is_login = launch.reach.route_to(&launch.job.placement.nodes[here.index()]) == Route::Ssh;
    stores.chain([Order::Prepare { name: name.to_owned(), job: launch.job.clone(), here, is_login }])
}

fn send_next(launch: &Launch, fleet: &mut dyn Fleet, node: NodeId, orders: &mut impl Iterator<Item = Order>) {
    if let Some(order) = orders.next() {
        debug!(node = launch.job.placement.nodes[node.index()], "request: {}", order.as_ref());
        fleet.send(node, &frame::encode(&order));
    }
}
