//! Brings up the agents of a Slurm step.
//!
//! Every task reads the same stdin, so they move in lockstep: once all are waiting, either a binary that one of them
//! needs goes out, or the word to start.

use std::collections::HashMap;
use std::time::Duration;

use tracing::info;

use super::peers::Peers;
use super::slurm::Shared;
use super::srun::{Srun, TaskLine};
use crate::hosts::node::NodeId;
use crate::remote::deploy::{Binaries, Dialogue, Lines, Sharing, Step};
use crate::remote::shared::Up;
use crate::remote::transport::{Deadline, Failure, Stage};

#[derive(Default)]
struct Task {
    node: Option<NodeId>,
    name: String,
    dialogue: Dialogue,
    /// The agent's stdout, up to and past its greeting.
    relayed: Lines,
    /// `None` while it is busy.
    step: Option<Step>,
}

impl Task {
    fn hear(&mut self, line: &str, nodes: &HashMap<&str, NodeId>) {
        if matches!(self.step, Some(Step::Failed(_))) {
            return;
        }
        let step = match Up::parse(line) {
            Some(Up::Bytes(bytes)) => {
                self.relayed.push(&bytes);
                let mut lines = std::iter::from_fn(|| self.relayed.next_line());
                if self.step.is_none() { lines.find_map(|line| self.dialogue.hear(&line)) } else { None }
            }
            Some(Up::Ended(how)) => Some(Step::Failed(self.dialogue.ended(&how))),
            Some(Up::Starved) => None,
            None => self.dialogue.hear(line),
        };
        match step {
            Some(Step::Node(name)) => (self.node, self.name) = (nodes.get(name.as_str()).copied(), name),
            Some(step) => self.step = Some(step),
            None => return,
        }
        match self.step {
            None => info!(node = self.name, waiting = true, "looking for the agent's file"),
            Some(Step::Need(_)) => info!(node = self.name, waiting = true, "uploading the agent"),
            Some(Step::Ready) => info!(node = self.name, "has the agent's file"),
            Some(_) => {}
        }
    }
}

struct Starting<'a> {
    srun: Srun,
    tasks: Vec<Task>,
    nodes: HashMap<&'a str, NodeId>,
    patience: Duration,
}

/// The links and peers, and how the start of each host came out. An error is one that stopped the whole step.
pub type StartedStep = Result<(Shared, Peers, Vec<Result<(), Failure>>), Failure>;

pub fn start(hosts: &[String], binaries: &Binaries, role: &str, patience: Duration) -> StartedStep {
    hosts.iter().for_each(|node| info!(node, waiting = true, "starting a Slurm task"));
    let srun = Srun::start(hosts, &binaries.script(Sharing::Shared, role))
        .map_err(|error| Failure::new(Stage::Local, format!("cannot run srun: {error}")).advise(USE_SSH))?;
    let nodes = hosts.iter().enumerate().map(|(index, host)| (host.as_str(), NodeId::at(index))).collect();
    let mut starting = Starting { srun, tasks: hosts.iter().map(|_| Task::default()).collect(), nodes, patience };
    match starting.converse(binaries) {
        Ok(()) => Ok(starting.finish(hosts)),
        Err(failure) => {
            starting.srun.close();
            Err(failure)
        }
    }
}

const USE_SSH: &str = "check that `srun true` works in this allocation, or pass --via ssh";

impl Starting<'_> {
    fn converse(&mut self, binaries: &Binaries) -> Result<(), Failure> {
        loop {
            self.await_all()?;
            let needed = self.tasks.iter().find_map(|task| match &task.step {
                Some(Step::Need(architecture)) => binaries.offer(architecture),
                _ => None,
            });
            for task in &mut self.tasks {
                task.step.take_if(|step| matches!(step, Step::Need(_) | Step::Ready));
            }
            let Some((announcement, bytes)) = needed else { break };
            self.srun.stream.send(announcement.as_bytes());
            self.srun.stream.send(bytes);
        }
        for task in self.tasks.iter().filter(|task| task.step.is_none()) {
            info!(node = task.name, waiting = true, "starting the agent");
        }
        self.srun.stream.send(b"go\n");
        self.await_all()
    }

    /// Waits until no task is busy. Those that still are after a time without progress have failed.
    fn await_all(&mut self) -> Result<(), Failure> {
        let mut deadline = Deadline::after(self.patience);
        let mut progress = self.progress();
        while progress.0 > 0 {
            let wait = match deadline.slice(Stage::Start) {
                Ok(wait) => wait,
                Err(failure) if failure.blames_host() => {
                    return self.fail_busy(&format!("no answer, and {}", failure.message));
                }
                Err(failure) => return Err(failure),
            };
            let (lines, end) = self.srun.exchange(wait);
            lines.into_iter().for_each(|line| self.hear(line));
            if let Some(end) = end {
                return self.fail_busy(&format!("srun {end}"));
            }
            if std::mem::replace(&mut progress, self.progress()) != progress {
                deadline = deadline.renewed(1);
            }
        }
        Ok(())
    }

    /// The tasks that are busy, and the bytes that have yet to go out.
    fn progress(&self) -> (usize, usize) {
        (self.tasks.iter().filter(|task| task.step.is_none()).count(), self.srun.stream.queued())
    }

    fn hear(&mut self, line: TaskLine) {
        let (TaskLine::Stdout(task, _) | TaskLine::Stderr(task, _)) = line;
        match (self.tasks.get_mut(task as usize), line) {
            (Some(task), TaskLine::Stdout(_, text)) => task.hear(&text, &self.nodes),
            (Some(task), TaskLine::Stderr(_, text)) => task.dialogue.stderr.push(text.as_bytes()),
            (None, _) => {}
        }
    }

    /// If no task is doing well, the fault is the step's and not that of any node.
    fn fail_busy(&mut self, reason: &str) -> Result<(), Failure> {
        let reason = self.srun.complaints.after(&format!("starting through Slurm: {reason}"));
        if self.tasks.iter().all(|task| matches!(task.step, None | Some(Step::Failed(_)))) {
            return Err(Failure::new(Stage::Local, reason).advise(USE_SSH));
        }
        for task in self.tasks.iter_mut().filter(|task| task.step.is_none()) {
            let failure = Failure::new(Stage::Start, task.dialogue.stderr.after(&reason));
            task.step = Some(Step::Failed(failure.advise("check the node's slurmd and its log")));
        }
        Ok(())
    }

    fn finish(self, hosts: &[String]) -> (Shared, Peers, Vec<Result<(), Failure>>) {
        let no_task = Failure::new(Stage::Start, self.srun.complaints.after("Slurm started no task on the node"));
        let mut outcomes = vec![Err(no_task.advise("check the node's slurmd and its log")); self.tasks.len()];
        let node_of = (0..).zip(&self.tasks).filter_map(|(id, task)| Some((id, task.node?))).collect();
        let (mut links, mut peers) = (Shared::new(self.srun, node_of), Peers::new(hosts));
        for (id, task) in (0..).zip(self.tasks) {
            match (task.node, task.step) {
                (Some(node), Some(Step::Greeted)) => {
                    peers.add(node);
                    peers.stdout(node, task.relayed.rest());
                    outcomes[node.index()] = Ok(());
                    continue;
                }
                (Some(node), Some(Step::Failed(failure))) => outcomes[node.index()] = Err(failure),
                _ => {}
            }
            links.dismiss_task(id);
        }
        (links, peers, outcomes)
    }
}
