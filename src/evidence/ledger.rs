//! Every attempt of one test, in a form that is quick to ask questions of. It is only ever added to.

use std::collections::HashMap;

use super::{Fault, Outcome, Reading, Role};

/// A position in a test's list of ends. An end is usually one port.
pub type EndId = usize;

/// Higher is better, and a failure is zero: Gb/s for a rate, and messages per microsecond for a delay.
pub type Score = f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Flow {
    pub from: EndId,
    pub to: EndId,
}

impl Flow {
    /// The flow in which `end` has `role`.
    pub fn with(end: EndId, role: Role, partner: EndId) -> Self {
        match role {
            Role::Source => Self { from: end, to: partner },
            Role::Sink => Self { from: partner, to: end },
        }
    }

    pub fn end(self, role: Role) -> EndId {
        match role {
            Role::Source => self.from,
            Role::Sink => self.to,
        }
    }

    pub fn ends(self) -> [EndId; 2] {
        [self.from, self.to]
    }

    pub fn touches(self, end: EndId) -> bool {
        self.ends().contains(&end)
    }

    pub fn reversed(self) -> Self {
        Self { from: self.to, to: self.from }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub outcome: Outcome,
    /// How many flows ran at once, this one included.
    pub crowd: u32,
    /// Tried with relaxed ordering off, for comparison only.
    pub strict_ordering: bool,
}

impl Attempt {
    pub fn score(&self) -> Score {
        match self.outcome {
            Outcome::Read { reading: Reading::Rate { rate, .. }, .. } => rate.0,
            Outcome::Read { reading: Reading::Delay(delay), .. } => 1e-6 / delay.median.as_secs_f64().max(1e-9),
            Outcome::Failed { .. } | Outcome::Void => 0.0,
        }
    }

    pub fn fault(&self) -> Option<&Fault> {
        match &self.outcome {
            Outcome::Failed { fault, .. } => Some(fault),
            Outcome::Read { .. } | Outcome::Void => None,
        }
    }
}

/// All attempts at one flow.
#[derive(Debug)]
pub struct Entry {
    pub flow: Flow,
    pub attempts: Vec<Attempt>,
    pub best: Score,
    /// How many attempts ran alone.
    pub solos: usize,
    pub corrupt: bool,
}

impl Entry {
    pub fn judged(&self) -> impl DoubleEndedIterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| !attempt.strict_ordering)
    }

    /// Why it has no reading, if it has none.
    pub fn fault(&self) -> Option<&Fault> {
        self.judged().next_back()?.fault().filter(|_| self.best == 0.0)
    }
}

/// Whom an end has lately reached, and whom not.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    pub last_reached: Option<EndId>,
    /// The partners that failed since then.
    pub streak: Vec<EndId>,
    pub last_fault: Option<Fault>,
    /// It came back after a long streak, so a streak says little about it.
    has_recovered: bool,
}

impl Reach {
    pub const TELLING_STREAK: usize = 3;
}

pub struct Ledger {
    pub entries: Vec<Entry>,
    positions: HashMap<Flow, usize>,
    /// Positions in `entries`, for each end in each role.
    by_end: Vec<[Vec<usize>; 2]>,
    pub reach: Vec<Reach>,
    /// Why an end could not set itself up.
    pub broken: Vec<Option<Fault>>,
    /// Ends that left the test for a reason that another check reports.
    pub withdrawn: Vec<bool>,
}

impl Ledger {
    pub fn new(ends: usize) -> Self {
        Self {
            entries: Vec::new(),
            positions: HashMap::new(),
            by_end: vec![Default::default(); ends],
            reach: vec![Reach::default(); ends],
            broken: vec![None; ends],
            withdrawn: vec![false; ends],
        }
    }

    pub fn record(&mut self, flow: Flow, attempt: Attempt) {
        match &attempt.outcome {
            Outcome::Void => return,
            Outcome::Failed { at, fault } if fault.kind.is_local() => {
                self.broken[flow.end(*at)].get_or_insert_with(|| fault.clone());
                return;
            }
            Outcome::Failed { .. } | Outcome::Read { .. } => {}
        }
        let position = *self.positions.entry(flow).or_insert(self.entries.len());
        if position == self.entries.len() {
            self.entries.push(Entry { flow, attempts: Vec::with_capacity(1), best: 0.0, solos: 0, corrupt: false });
            Role::BOTH.into_iter().for_each(|role| self.by_end[flow.end(role)][role as usize].push(position));
        }
        if !attempt.strict_ordering {
            self.note_reach(flow, attempt.fault());
            let entry = &mut self.entries[position];
            entry.best = entry.best.max(attempt.score());
            entry.solos += usize::from(attempt.crowd == 1);
        }
        let entry = &mut self.entries[position];
        entry.corrupt |= matches!(attempt.outcome, Outcome::Read { corrupt: true, .. });
        entry.attempts.push(attempt);
    }

    fn note_reach(&mut self, flow: Flow, fault: Option<&Fault>) {
        for (end, partner) in [(flow.from, flow.to), (flow.to, flow.from)] {
            let reach = &mut self.reach[end];
            match fault {
                None => {
                    reach.has_recovered |= reach.streak.len() >= Reach::TELLING_STREAK;
                    reach.last_reached = Some(partner);
                    reach.streak.clear();
                }
                Some(fault) => {
                    reach.last_fault = Some(fault.clone());
                    if !reach.streak.contains(&partner) {
                        reach.streak.push(partner);
                    }
                }
            }
        }
    }

    pub fn get(&self, flow: Flow) -> Option<&Entry> {
        self.positions.get(&flow).map(|&position| &self.entries[position])
    }

    pub fn of(&self, end: EndId, role: Role) -> impl ExactSizeIterator<Item = &Entry> + Clone {
        self.by_end[end][role as usize].iter().map(|&position| &self.entries[position])
    }

    pub fn is_present(&self, end: EndId) -> bool {
        !self.withdrawn[end] && self.broken[end].is_none()
    }

    /// Whether more planned flows with this end would only wait for timeouts.
    pub fn is_dropped(&self, end: EndId) -> bool {
        let reach = &self.reach[end];
        let good_partners = reach.streak.iter().filter(|&&partner| self.reach[partner].last_reached.is_some());
        let is_hopeless =
            good_partners.count() >= Reach::TELLING_STREAK || reach.streak.len() >= 2 * Reach::TELLING_STREAK;
        !self.is_present(end) || (is_hopeless && !reach.has_recovered)
    }
}
