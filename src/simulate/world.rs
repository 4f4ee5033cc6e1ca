//! Simulated time, and what flows get when they share the fabric.

use std::collections::{BTreeMap, HashMap};
use std::thread;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::cluster::{Cluster, PortIndex};
use super::scenario::{Planted, Scenario};
use crate::evidence::{Delay, Fault, FaultKind, Reading, Role};
use crate::meter::SHORTEST_WINDOW;
use crate::node::NodeId;
use crate::plan::Symptom;
use crate::protocol::measure::{Cue, Pattern, Progress, Reply, Traffic, TransferId};
use crate::units::Gbps;

/// How long an adapter retries before it gives up.
const GIVING_UP: Duration = Duration::from_secs(2);
const MESSAGES_PER_SECOND: f64 = 15e6;
const ONE_TCP_STREAM: Gbps = Gbps(13.0);
const ONE_SWITCH: Duration = Duration::from_nanos(1100);
const THREE_SWITCHES: Duration = Duration::from_nanos(1400);
const ERRORS_PER_WINDOW: u64 = 20;

/// A transfer, as its timing end knows it.
pub struct Running {
    pub id: TransferId,
    pub timer: NodeId,
    /// By `Role`.
    pub ports: [PortIndex; 2],
    pub traffic: Traffic,
    pub is_tcp: bool,
}

#[derive(PartialEq, Eq, Hash)]
enum Resource {
    Port(PortIndex),
    Node(usize),
    Uplink((usize, usize)),
}

pub struct World {
    pub cluster: Cluster,
    pub now: Duration,
    real_start: Option<Instant>,
    noise: f64,
    random: fastrand::Rng,
    /// Latest first.
    coming_faults: Vec<Planted>,
    /// Started since the last poll, and so one round.
    starting: Vec<Running>,
    in_step: HashMap<TransferId, Reading>,
    replies: BTreeMap<Duration, Vec<(NodeId, Reply)>>,
}

impl World {
    pub fn new(scenario: &Scenario) -> Self {
        let settings = &scenario.settings;
        let mut world = Self {
            cluster: Cluster::new(scenario),
            now: Duration::ZERO,
            real_start: settings.real_time.then(Instant::now),
            noise: settings.noise.map_or(0.0, |noise| noise.fraction()),
            random: fastrand::Rng::with_seed(settings.seed),
            coming_faults: scenario.faults.iter().cloned().sorted_by_key(|planted| planted.fault.after).rev().collect(),
            starting: Vec::new(),
            in_step: HashMap::new(),
            replies: BTreeMap::new(),
        };
        world.plant_due_faults();
        world
    }

    fn plant_due_faults(&mut self) {
        let now = self.now;
        while let Some(due) =
            self.coming_faults.pop_if(|planted| planted.fault.after.is_none_or(|after| after.0 <= now))
        {
            self.cluster.plant(&due);
        }
    }

    pub fn start(&mut self, transfer: Running) {
        self.starting.push(transfer);
    }

    /// The later cues of a load test.
    pub fn cue(&mut self, id: TransferId, timer: NodeId, cue: Cue) {
        match (cue, self.in_step.get(&id).copied()) {
            (Cue::Time, Some(Reading::Rate { window, .. })) => self.report(window, timer, id, Progress::Timed),
            (Cue::Stop, Some(reading)) => {
                self.in_step.remove(&id);
                self.report(Duration::ZERO, timer, id, Progress::Done(reading));
            }
            _ => {}
        }
    }

    fn report(&mut self, after: Duration, node: NodeId, id: TransferId, progress: Progress) {
        self.replies.entry(self.now + after).or_default().push((node, Reply::Transfer(id, progress)));
    }

    /// Moves on to the next replies, or by `wait` if none come sooner.
    pub fn advance(&mut self, wait: Duration) -> Vec<(NodeId, Reply)> {
        self.now = self.real_start.map_or(self.now, |start| start.elapsed());
        self.settle_round();
        let until = self.replies.keys().next().map_or(self.now + wait, |&due| due.clamp(self.now, self.now + wait));
        if self.real_start.is_some() {
            thread::sleep(until - self.now);
        }
        self.now = until;
        self.plant_due_faults();
        let later = self.replies.split_off(&(until + Duration::from_nanos(1)));
        std::mem::replace(&mut self.replies, later).into_values().flatten().collect()
    }

    /// Each flow gets an equal share of every resource that it crosses, and runs at the least of them.
    fn settle_round(&mut self) {
        let round = std::mem::take(&mut self.starting);
        let users = round.iter().flat_map(|transfer| self.resources(transfer)).map(|(resource, _)| resource).counts();
        for transfer in &round {
            let shares = self.resources(transfer).map(|(resource, rate)| rate * (1.0 / users[&resource] as f64));
            let rate = shares.fold(self.own_limit(transfer), Gbps::min);
            let (after, progress) = self.outcome(transfer, rate);
            self.report(after, transfer.timer, transfer.id, progress);
        }
    }

    /// What a transfer crosses in its direction, and what each can carry.
    fn resources(&self, transfer: &Running) -> impl Iterator<Item = ((Resource, Role), Gbps)> {
        let (cluster, ports) = (&self.cluster, transfer.ports);
        let leaves = ports.map(|port| cluster.leaf_of(port));
        Role::BOTH.into_iter().flat_map(move |role| {
            let (port, leaf) = (ports[role as usize], leaves[role as usize]);
            let node = cluster.node_of(port);
            let crossed = [
                Some((Resource::Port(port), cluster.ports[port].rates[role as usize])),
                Some((Resource::Node(node), cluster.node_rates[node])),
                Some((Resource::Uplink(leaf), cluster.uplink(leaf))).filter(|_| leaves[0] != leaves[1]),
            ];
            let limits = crossed.into_iter().flatten().filter(|(_, rate)| rate.0.is_finite());
            limits.map(move |(resource, rate)| ((resource, role), rate))
        })
    }

    fn has(&self, transfer: &Running, symptom: Symptom) -> bool {
        transfer.ports.iter().any(|&port| self.cluster.has(port, symptom))
    }

    /// What holds a transfer back even when it is alone.
    fn own_limit(&self, transfer: &Running) -> Gbps {
        let ([from, to], traffic) = (transfer.ports, transfer.traffic);
        let (source, sink) = (&self.cluster.ports[from], &self.cluster.ports[to]);
        let is_cut = [Symptom::LinkDown, Symptom::Unreachable].iter().any(|&symptom| self.has(transfer, symptom));
        let crawls = traffic.relaxed_ordering && self.has(transfer, Symptom::SlowWithRelaxedOrdering);
        let limits = [
            (is_cut || source.rail != sink.rail).then_some(Gbps(0.0)),
            self.cluster.paths.get(&(from, to)).copied(),
            crawls.then(|| source.rates[0] * 0.1),
            transfer.is_tcp.then(|| ONE_TCP_STREAM * f64::from(traffic.lanes)),
        ];
        limits.into_iter().flatten().fold(source.rates[0], Gbps::min)
    }

    fn outcome(&mut self, transfer: &Running, rate: Gbps) -> (Duration, Progress) {
        let failed = |kind| (GIVING_UP, Progress::Failed(Fault::new(kind, "no answer after every retry")));
        if rate == Gbps(0.0) {
            return failed(FaultKind::Unreachable);
        }
        if transfer.traffic.size.0 > 1024 && self.has(transfer, Symptom::LosesLargeMessages) {
            return failed(FaultKind::LargeMessages);
        }
        for port in transfer.ports {
            self.cluster.ports[port].symbol_errors +=
                ERRORS_PER_WINDOW * u64::from(self.cluster.has(port, Symptom::SymbolErrors));
        }
        let luck = 1.0 + self.noise * (2.0 * self.random.f64() - 1.0);
        match transfer.traffic.pattern {
            Pattern::PingPong { iterations } => {
                let [from, to] = transfer.ports.map(|port| self.cluster.leaf_of(port));
                let switches = if from == to { ONE_SWITCH } else { THREE_SWITCHES };
                let on_the_wire = Duration::from_secs_f64(transfer.traffic.size.0 as f64 * 8e-9 / rate.0);
                let median = (switches + on_the_wire).mul_f64(luck);
                let delay = Delay { median, p99: median.mul_f64(1.2), max: median * 4 };
                ((THREE_SWITCHES * 2 * iterations).min(GIVING_UP), Progress::Done(Reading::Delay(delay)))
            }
            Pattern::Stream { window, in_step } => {
                let window = window.unwrap_or(SHORTEST_WINDOW);
                let rate = rate.min(Gbps(MESSAGES_PER_SECOND * transfer.traffic.size.0 as f64 * 8e-9));
                let reading = Reading::Rate { rate: rate * luck, window };
                if !in_step {
                    return (window, Progress::Done(reading));
                }
                self.in_step.insert(transfer.id, reading);
                (Duration::ZERO, Progress::Warm)
            }
        }
    }
}
