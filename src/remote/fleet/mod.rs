//! The controller's view of its agents: send an addressed frame, and poll until a deadline.

mod direct;
mod live;
mod peers;
mod slurm;
mod start;

use std::thread::JoinHandle;
use std::time::Duration;

pub use start::{Login, Started, start, start_beside, start_local, uses_slurm};

use crate::hosts::node::NodeId;

/// Something that came from an agent.
#[derive(Debug, PartialEq)]
pub enum Arrival {
    Frame(NodeId, Vec<u8>),
    /// The agent is gone, for the reason given. Nothing more arrives from it.
    Lost(NodeId, String),
}

/// A set of running agents. Dropping it ends them all.
pub trait Fleet {
    /// Queues a frame and never blocks. A frame for a lost agent is dropped.
    fn send(&mut self, node: NodeId, frame: &[u8]);

    /// Returns as soon as anything arrives, or with nothing once `wait` has passed or a signal came.
    fn poll(&mut self, wait: Duration) -> Vec<Arrival>;

    /// Ends one agent. Nothing more arrives from it.
    fn dismiss(&mut self, node: NodeId);

    /// Whether this agent was lost with the whole fleet, which says nothing against its node.
    fn lost_blamelessly(&self, _node: NodeId) -> bool {
        false
    }

    /// Has the agents wait for as long as `stop` takes, which stops this process until the user lets it go on.
    fn suspend(&mut self, stop: fn()) {
        stop();
    }

    /// As dropping it, but other work may go on while the agents end.
    fn leave(self: Box<Self>) -> Departure {
        Departure(None)
    }
}

/// Agents that are ending. Dropping it waits until they have.
pub struct Departure(Option<JoinHandle<()>>);

impl Drop for Departure {
    fn drop(&mut self) {
        self.0.take().map(JoinHandle::join);
    }
}
