//! Leaves alone the nodes whose ports already carry someone's traffic.

use std::time::Duration;

use super::session::Session;
use crate::acceptance::model::facts::{NodeFacts, PortFacts};
use crate::acceptance::record::Absence;
use crate::hosts::node::NodeId;
use crate::units::{Bytes, Gbps, Rate};

/// Long enough to span a job's pauses between exchanges.
const WATCHED_FOR: Duration = Duration::from_secs(2);
/// The data counters count words of four bytes.
const WORD: u64 = 4;

/// Probes twice, and releases the nodes that moved more than `limit` in between. Gives those of which it cannot tell.
pub fn release_busy(session: &mut Session, limit: &Rate) -> Vec<NodeId> {
    let (before, since) = (session.probe(), session.now());
    session.idle(WATCHED_FOR);
    let (took, after) = (session.now() - since, session.probe());
    let mut unknown = Vec::new();
    for ((before, after), node) in before.iter().zip(&after).zip((0..).map(NodeId)) {
        let Some((before, after)) = before.as_ref().zip(after.as_ref()) else { continue };
        match busiest(before, after).map(|moved| Gbps::from_transfer(moved, took)) {
            Some(rate) if rate > Some(limit.gbps()) => {
                session.release(
                    node,
                    Absence::Skipped { reason: format!("busy with more than {limit} of other traffic") },
                );
            }
            None if after.ports().any(|(_, port)| port.is_active()) => unknown.push(node),
            _ => {}
        }
    }
    unknown
}

/// The most that any port moved in one direction. `None` when no port counts.
fn busiest(before: &NodeFacts, after: &NodeFacts) -> Option<Bytes> {
    let ports = before.ports().zip(after.ports()).map(|((_, was), (_, is))| (moved(was), moved(is)));
    let rises = ports.flat_map(|(was, is)| was.into_iter().zip(is)).filter_map(|(was, is)| is?.checked_sub(was?));
    rises.max().map(Bytes)
}

fn moved(port: &PortFacts) -> [Option<u64>; 2] {
    [("port_xmit_data", "sent_bytes"), ("port_rcv_data", "rcvd_bytes")].map(|(in_words, in_bytes)| {
        // On old cards they stop at 32 bits.
        let words = port.counters.get(in_words).filter(|&&words| words != u64::from(u32::MAX));
        words.map(|words| words.saturating_mul(WORD)).or(port.hw_counters.get(in_bytes).copied())
    })
}
