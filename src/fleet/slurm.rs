//! Agents that share the one stream of a Slurm step, each behind a relay.

use std::collections::HashMap;
use std::time::Duration;

use super::live::Links;
use super::peers::Peers;
use super::srun::{Srun, TaskLine};
use crate::node::NodeId;
use crate::protocol::frame::{self, MAX_FRAME};
use crate::protocol::shared::{Down, Up};

pub struct Shared {
    srun: Srun,
    node_of: HashMap<u32, NodeId>,
    task_of: HashMap<NodeId, u32>,
    /// The latest payload and its tasks, held back since every node receives all that is sent.
    pending: Option<(Vec<u8>, Vec<u32>)>,
    ended: bool,
}

impl Shared {
    pub fn new(srun: Srun, node_of: HashMap<u32, NodeId>) -> Self {
        let task_of = node_of.iter().map(|(&task, &node)| (node, task)).collect();
        Self { srun, node_of, task_of, pending: None, ended: false }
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

    fn deliver(&self, line: TaskLine, peers: &mut Peers) {
        let (TaskLine::Stdout(task, _) | TaskLine::Stderr(task, _)) = line;
        let Some(&node) = self.node_of.get(&task) else { return };
        match line {
            TaskLine::Stderr(_, text) => peers.stderr(node, text.as_bytes()),
            TaskLine::Stdout(_, text) => match Up::parse(&text) {
                Some(Up::Bytes(bytes)) => peers.stdout(node, &bytes),
                Some(Up::Ended(how)) => peers.lose(node, &format!("the agent {how}")),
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
            let reason = self.srun.complaints.after(&format!("srun {end}"));
            self.node_of.values().for_each(|&node| peers.lose(node, &reason));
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
