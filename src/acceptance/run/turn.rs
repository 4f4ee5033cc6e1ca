//! Waits until no other run measures on the plan's nodes.

use std::ops::Range;
use std::time::Duration;

use super::Setup;
use super::session::Session;
use crate::acceptance::plan::workload::LONGEST_WAIT;
use crate::acceptance::protocol::RunId;
use crate::acceptance::record::{Absence, Observation};
use crate::acceptance::run::event::{Event, Listener};
use crate::hosts::hostset;
use crate::os::interrupt;

/// Random, so that two runs which each got some of the nodes do not try again together.
const PAUSE_MS: Range<u64> = 50..500;

/// Claims all nodes or none, since two runs could otherwise wait for each other. Once the wait is used up, the nodes
/// that are still taken are left out.
pub fn wait(setup: &Setup, session: &mut Session, listener: Listener<'_>) -> Option<Observation> {
    let limit = setup.criteria.plan.limits.wait_for_other_runs.unwrap_or(LONGEST_WAIT);
    let (run, since) = (RunId(fastrand::u64(..)), session.now());
    let mut waited_for = None;
    while !interrupt::requested() {
        let taken = session.claim(run);
        if taken.is_empty() {
            break;
        }
        if session.now() - since >= limit.0 {
            taken.into_iter().for_each(|node| session.release(node, Absence::Taken));
            return None;
        }
        let nodes = hostset::fold(taken.iter().map(|node| &setup.names[node.index()]));
        listener(Event::Doing(&format!("waiting for another run on {nodes}")));
        session.give_up_claims();
        session.idle(Duration::from_millis(fastrand::u64(PAUSE_MS)));
        waited_for = Some(taken);
    }
    waited_for.map(|nodes| Observation::Waited { nodes, took: session.now() - since })
}
