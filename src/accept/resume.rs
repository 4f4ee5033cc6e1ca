//! Keeps each finished round, so that a run that was killed can go on without measuring it again.
//!
//! An outcome is filed under everything that it depends on. So a resumed run simply starts over, and takes from the
//! journal whatever it is about to ask for; a node that has since been rebooted or retrained is measured afresh.

use std::collections::{HashMap, VecDeque};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Setup;
use crate::campaign::Transfer;
use crate::evidence::{Fault, Outcome};
use crate::facts::{Node, NodeFacts};
use crate::finding::{Check, Finding, Status};
use crate::journal::Journal;
use crate::text::counted;

pub type Key = [u8; 16];

/// Whether a run keeps a journal, and whether it reads the last one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Journaling {
    #[default]
    Off,
    Fresh,
    Resume,
}

#[derive(Serialize, Deserialize)]
enum Entry {
    Probe(Timestamp, Vec<Node>),
    /// With how many transfers the round had.
    Round(usize, Vec<(Key, Outcome)>),
}

#[derive(Default)]
pub struct Memory {
    /// A run goes on without one, as where the home directory is full.
    journal: Option<Journal>,
    was_asked_to_resume: bool,
    /// What makes each node the same as it was.
    identities: Vec<Key>,
    first_probe: Option<(Timestamp, Vec<Node>)>,
    outcomes: HashMap<Key, VecDeque<(usize, Outcome)>>,
    recalled: usize,
}

fn key(value: &impl Serialize) -> Key {
    let mut key = Key::default();
    let hasher = postcard::to_io(value, blake3::Hasher::new()).expect("hashing cannot fail");
    hasher.finalize_xof().fill(&mut key);
    key
}

fn identity(node: &Node) -> Key {
    let hardware = |facts: &NodeFacts| {
        let ports = facts.ports().map(|(device, port)| (device.node_guid, device.pci.clone(), port.trained_link()));
        (facts.boot_id.clone(), ports.collect::<Vec<_>>())
    };
    key(&(&node.name, node.facts.as_ref().map(hardware)))
}

impl Memory {
    pub fn open(setup: &Setup, nodes: &mut [Node]) -> Self {
        if setup.journaling == Journaling::Off {
            return Self::default();
        }
        let plan = serde_json::to_string(&setup.plan).unwrap_or_default();
        let name = format!("{:032x}", u128::from_be_bytes(key(&(env!("CARGO_PKG_VERSION"), plan, &setup.names))));
        let mut memory = Self {
            journal: Journal::directory().and_then(|directory| Journal::open(&directory, &name).ok()),
            was_asked_to_resume: setup.journaling == Journaling::Resume,
            identities: nodes.iter().map(identity).collect(),
            ..Self::default()
        };
        let entries = memory.journal.as_mut().filter(|_| memory.was_asked_to_resume).map(Journal::read);
        for entry in entries.into_iter().flatten().flatten() {
            match entry {
                Entry::Probe(at, nodes) => memory.first_probe = Some((at, nodes)),
                Entry::Round(crowd, outcomes) => {
                    outcomes
                        .into_iter()
                        .for_each(|(key, outcome)| memory.outcomes.entry(key).or_default().push_back((crowd, outcome)));
                }
            }
        }
        if memory.first_probe.is_none() {
            memory.journal.take_if(|journal| journal.clear().is_err());
            memory.append(&Entry::Probe(Timestamp::now(), nodes.to_vec()));
        }
        memory.restore_counters(nodes);
        memory
    }

    fn append(&mut self, entry: &Entry) {
        self.journal.take_if(|journal| journal.append(entry).is_err());
    }

    /// Puts back the counters of the first probe, or errors that rose before the run was killed would be missed.
    fn restore_counters(&self, nodes: &mut [Node]) {
        let earlier = self.first_probe.iter().flat_map(|(_, nodes)| nodes);
        for (now, then) in nodes.iter_mut().zip(earlier).filter(|(now, then)| identity(now) == identity(then)) {
            let ports = now.facts.iter_mut().flat_map(|facts| &mut facts.devices).flat_map(|device| &mut device.ports);
            for (port, (_, was)) in ports.zip(then.facts.iter().flat_map(NodeFacts::ports)) {
                (port.counters, port.hw_counters) = (was.counters.clone(), was.hw_counters.clone());
            }
        }
    }

    /// For each transfer of a round: its outcome if that is known, and otherwise what to file it under.
    pub fn recall(&mut self, round: &[Result<Transfer, Fault>]) -> Vec<Result<Outcome, Option<Key>>> {
        let key_of = |transfer: &Transfer| {
            key(&(transfer.nodes.map(|node| self.identities[node.index()]), &transfer.routes, transfer.traffic))
        };
        let is_kept = self.journal.is_some() || !self.outcomes.is_empty();
        let keys: Vec<Option<Key>> =
            round.iter().map(|transfer| transfer.as_ref().ok().filter(|_| is_kept).map(key_of)).collect();
        let crowd = |key: &Option<Key>| Some(self.outcomes.get(key.as_ref()?)?.front()?.0);
        // A load test counts only as a whole. Otherwise a figure may stand in wherever it had no more company.
        let is_load = round.iter().flatten().any(|transfer| transfer.traffic.is_load());
        let is_whole = keys.iter().all(|key| crowd(key) == Some(round.len()));
        let fits = |key| if is_load { is_whole } else { crowd(key).is_some_and(|crowd| crowd <= round.len()) };
        let fitting: Vec<bool> = keys.iter().map(fits).collect();
        let take = |(key, fits): (Option<Key>, bool)| {
            let known = key.filter(|_| fits).and_then(|key| self.outcomes.get_mut(&key)?.pop_front());
            self.recalled += usize::from(known.is_some());
            known.map(|(_, outcome)| outcome).ok_or(key)
        };
        keys.into_iter().zip(fitting).map(take).collect()
    }

    /// `keys` has `None` for what was recalled.
    pub fn remember(&mut self, keys: &[Option<Key>], outcomes: &[Outcome]) {
        let fresh = keys.iter().zip(outcomes).filter(|(_, outcome)| **outcome != Outcome::Void);
        let fresh: Vec<_> = fresh.filter_map(|(key, outcome)| Some(((*key)?, outcome.clone()))).collect();
        if !fresh.is_empty() {
            self.append(&Entry::Round(keys.len(), fresh));
        }
    }

    /// Says what `--resume` found. The journal stays only if there is something left to go on with.
    pub fn close(self, is_finished: bool) -> Option<Finding> {
        if let Some(journal) = self.journal.filter(|_| is_finished) {
            journal.remove();
        }
        let message = match self.first_probe {
            Some((at, _)) => {
                format!("resumed: {} came from the run that began at {at:.0}", counted(self.recalled, "reading"))
            }
            None => "this plan has no unfinished run from the last day, so it ran from the start".to_owned(),
        };
        self.was_asked_to_resume.then(|| Finding::new(Check::Plan, Status::Skip, message))
    }
}
