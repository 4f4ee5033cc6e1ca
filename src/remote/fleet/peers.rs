//! What the controller knows of each agent, however its bytes travel.

use std::collections::HashSet;
use std::time::Duration;

use tracing::info;

use super::Arrival;
use crate::hosts::node::NodeId;
use crate::remote::deploy::LastWords;
use crate::remote::frame::{Decoder, Frame, HEARTBEAT_EVERY};

#[derive(Default)]
struct Peer {
    decoder: Decoder,
    stderr: LastWords,
    silence: Duration,
}

pub struct Peers {
    names: Vec<String>,
    /// `None` for an agent that has not started, or is gone.
    live: Vec<Option<Peer>>,
    pub arrivals: Vec<Arrival>,
    /// Agents that were given up on, and may still be running.
    pub abandoned: Vec<NodeId>,
    pub blameless: HashSet<NodeId>,
}

impl Peers {
    pub fn new(names: &[String]) -> Self {
        Self {
            names: names.to_vec(),
            live: names.iter().map(|_| None).collect(),
            arrivals: Vec::new(),
            abandoned: Vec::new(),
            blameless: HashSet::new(),
        }
    }

    pub fn add(&mut self, node: NodeId) {
        info!(node = self.names[node.index()], "the agent has started");
        self.live[node.index()] = Some(Peer::default());
    }

    pub fn is_live(&self, node: NodeId) -> bool {
        matches!(self.live.get(node.index()), Some(Some(_)))
    }

    pub fn live_count(&self) -> usize {
        self.live.iter().flatten().count()
    }

    pub fn stdout(&mut self, node: NodeId, bytes: &[u8]) {
        let Some(peer) = self.live[node.index()].as_mut().filter(|_| !bytes.is_empty()) else { return };
        peer.silence = Duration::ZERO;
        peer.decoder.push(bytes);
        loop {
            match peer.decoder.next_frame() {
                Ok(Some(Frame::Data(payload))) => self.arrivals.push(Arrival::Frame(node, payload)),
                Ok(Some(Frame::Heartbeat(_))) => {}
                Ok(None) => return,
                Err(error) => return self.lose(node, &format!("the agent sent {error}")),
            }
        }
    }

    pub fn stderr(&mut self, node: NodeId, bytes: &[u8]) {
        if let Some(peer) = &mut self.live[node.index()] {
            peer.stderr.push(bytes);
        }
    }

    pub fn lose(&mut self, node: NodeId, reason: &str) {
        if let Some(peer) = self.live[node.index()].take() {
            let reason = peer.stderr.after(reason);
            info!(node = self.names[node.index()], "lost: {reason}");
            self.arrivals.push(Arrival::Lost(node, reason));
            self.abandoned.push(node);
        }
    }

    /// For a fault on the controller's side.
    pub fn lose_all(&mut self, reason: &str) {
        for node in (0..self.live.len()).map(NodeId::at) {
            self.blameless.extend(self.is_live(node).then_some(node));
            self.lose(node, reason);
        }
    }

    pub fn forget(&mut self, node: NodeId) {
        self.arrivals.retain(|(Arrival::Frame(from, _) | Arrival::Lost(from, _))| *from != node);
        if self.live.get_mut(node.index()).and_then(Option::take).is_some() {
            self.abandoned.push(node);
        }
    }

    /// Counts one more heartbeat's time of listening. Silence is counted so, and not read off a clock, because
    /// time in which the controller did not listen says nothing about an agent.
    pub fn count_silence(&mut self, limit: Duration) {
        for index in 0..self.live.len() {
            let Some(peer) = &mut self.live[index] else { continue };
            peer.silence += HEARTBEAT_EVERY;
            if peer.silence > limit {
                self.lose(NodeId::at(index), &format!("the agent was silent for {limit:?}"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::remote::frame;

    fn two_peers() -> Peers {
        let mut peers = Peers::new(&["a".into(), "b".into()]);
        peers.add(NodeId(0));
        peers.add(NodeId(1));
        peers
    }

    #[test]
    fn frames_before_garbage_are_kept_and_nothing_follows_the_loss() {
        let mut peers = two_peers();
        peers.stderr(NodeId(0), b"oops\n");
        peers.stdout(NodeId(0), &[frame::data(b"a"), b"junk".to_vec(), frame::data(b"b")].concat());
        peers.stdout(NodeId(0), &frame::data(b"c"));
        let lost = Arrival::Lost(NodeId(0), "the agent sent bytes that are not a frame: oops".into());
        assert_eq!(peers.arrivals, [Arrival::Frame(NodeId(0), b"a".to_vec()), lost]);
    }

    #[test]
    fn only_the_silent_agent_is_lost() {
        let mut peers = two_peers();
        for _ in 0..10 {
            peers.stdout(NodeId(0), &frame::heartbeat(Duration::ZERO));
            peers.stderr(NodeId(1), b"\n");
            peers.count_silence(Duration::from_secs(5));
        }
        assert_eq!(peers.arrivals, [Arrival::Lost(NodeId(1), "the agent was silent for 5s".into())]);
    }
}
