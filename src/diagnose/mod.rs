//! From a matrix of attempts to causes. A slow pair is evidence, not a culprit.
//!
//! Each step explains what it can, and leaves the rest to the next: ends that nobody reaches, ports that are slow with
//! good partners, clusters that are slow throughout, groups that are slow between them, and last single paths. Where a
//! step lacks evidence it names the flows that would settle the matter, and the campaign runs them.

mod fading;
mod findings;
mod groups;
mod integrity;
mod levels;
mod partners;
mod ports;
mod reach;
mod subject;

use std::sync::Arc;

use levels::Levels;
pub use subject::{Advice, Subject, Unit};

use crate::evidence::{EndId, Entry, Flow, Ledger, Score};
use crate::node::{NodeId, PortName};
use crate::units::Percent;

/// One side of a test's flows: a port, a node's rails together, or an IP address.
#[derive(Clone, Debug)]
pub struct End {
    pub node: NodeId,
    pub node_name: Arc<str>,
    /// What its own node calls it, such as `mlx5_0:1`.
    pub label: Arc<str>,
    pub ports: Vec<PortName>,
    /// Only ends of one network are paired.
    pub network: usize,
    /// Its leaf switch, where that is known.
    pub switch: Option<Arc<str>>,
    pub ceiling: Option<Score>,
    /// No true measurement is higher.
    pub possible: Option<Score>,
    /// Equal for ends that should score alike.
    pub likeness: Option<usize>,
    /// How far below the median of like ends it may be.
    pub below_peers: Percent,
    pub mark: Option<Mark>,
}

#[derive(Clone, Debug)]
pub struct Mark {
    pub fail_below: Score,
    pub warn_below: Option<Score>,
    /// Where `fail_below` comes from, such as "the plan's 180 Gb/s".
    pub source: String,
}

/// Why a flow scored as it did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Good,
    /// One of its ends was lost, is broken or cannot be reached.
    EndIsOut,
    SlowPort,
    /// One of its ends looks slow, and has not been tried alone enough to say so.
    SuspectPort,
    AllSlow,
    Uplink,
    /// Slow alone, and nothing else explains it.
    Path,
    /// Slow among other flows, and never tried alone.
    NotRerun,
}

pub struct Diagnosis<'a> {
    ends: &'a [End],
    ledger: &'a Ledger,
    /// The ends of each network that are still present.
    networks: Vec<Vec<EndId>>,
    unreachable: Vec<bool>,
    levels: Levels,
    /// One for each of the ledger's entries.
    causes: Vec<Cause>,
    suspects: Vec<ports::Suspect<'a>>,
    slow_sets: Vec<ports::SlowSet>,
    cuts: Vec<groups::Cut>,
    faded: Option<fading::Faded>,
    /// Flows that would tell whether two groups are really apart.
    crossings: Vec<Flow>,
}

impl<'a> Diagnosis<'a> {
    pub fn new(ends: &'a [End], ledger: &'a Ledger) -> Self {
        let mut networks = vec![Vec::new(); ends.iter().map(|end| end.network + 1).max().unwrap_or(0)];
        (0..ends.len()).filter(|&end| ledger.is_present(end)).for_each(|end| networks[ends[end].network].push(end));
        let mut diagnosis = Self {
            ends,
            ledger,
            networks,
            unreachable: Vec::new(),
            levels: Levels::new(ends, ledger),
            causes: Vec::new(),
            suspects: Vec::new(),
            slow_sets: Vec::new(),
            cuts: Vec::new(),
            faded: None,
            crossings: Vec::new(),
        };
        diagnosis.unreachable = (0..ends.len()).map(|end| diagnosis.is_unreachable(end)).collect();
        diagnosis.causes = ledger.entries.iter().map(|entry| diagnosis.cause_at_first_sight(entry)).collect();
        diagnosis.explain_by_ports();
        diagnosis.explain_by_slow_sets();
        diagnosis.explain_by_groups();
        diagnosis.explain_by_fading();
        diagnosis
    }

    fn cause_at_first_sight(&self, entry: &Entry) -> Cause {
        match entry {
            _ if !self.is_slow(entry) => Cause::Good,
            _ if !self.is_in_play(entry.flow) => Cause::EndIsOut,
            Entry { solos: 0, .. } => Cause::NotRerun,
            _ => Cause::Path,
        }
    }

    /// Gives `cause` to each flow that is still unexplained and that `fits`.
    fn explain(&mut self, cause: Cause, fits: impl Fn(Flow) -> bool) {
        for (current, entry) in self.causes.iter_mut().zip(&self.ledger.entries) {
            if matches!(current, Cause::Path | Cause::NotRerun) && fits(entry.flow) {
                *current = cause;
            }
        }
    }

    pub fn causes(&self) -> impl Iterator<Item = (&'a Entry, Cause)> {
        self.ledger.entries.iter().zip(self.causes.iter().copied())
    }

    pub fn caused_by(&self, cause: Cause) -> impl Iterator<Item = &'a Entry> {
        self.causes().filter_map(move |(entry, found)| (found == cause).then_some(entry))
    }

    /// The least that a flow has to score.
    pub fn bar(&self, flow: Flow) -> Score {
        self.levels.flow_bar(flow)
    }

    fn is_slow(&self, entry: &Entry) -> bool {
        entry.best < self.bar(entry.flow)
    }

    /// Whether the end can still carry traffic.
    pub fn is_usable(&self, end: EndId) -> bool {
        self.ledger.is_present(end) && !self.unreachable[end]
    }

    pub fn has_reached_anyone(&self, flow: Flow) -> bool {
        flow.ends().iter().all(|&end| self.ledger.reach[end].last_reached.is_some())
    }

    pub fn is_in_play(&self, flow: Flow) -> bool {
        self.is_usable(flow.from) && self.is_usable(flow.to) && self.can_pair(flow.from, flow.to)
    }

    fn can_pair(&self, a: EndId, b: EndId) -> bool {
        self.ends[a].network == self.ends[b].network && self.ends[a].node != self.ends[b].node
    }
}
