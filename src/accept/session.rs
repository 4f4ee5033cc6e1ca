//! A run's conversation with its agents, and the nodes that have dropped out of it.

use std::time::{Duration, Instant};

use itertools::Itertools;

use super::Setup;
use crate::clock::Clock;
use crate::event::{Event, Listener};
use crate::facts::{CommandResult, Node};
use crate::finding::{Check, Finding, Status};
use crate::fleet::{self, Arrival, Fleet, Started};
use crate::node::NodeId;
use crate::protocol::frame;
use crate::protocol::measure::{Address, ROLE, Reply, Request, RunId};
use crate::survey::Agents;
use crate::sys::interrupt;
use crate::tally::grouped;
use crate::transport::{Failure, Stage};
use crate::units::Bytes;
use crate::{hostset, simulate};

/// How long an agent may take over a request that should take no time. One that is stuck in a driver still has a
/// heartbeat, so the fleet does not notice.
pub const PATIENCE: Duration = Duration::from_secs(45);
pub const STOPPED_ANSWERING: &str = "its agent stopped answering";
/// What is kept of each node's output from one of the plan's commands.
const LONGEST_OUTPUT: Bytes = Bytes::kib(64);
const LOOK_AT_THE_NODE: &str = "check whether the node is still up; then read its dmesg and its sshd log";

enum Standing {
    Present,
    NotStarted(Failure),
    /// Left alone on purpose.
    Released,
    Lost {
        why: String,
        is_blamed: bool,
    },
}

pub struct Session {
    fleet: Box<dyn Fleet>,
    clock: Box<dyn Clock>,
    pub simulated_tools: Option<simulate::SimulatedTools>,
    names: Vec<String>,
    standings: Vec<Standing>,
    /// Requests wait here until the next poll, so that each node gets one frame.
    outbox: Vec<Vec<Request>>,
    addressed: Vec<NodeId>,
    newly_lost: Vec<NodeId>,
}

impl Agents for Session {
    fn run_on(&mut self, node: NodeId, command: &str, timeout: Duration, most_output: Bytes) -> Option<CommandResult> {
        let read = |reply| if let Reply::Ran(result) = reply { Some(result) } else { None };
        let asked = (self.is_present(node) && !interrupt::requested()).then_some(node).into_iter().collect();
        let request = Request::Run { command: command.to_owned(), timeout, most_output };
        self.ask(asked, request, timeout, read).swap_remove(node.index())
    }
}

impl Session {
    pub fn start(setup: &Setup, listener: Listener<'_>) -> Self {
        let (names, clock) = (&setup.names, Instant::now());
        let real =
            |Started { fleet, failures }| (fleet as Box<dyn Fleet>, Box::new(clock) as Box<dyn Clock>, failures, None);
        let progress = |_, _: Option<&Failure>| listener(Event::Connected { nodes: names.len() });
        let (fleet, clock, failures, simulated_tools) = match &setup.scenario {
            Some(scenario) => simulate::start(scenario),
            None if setup.is_local => real(fleet::start_local(ROLE)),
            None => real(fleet::start(names, &setup.ssh, ROLE, &progress)),
        };
        let mut standings: Vec<_> = names.iter().map(|_| Standing::Present).collect();
        failures.into_iter().for_each(|(node, failure)| standings[node.index()] = Standing::NotStarted(failure));
        let outbox = vec![Vec::new(); names.len()];
        Self {
            fleet,
            clock,
            simulated_tools,
            names: names.clone(),
            standings,
            outbox,
            addressed: Vec::new(),
            newly_lost: Vec::new(),
        }
    }

    pub fn now(&self) -> Duration {
        self.clock.now()
    }

    pub fn is_present(&self, node: NodeId) -> bool {
        matches!(self.standings[node.index()], Standing::Present)
    }

    pub fn present(&self) -> impl Iterator<Item = NodeId> {
        (0..self.names.len()).map(NodeId::at).filter(|&node| self.is_present(node))
    }

    pub fn send(&mut self, node: NodeId, request: Request) {
        if self.outbox[node.index()].is_empty() {
            self.addressed.push(node);
        }
        self.outbox[node.index()].push(request);
    }

    /// Sends what is waiting, and gives the replies that come within `wait`.
    pub fn poll(&mut self, wait: Duration) -> Vec<(NodeId, Reply)> {
        // In order, which spares a large fleet many cache misses.
        self.addressed.sort_unstable();
        for node in self.addressed.drain(..) {
            self.fleet.send(node, &frame::encode(&self.outbox[node.index()]));
            self.outbox[node.index()].clear();
        }
        let mut replies = Vec::new();
        for arrival in self.fleet.poll(wait) {
            match arrival {
                Arrival::Frame(node, bytes) => match frame::decode::<Vec<Reply>>(&bytes) {
                    Ok(decoded) => replies.extend(decoded.into_iter().map(|reply| (node, reply))),
                    Err(_) => self.lose(node, "its agent sent something unreadable"),
                },
                // Ctrl-C also reaches the local end of a connection, which is not the node's fault.
                Arrival::Lost(..) if interrupt::requested() => {}
                Arrival::Lost(node, why) => self.lose(node, &why),
            }
        }
        replies
    }

    /// Lets time pass, while nodes can still be lost.
    pub fn idle(&mut self, time: Duration) {
        let until = self.now() + time;
        while self.now() < until && !interrupt::requested() {
            self.poll(until.saturating_sub(self.now()));
        }
    }

    pub fn lose(&mut self, node: NodeId, why: &str) {
        if self.is_present(node) {
            let is_blamed = !self.fleet.lost_blamelessly(node);
            self.fleet.dismiss(node);
            self.standings[node.index()] = Standing::Lost { why: why.to_owned(), is_blamed };
            self.newly_lost.push(node);
        }
    }

    pub fn release(&mut self, node: NodeId) {
        self.fleet.dismiss(node);
        self.standings[node.index()] = Standing::Released;
    }

    pub fn take_newly_lost(&mut self) -> Vec<NodeId> {
        std::mem::take(&mut self.newly_lost)
    }

    /// Each node's answer, or `None` where it is gone or the run was interrupted.
    fn ask_all<T>(&mut self, request: Request, takes: Duration, read: impl Fn(Reply) -> Option<T>) -> Vec<Option<T>> {
        self.ask(self.present().collect(), request, takes, read)
    }

    fn ask<T>(
        &mut self,
        mut waiting: Vec<NodeId>,
        request: Request,
        takes: Duration,
        read: impl Fn(Reply) -> Option<T>,
    ) -> Vec<Option<T>> {
        let mut answers: Vec<Option<T>> = self.names.iter().map(|_| None).collect();
        waiting.iter().for_each(|&node| self.send(node, request.clone()));
        let deadline = self.now() + takes + PATIENCE;
        while !waiting.is_empty() && !interrupt::requested() {
            let is_late = self.now() > deadline;
            let replies = self.poll(interrupt::CHECK_EVERY);
            if is_late && replies.is_empty() {
                waiting.iter().for_each(|&node| self.lose(node, STOPPED_ANSWERING));
            }
            for (node, answer) in replies.into_iter().filter_map(|(node, reply)| Some((node, read(reply)?))) {
                answers[node.index()] = Some(answer);
            }
            waiting.retain(|&node| self.is_present(node) && answers[node.index()].is_none());
        }
        answers
    }

    /// Gives the nodes on which another run measures.
    pub fn claim(&mut self, run: RunId) -> Vec<NodeId> {
        let read = |reply| if let Reply::Claimed(is_ours) = reply { Some(is_ours) } else { None };
        let answers = self.ask_all(Request::Claim(run), Duration::ZERO, read);
        answers.into_iter().positions(|is_ours| is_ours == Some(false)).map(NodeId::at).collect()
    }

    pub fn give_up_claims(&mut self) {
        self.present().collect_vec().into_iter().for_each(|node| self.send(node, Request::GiveUpClaim));
    }

    pub fn probe(&mut self) -> Vec<Node> {
        let read = |reply| if let Reply::Facts(facts) = reply { Some(*facts) } else { None };
        let facts = self.ask_all(Request::Probe, Duration::ZERO, read);
        self.names.iter().zip(facts).map(|(name, facts)| Node { name: name.clone(), facts }).collect()
    }

    pub fn addresses(&mut self) -> Vec<Vec<Address>> {
        let read = |reply| if let Reply::Addresses(addresses) = reply { Some(addresses) } else { None };
        self.ask_all(Request::ListAddresses, Duration::ZERO, read).into_iter().map(Option::unwrap_or_default).collect()
    }

    pub fn run_command(&mut self, command: &str, timeout: Duration) -> Vec<Option<CommandResult>> {
        let read = |reply| if let Reply::Ran(result) = reply { Some(result) } else { None };
        self.ask_all(Request::Run { command: command.to_owned(), timeout, most_output: LONGEST_OUTPUT }, timeout, read)
    }

    /// Ends the agents, and gives the findings of the `ssh` check.
    pub fn finish(self) -> Vec<Finding> {
        let is_sound =
            |standing: &Standing| matches!(standing, Standing::Present | Standing::Lost { is_blamed: false, .. });
        let is_anyone_left = self.standings.iter().any(is_sound);
        let troubles = self.standings.iter().zip(&self.names).filter_map(|(standing, name)| {
            let trouble = match standing {
                Standing::Present | Standing::Released => return None,
                Standing::NotStarted(failure) if failure.stage == Stage::Interrupted => return None,
                Standing::NotStarted(failure) => (failure.blames_host(), failure.to_string(), failure.advice.as_str()),
                Standing::Lost { why, is_blamed } => {
                    (*is_blamed, format!("lost during the run: {why}"), LOOK_AT_THE_NODE)
                }
            };
            Some((trouble, name))
        });
        let finding = |((is_blamed, message, advice), names): ((bool, String, &str), Vec<&String>)| {
            // Where no node can be reached, the fault is likelier to be here or in the plan.
            let finding = if is_blamed && is_anyone_left {
                Finding::new(Check::Ssh, Status::Fail, message).on_nodes(names)
            } else {
                Finding::new(Check::Ssh, Status::Inconclusive, format!("{}: {message}", hostset::fold(names)))
            };
            finding.advise(advice)
        };
        let mut findings: Vec<Finding> = grouped(troubles).into_iter().map(finding).collect();
        if is_anyone_left
            && self.standings.iter().all(|standing| matches!(standing, Standing::Present | Standing::Released))
        {
            findings.push(Finding::new(Check::Ssh, Status::Pass, "every node was reached"));
        }
        findings
    }
}
