//! Every attempt of one test, and what each element of a path has been seen to carry, and when.

use std::hash::BuildHasher;
use std::time::Duration;

use hashbrown::{DefaultHashBuilder, HashTable};
use itertools::Itertools;
use smallvec::SmallVec;

use crate::acceptance::model::{Element, EndpointId, Field, Flow};
use crate::acceptance::record::evidence::{Fault, Outcome, Reading, Role, Score};
use crate::units::Gbps;

/// Rounds are numbered from 1 across all segments, so 0 means "never".
pub type Moment = u32;

/// A large run has millions, and nearly all are a rate with its data intact. Those take no allocation.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    gbps: f32,
    window_us: u16,
    other: Option<Box<Outcome>>,
    pub at: Moment,
    /// How many flows ran at once, this one included.
    pub concurrency: u32,
    /// It shared no part with another flow.
    pub is_isolated: bool,
    /// It was part of the test's own pattern.
    pub is_planned: bool,
}

impl Attempt {
    pub fn new(outcome: Outcome, at: Moment, concurrency: u32, is_isolated: bool, is_planned: bool) -> Self {
        let (gbps, window_us) = match outcome {
            Outcome::Read { reading: Reading::Rate { rate, window }, .. } => (rate.0 as f32, window.as_micros() as u16),
            _ => (0.0, 0),
        };
        let plain = Self { gbps, window_us, other: None, at, concurrency, is_isolated, is_planned };
        if plain.outcome() == outcome { plain } else { Self { other: Some(Box::new(outcome)), ..plain } }
    }

    pub fn outcome(&self) -> Outcome {
        let (rate, window) = (Gbps(self.gbps.into()), Duration::from_micros(self.window_us.into()));
        self.other
            .as_deref()
            .cloned()
            .unwrap_or(Outcome::Read { reading: Reading::Rate { rate, window }, corrupt: false })
    }

    pub fn score(&self) -> Score {
        self.other.as_deref().map_or(self.gbps.into(), score)
    }

    pub fn is_corrupt(&self) -> bool {
        matches!(self.other.as_deref(), Some(Outcome::Read { corrupt: true, .. }))
    }

    pub fn fault(&self) -> Option<&Fault> {
        if let Outcome::Failed { fault, .. } = self.other.as_deref()? { Some(fault) } else { None }
    }
}

pub fn score(outcome: &Outcome) -> Score {
    match outcome {
        Outcome::Read { reading: Reading::Rate { rate, .. }, .. } => rate.0,
        Outcome::Read { reading: Reading::Delay(delay), .. } => 1e-6 / delay.median.as_secs_f64().max(1e-9),
        Outcome::Failed { .. } | Outcome::Void => 0.0,
    }
}

/// All attempts at one flow, oldest first. There is at least one.
#[derive(Debug)]
pub struct Entry {
    pub flow: Flow,
    pub attempts: SmallVec<[Attempt; 1]>,
}

impl Entry {
    /// Its best score, less glitches of timing. Those are above `most`, where most of its attempts are not.
    pub fn best_within(&self, most: Score) -> Score {
        let scores = self.attempts.iter().map(Attempt::score);
        let is_usual = 2 * scores.clone().filter(|&score| score > most).count() >= self.attempts.len();
        scores.filter(|&score| is_usual || score <= most).fold(0.0, f64::max)
    }

    pub fn latest(&self) -> &Attempt {
        &self.attempts[self.attempts.len() - 1]
    }

    pub fn best(&self) -> Score {
        self.attempts.iter().map(Attempt::score).fold(0.0, f64::max)
    }

    pub fn is_corrupt(&self) -> bool {
        self.attempts.iter().any(Attempt::is_corrupt)
    }
}

/// A flow that showed an element at work.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub at: Moment,
    pub flow: Flow,
}

/// What one element has done.
#[derive(Clone, Debug, Default)]
pub struct Track {
    /// The scores that no later one has matched: the best first, the latest last.
    scores: SmallVec<[(Score, Sighting); 1]>,
    /// Anything got through, data or acknowledgements.
    pub alive: Option<Sighting>,
    /// Data arrived unchanged.
    pub intact: Option<Sighting>,
}

impl Track {
    /// The last time that it scored this much.
    pub fn reached(&self, score: Score) -> Option<Sighting> {
        self.scores.iter().rfind(|(reached, _)| *reached >= score).map(|(_, sighting)| *sighting)
    }

    pub fn best(&self) -> Score {
        self.scores.first().map_or(0.0, |(score, _)| *score)
    }

    pub fn best_flow(&self) -> Option<Flow> {
        self.scores.first().map(|(_, sighting)| sighting.flow)
    }

    fn note(&mut self, score: Score, sighting: Sighting) {
        let unmatched = self.scores.iter().rposition(|(earlier, _)| *earlier > score).map_or(0, |last| last + 1);
        self.scores.truncate(unmatched);
        self.scores.push((score, sighting));
    }
}

pub struct Ledger {
    pub entries: Vec<Entry>,
    /// Positions in `entries`, by the hash of their flows.
    positions: HashTable<u32>,
    hasher: DefaultHashBuilder,
    /// Positions in `entries`, for each endpoint in each role.
    by_endpoint: Vec<[Vec<u32>; 2]>,
    tracks: Vec<Track>,
    /// Why an endpoint could not set itself up.
    pub broken: Vec<Option<Fault>>,
}

impl Ledger {
    pub fn new(field: &Field) -> Self {
        Self {
            entries: Vec::new(),
            positions: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
            by_endpoint: vec![Default::default(); field.endpoints.len()],
            tracks: vec![Track::default(); field.element_count()],
            broken: vec![None; field.endpoints.len()],
        }
    }

    /// Growing would read every entry again, in no order.
    pub fn reserve(&mut self, flows: usize) {
        let (entries, hasher) = (&self.entries, &self.hasher);
        self.positions.reserve(flows, |&at| hasher.hash_one(entries[at as usize].flow));
    }

    /// Attempts have to come in the order of their time.
    pub fn add(&mut self, field: &Field, flow: Flow, attempt: Attempt) {
        match &attempt.outcome() {
            Outcome::Void => return,
            Outcome::Failed { at, fault } if fault.kind.is_local() => {
                self.broken[flow.end(*at)].get_or_insert_with(|| fault.clone());
                return;
            }
            Outcome::Failed { .. } => {}
            Outcome::Read { corrupt, .. } => {
                let (sighting, path) = (Sighting { at: attempt.at, flow }, field.path(flow));
                for &element in &path {
                    let track = &mut self.tracks[field.index(element)];
                    track.note(attempt.score(), sighting);
                    track.intact = if *corrupt { track.intact } else { Some(sighting) };
                }
                for &element in &field.there_and_back(flow, path) {
                    self.tracks[field.index(element)].alive = Some(sighting);
                }
            }
        }
        let (entries, hash) = (&self.entries, |flow: Flow| self.hasher.hash_one(flow));
        let flow_at = |&at: &u32| entries[at as usize].flow;
        let slot = self.positions.entry(hash(flow), |at| flow_at(at) == flow, |at| hash(flow_at(at)));
        let position = *slot.or_insert(entries.len() as u32).get();
        if position as usize == self.entries.len() {
            self.entries.push(Entry { flow, attempts: SmallVec::new() });
            Role::BOTH.into_iter().for_each(|role| self.by_endpoint[flow.end(role)][role as usize].push(position));
        }
        self.entries[position as usize].attempts.push(attempt);
    }

    /// A ledger of only the entries for which `is_kept`, by position, holds.
    pub fn keeping(self, field: &Field, is_kept: &[bool]) -> Self {
        let kept = self.entries.into_iter().zip(is_kept).filter(|(_, is_kept)| **is_kept);
        let attempts = kept.flat_map(|(Entry { flow, attempts }, _)| attempts.into_iter().map(move |one| (flow, one)));
        let mut ledger = Self::new(field);
        attempts.sorted_by_key(|(_, attempt)| attempt.at).for_each(|(flow, attempt)| ledger.add(field, flow, attempt));
        ledger
    }

    pub fn position(&self, flow: Flow) -> Option<usize> {
        let found = self.positions.find(self.hasher.hash_one(flow), |&at| self.entries[at as usize].flow == flow);
        found.map(|&position| position as usize)
    }

    pub fn get(&self, flow: Flow) -> Option<&Entry> {
        self.position(flow).map(|position| &self.entries[position])
    }

    /// When the flow was last tried.
    pub fn tried_at(&self, flow: Flow) -> Moment {
        self.get(flow).map_or(0, |entry| entry.latest().at)
    }

    /// An endpoint's flows in one role or, where the roles are one, in both.
    pub fn of(&self, field: &Field, endpoint: EndpointId, role: Role) -> impl Iterator<Item = &Entry> + Clone {
        let [own, other] = [role, role.other()].map(|role| &self.by_endpoint[endpoint][role as usize][..]);
        let other = if field.is_symmetric { other } else { &[] };
        own.iter().chain(other).map(|&position| &self.entries[position as usize])
    }

    pub fn track(&self, field: &Field, element: Element) -> &Track {
        &self.tracks[field.index(element)]
    }
}
