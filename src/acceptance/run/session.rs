//! A run's conversation with its agents, and the nodes that have dropped out of it.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::Setup;
use crate::acceptance::collect::switches::{Access, Agents, StandIn};
use crate::acceptance::model::facts::{CommandResult, NodeFacts};
use crate::acceptance::protocol::{
    Address, LONGEST_LINK_READING, LONGEST_WALK_STEP, LinkQuery, OUTPUT_PIECE, ROLE, Reply, Request, RunId, WalkStep,
    Walked,
};
use crate::acceptance::record::Absence;
use crate::acceptance::record::evidence::Fault;
use crate::acceptance::record::signal::PlugAnswer;
use crate::acceptance::run::event::{Event, Listener};
use crate::acceptance::simulate;
use crate::acceptance::traffic::gpu::LONGEST_TRIAL;
use crate::hosts::node::NodeId;
use crate::os::clock::Clock;
use crate::os::interrupt;
use crate::remote::fleet::{self, Arrival, Departure, Fleet, Started};
use crate::remote::frame;
use crate::remote::transport::{Failure, SshOptions, Stage};
use crate::units::Bytes;

/// How long an agent may take over a request that should take no time. One that is stuck in a driver still has a
/// heartbeat, so the fleet does not notice.
pub const PATIENCE: Duration = Duration::from_secs(45);
pub const STOPPED_ANSWERING: &str = "its agent stopped answering";
/// One node may hold the others up for this long, and for a share of the run. Not all of a delay can be laid on it, so
/// this is less than `PATIENCE`.
const LONGEST_DELAY: Duration = Duration::from_secs(30);
const DELAY_SHARE: f64 = 0.05;
/// What is kept of each node's output from one of the plan's commands.
const LONGEST_OUTPUT: Bytes = Bytes::kib(64);

pub struct Session {
    fleet: Box<dyn Fleet>,
    clock: Box<dyn Clock>,
    /// Whether the nodes can run the plan's commands and jobs. Simulated ones cannot.
    pub runs_programs: bool,
    stand_in: Option<Rc<dyn StandIn>>,
    names: Vec<String>,
    present: Vec<bool>,
    /// Those that the record has yet to be told of.
    absences: Vec<(NodeId, Absence)>,
    /// Requests wait here until the next poll, so that each node gets one frame.
    outbox: Vec<Vec<Request>>,
    addressed: Vec<NodeId>,
    newly_lost: Vec<NodeId>,
    /// For how long each node has held the others up.
    delays: Vec<Duration>,
}

impl Agents for Session {
    fn run_on(&mut self, node: NodeId, command: &str, timeout: Duration, most_output: Bytes) -> Option<CommandResult> {
        let asked = (self.is_present(node) && !interrupt::requested()).then_some(node).into_iter().collect();
        self.run(asked, command, timeout, most_output).swap_remove(node.index())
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
        let mut session = Self {
            fleet,
            clock,
            runs_programs: setup.scenario.is_none(),
            stand_in: simulated_tools.map(|tools| Rc::new(tools) as _),
            names: names.clone(),
            present: vec![true; names.len()],
            absences: Vec::new(),
            outbox: vec![Vec::new(); names.len()],
            addressed: Vec::new(),
            newly_lost: Vec::new(),
            delays: vec![Duration::ZERO; names.len()],
        };
        for (node, failure) in failures {
            session.present[node.index()] = false;
            let (why, is_node_at_fault) = (failure.to_string(), failure.blames_host());
            let absence = Absence::Failed { why, advice: failure.advice, is_node_at_fault, had_started: false };
            session.absences.extend((failure.stage != Stage::Interrupted).then_some((node, absence)));
        }
        let withheld = setup.withheld.iter().map(|(_, reason)| Absence::Skipped { reason: reason.clone() });
        session.absences.extend((names.len()..).map(NodeId::at).zip(withheld));
        session
    }

    /// How the switches' tools are reached. `None` in a simulation that has no switches.
    pub fn access<'a>(&self, ssh: &'a SshOptions) -> Option<Access<'a>> {
        self.stand_in.clone().map(Access::StandIn).or(self.runs_programs.then_some(Access::Ssh(ssh)))
    }

    pub fn end(self) -> Departure {
        self.fleet.leave()
    }

    pub fn take_absences(&mut self) -> Vec<(NodeId, Absence)> {
        std::mem::take(&mut self.absences)
    }

    pub fn now(&self) -> Duration {
        self.clock.now()
    }

    pub fn is_present(&self, node: NodeId) -> bool {
        self.present.get(node.index()) == Some(&true)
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
            self.fleet.send(node, &frame::encode(&std::mem::take(&mut self.outbox[node.index()])));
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
        self.drop_out(node, why, !self.fleet.lost_blamelessly(node));
    }

    /// A node that keeps the others waiting again and again is left out. That may be its network's doing. One that
    /// `may_hang` is left to its deadline, since that is a fault of its own.
    pub fn charge_delay(&mut self, node: NodeId, delay: Duration, may_hang: bool) {
        self.delays[node.index()] += delay;
        if !may_hang && self.delays[node.index()] > LONGEST_DELAY + self.now().mul_f64(DELAY_SHARE) {
            self.drop_out(node, "its agent answers so slowly that it held up all the others", false);
        }
    }

    fn drop_out(&mut self, node: NodeId, why: &str, is_node_at_fault: bool) {
        if self.is_present(node) {
            let (why, advice) = (why.to_owned(), String::new());
            self.release(node, Absence::Failed { why, advice, is_node_at_fault, had_started: true });
            self.newly_lost.push(node);
        }
    }

    pub fn release(&mut self, node: NodeId, why: Absence) {
        self.fleet.dismiss(node);
        self.present[node.index()] = false;
        self.absences.push((node, why));
    }

    pub fn take_newly_lost(&mut self) -> Vec<NodeId> {
        std::mem::take(&mut self.newly_lost)
    }

    /// Each node's answer, or `None` where it is gone or the run was interrupted.
    fn ask_all<T>(&mut self, request: Request, takes: Duration, read: impl Fn(Reply) -> Option<T>) -> Vec<Option<T>> {
        self.ask(self.present().collect(), |_| request.clone(), takes, read)
    }

    fn ask<T>(
        &mut self,
        mut waiting: Vec<NodeId>,
        request: impl Fn(NodeId) -> Request,
        takes: Duration,
        read: impl Fn(Reply) -> Option<T>,
    ) -> Vec<Option<T>> {
        let mut answers: Vec<Option<T>> = self.names.iter().map(|_| None).collect();
        waiting.iter().for_each(|&node| self.send(node, request(node)));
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

    pub fn probe(&mut self) -> Vec<Option<NodeFacts>> {
        let read = |reply| if let Reply::Facts(facts) = reply { Some(*facts) } else { None };
        self.ask_all(Request::Probe, Duration::ZERO, read)
    }

    pub fn read_links(
        &mut self,
        nodes: impl Iterator<Item = NodeId>,
        queries: impl Fn(NodeId) -> Vec<LinkQuery>,
        sudo: bool,
    ) -> Vec<Option<Vec<(Duration, PlugAnswer)>>> {
        let read = |reply| if let Reply::Links(answers) = reply { Some(answers) } else { None };
        let asked = nodes.filter(|&node| self.is_present(node)).collect();
        self.ask(asked, |node| Request::ReadLinks { queries: queries(node), sudo }, LONGEST_LINK_READING, read)
    }

    pub fn walk(&mut self, steps: HashMap<NodeId, WalkStep>) -> Vec<Option<Result<Walked, Fault>>> {
        let read = |reply| if let Reply::Walked(answer) = reply { Some(answer) } else { None };
        let asked = steps.keys().copied().filter(|&node| self.is_present(node) && !interrupt::requested()).collect();
        self.ask(asked, |node| Request::Walk(Box::new(steps[&node].clone())), LONGEST_WALK_STEP, read)
    }

    pub fn first_probe(&mut self, tries_gpus: bool) -> Vec<Option<NodeFacts>> {
        let read = |reply| if let Reply::Facts(facts) = reply { Some(*facts) } else { None };
        self.ask_all(Request::FirstProbe { tries_gpus }, if tries_gpus { LONGEST_TRIAL } else { Duration::ZERO }, read)
    }

    /// A job may need each GPU to itself.
    pub fn release_gpus(&mut self) {
        self.ask_all(Request::ReleaseGpus, Duration::ZERO, |reply| (reply == Reply::GpusReleased).then_some(()));
    }

    pub fn addresses(&mut self) -> Vec<Vec<Address>> {
        let read = |reply| if let Reply::Addresses(addresses) = reply { Some(addresses) } else { None };
        self.ask_all(Request::ListAddresses, Duration::ZERO, read).into_iter().map(Option::unwrap_or_default).collect()
    }

    pub fn run_command(&mut self, command: &str, timeout: Duration) -> Vec<Option<CommandResult>> {
        self.run_everywhere(command, timeout, LONGEST_OUTPUT)
    }

    pub fn run_everywhere(
        &mut self,
        command: &str,
        timeout: Duration,
        most_output: Bytes,
    ) -> Vec<Option<CommandResult>> {
        self.run(self.present().collect(), command, timeout, most_output)
    }

    fn run(
        &mut self,
        nodes: Vec<NodeId>,
        command: &str,
        timeout: Duration,
        most_output: Bytes,
    ) -> Vec<Option<CommandResult>> {
        // A byte that is not text grows to a character of three.
        let most_pieces = (3 * most_output.0 / OUTPUT_PIECE.0) as usize;
        let read =
            |reply| if let Reply::Ran(result, more) = reply { Some((result, more.min(most_pieces))) } else { None };
        let request = Request::Run { command: command.to_owned(), timeout, most_output };
        let mut results = self.ask(nodes, |_| request.clone(), timeout, read);
        for piece in 0..most_pieces {
            let has_more =
                |result: &Option<(CommandResult, usize)>| result.as_ref().is_some_and(|(_, more)| *more > piece);
            let unfinished = results.iter().positions(has_more).map(NodeId::at).collect_vec();
            if unfinished.is_empty() {
                break;
            }
            let read = |reply| if let Reply::Output(text) = reply { Some(text) } else { None };
            let pieces = self.ask(unfinished, |_| Request::MoreOutput, Duration::ZERO, read);
            for (result, text) in results.iter_mut().zip(pieces).filter(|(result, _)| has_more(result)) {
                match result.as_mut().zip(text) {
                    Some(((result, _), text)) => result.output += &text,
                    None => *result = None,
                }
            }
        }
        results.into_iter().map(|result| result.map(|(result, _)| result)).collect()
    }
}
