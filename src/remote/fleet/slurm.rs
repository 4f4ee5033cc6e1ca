//! Agents that share the one stream of a Slurm step, each behind a relay.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::live::Links;
use super::peers::Peers;
use super::srun::{Srun, TaskLine};
use crate::hosts::node::NodeId;
use crate::remote::frame::{self, HEARTBEAT_EVERY, MAX_FRAME};
use crate::remote::shared::{Down, Up};

pub struct Shared {
    srun: Srun,
    node_of: HashMap<u32, NodeId>,
    task_of: HashMap<NodeId, u32>,
    /// The latest payload and its tasks, held back since every node receives all that is sent.
    pending: Option<(Vec<u8>, Vec<u32>)>,
    famine: Option<Famine>,
    ended: bool,
}

/// An unbroken run of reports from relays that nothing reaches them.
struct Famine {
    began: Instant,
    latest: Instant,
    reporters: HashSet<NodeId>,
}

impl Famine {
    /// One slow node's reports are not enough while the rest are fed, so a third of the relays must agree.
    fn has_lasted(&self, relays: usize) -> bool {
        self.latest - self.began > 6 * HEARTBEAT_EVERY && 3 * self.reporters.len() >= relays
    }
}

impl Shared {
    pub fn new(srun: Srun, node_of: HashMap<u32, NodeId>) -> Self {
        let task_of = node_of.iter().map(|(&task, &node)| (node, task)).collect();
        Self { srun, node_of, task_of, pending: None, famine: None, ended: false }
    }

    pub fn dismiss_task(&mut self, task: u32) {
        self.release_pending();
        self.srun.stream.send(&frame::data(&frame::encode(&Down::Dismiss { task })));
        self.srun.stream.flush();
    }

    fn release_pending(&mut self) {
        if let Some((payload, tasks)) = self.pending.take() {
            self.srun.stream.send(&frame::data(&frame::encode(&Down::Frame { tasks, payload })));
        }
    }

    /// srun stops sending to every task once one has died or frozen. The relays that still complain are not that one.
    fn give_up(&mut self, peers: &mut Peers) {
        let Some(famine) = self.famine.take() else { return };
        for &node in self.task_of.keys().filter(|node| !famine.reporters.contains(node)) {
            peers.lose(node, "the node went silent");
        }
        peers.lose_all("Slurm stopped passing on input, as it does once a node of the step is dead");
    }

    fn note_starved(&mut self, node: NodeId) {
        let now = Instant::now();
        self.famine.take_if(|famine| now - famine.latest > 3 * HEARTBEAT_EVERY);
        let famine = self.famine.get_or_insert_with(|| Famine { began: now, latest: now, reporters: HashSet::new() });
        famine.latest = now;
        famine.reporters.insert(node);
    }

    fn deliver(&mut self, line: TaskLine, peers: &mut Peers) {
        let (TaskLine::Stdout(task, _) | TaskLine::Stderr(task, _)) = line;
        let Some(&node) = self.node_of.get(&task) else { return };
        match line {
            TaskLine::Stderr(_, text) => peers.stderr(node, text.as_bytes()),
            TaskLine::Stdout(_, text) => match Up::parse(&text) {
                Some(Up::Bytes(bytes)) => peers.stdout(node, &bytes),
                Some(Up::Ended(how)) => peers.lose(node, &format!("the agent {how}")),
                Some(Up::Starved) => self.note_starved(node),
                None if text.is_empty() => {}
                None => peers.lose(node, "the agent's Slurm task broke off"),
            },
        }
    }
}

impl Links for Shared {
    fn send(&mut self, node: NodeId, payload: &[u8]) {
        let Some(&task) = self.task_of.get(&node) else { return };
        match &mut self.pending {
            Some((held, tasks)) if held == payload && payload.len() < MAX_FRAME / 2 && tasks.last() < Some(&task) => {
                tasks.push(task);
            }
            _ => {
                self.release_pending();
                self.pending = Some((payload.to_vec(), vec![task]));
            }
        }
    }

    fn broadcast(&mut self, frame: &[u8]) {
        self.release_pending();
        self.srun.stream.send(frame);
        self.srun.stream.flush();
    }

    fn exchange(&mut self, wait: Duration, peers: &mut Peers) {
        if self.ended {
            return std::thread::sleep(wait);
        }
        self.release_pending();
        let (lines, end) = self.srun.exchange(wait);
        lines.into_iter().for_each(|line| self.deliver(line, peers));
        if let Some(end) = end {
            self.ended = true;
            peers.lose_all(&self.srun.complaints.after(&format!("srun {end}")));
        } else if self.famine.as_ref().is_some_and(|famine| famine.has_lasted(peers.live_count())) {
            self.give_up(peers);
        }
    }

    fn retire(&mut self, node: NodeId) {
        if let Some(&task) = self.task_of.get(&node) {
            self.dismiss_task(task);
        }
    }

    fn close(&mut self) {
        self.release_pending();
        self.srun.close();
    }
}
