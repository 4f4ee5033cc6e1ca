//! Which slow flows to run again, among how many others, and for how long.

use std::time::Duration;

use itertools::Itertools;

use super::matrix::Purpose;
use crate::diagnose::{Cause, Diagnosis};
use crate::evidence::{Entry, Flow};

/// The default budget is this, and twice what the planned flows took.
const BASE_BUDGET: Duration = Duration::from_secs(60);
/// Flows that take no longer than this alone are simply all run alone.
const CHEAP: Duration = Duration::from_secs(5);
const SAMPLE: usize = 32;
/// Each pass has at most this share of the last one's crowd.
const THINNING: usize = 4;
/// Attempts alone before a path is called slow.
const SOLOS_PER_PATH: usize = 3;
/// Each new partner can raise a new question.
const WIDENINGS: usize = 4;
const STRICT_TRIALS: usize = 16;

pub struct Batch {
    pub flows: Vec<Flow>,
    /// The most flows that may run at once.
    pub crowd: usize,
    pub purpose: Purpose,
}

impl Batch {
    pub fn of(flows: Vec<Flow>, crowd: usize, purpose: Purpose) -> Option<Self> {
        let flows = if purpose == Purpose::Planned { flows } else { flows.into_iter().unique().collect() };
        (!flows.is_empty()).then_some(Self { flows, crowd, purpose })
    }
}

pub struct Reruns {
    budget: Option<Duration>,
    planned_took: Duration,
    spent: Duration,
    windows: u32,
    usual_window: Duration,
    /// How many flows ran at once in the latest pass over the slow ones.
    crowd: usize,
    widenings: usize,
    /// The latest sample's size, and how many flows were known to be slow alone before it.
    sampled: Option<(usize, usize)>,
    /// Windows that may still run once the budget is spent: for ports, and for the last sample of pairs.
    grace: [usize; 2],
    has_tried_strict: bool,
}

impl Reruns {
    pub fn new(budget: Option<Duration>, usual_window: Duration) -> Self {
        Self {
            budget,
            planned_took: Duration::ZERO,
            spent: Duration::ZERO,
            windows: 0,
            usual_window,
            crowd: 1,
            widenings: 0,
            sampled: None,
            grace: [SAMPLE; 2],
            has_tried_strict: false,
        }
    }

    pub fn account(&mut self, purpose: Purpose, crowd: usize, took: Duration) {
        self.windows += 1;
        if purpose == Purpose::Planned {
            self.planned_took += took;
            self.crowd = self.crowd.max(crowd);
        } else {
            self.spent += took;
        }
    }

    fn left(&self) -> Duration {
        self.budget.unwrap_or(BASE_BUDGET + 2 * self.planned_took).saturating_sub(self.spent)
    }

    pub fn is_spent(&self) -> bool {
        self.left().is_zero()
    }

    fn windows_in(&self, time: Duration) -> usize {
        let average = (self.planned_took + self.spent).checked_div(self.windows).unwrap_or_default();
        time.div_duration_f64(average.max(self.usual_window)) as usize
    }

    pub fn next(&mut self, diagnosis: &Diagnosis<'_>, may_try_strict: bool) -> Option<Batch> {
        self.alone(diagnosis.first_port_questions(), 0)
            .or_else(|| self.widen(diagnosis))
            .or_else(|| self.alone(diagnosis.port_questions(), 0))
            .or_else(|| self.alone(diagnosis.crossing_questions(), 0))
            .or_else(|| self.slow_pairs(diagnosis))
            .or_else(|| self.second_opinions(diagnosis))
            .or_else(|| self.alone(diagnosis.fading_questions(), 0))
            .or_else(|| self.strict_ordering(diagnosis).filter(|_| may_try_strict))
    }

    /// Past the budget, only a spread sample of them, and only while the given grace lasts.
    fn alone(&mut self, flows: Vec<Flow>, grace: usize) -> Option<Batch> {
        if !self.is_spent() {
            return Batch::of(flows, 1, Purpose::Rerun);
        }
        let flows = spread(&flows, self.grace[grace]);
        self.grace[grace] -= flows.len();
        Batch::of(flows, 1, Purpose::Question)
    }

    fn widen(&mut self, diagnosis: &Diagnosis<'_>) -> Option<Batch> {
        let batch =
            Batch::of(diagnosis.further_pairs(), usize::MAX, Purpose::Question).filter(|_| self.widenings < WIDENINGS);
        self.widenings += usize::from(batch.is_some());
        batch
    }

    fn slow_pairs(&mut self, diagnosis: &Diagnosis<'_>) -> Option<Batch> {
        let open = diagnosis.caused_by(Cause::NotRerun).collect_vec();
        let cheap = self.windows_in(CHEAP.min(self.left()));
        if open.is_empty() {
            // Their cause is known, but a figure taken alone is the one worth keeping.
            let crowded = diagnosis.caused_by(Cause::Uplink).filter(|entry| entry.solos == 0 && entry.best > 0.0);
            return Batch::of(flows_of(crowded), 1, Purpose::Rerun).filter(|batch| batch.flows.len() <= cheap);
        }
        if open.len() <= cheap {
            return Batch::of(flows_of(open), 1, Purpose::Rerun);
        }
        if !self.is_spent() {
            // A sample that stays slow shows a fault, which a larger one may explain without running every flow.
            let slow_alone =
                diagnosis.causes().filter(|(entry, cause)| entry.solos > 0 && *cause != Cause::Good).count();
            let size = match self.sampled {
                None => Some(SAMPLE),
                Some((size, before)) => (slow_alone > before).then_some(2 * size),
            };
            if let Some(size) = size {
                self.sampled = Some((size, slow_alone));
                return Batch::of(sample(open, size), 1, Purpose::Rerun);
            }
            let affordable = open.len().div_ceil(self.windows_in(self.left() / 2).max(1));
            let crowd = affordable.max(self.crowd / THINNING);
            if crowd == 1 || crowd <= self.crowd / 2 {
                self.crowd = crowd;
                return Batch::of(flows_of(open), crowd, Purpose::Rerun);
            }
        }
        let last_sample = sample(open, std::mem::take(&mut self.grace[1]));
        Batch::of(last_sample, 1, Purpose::Question)
    }

    /// One slow attempt may have been bad luck.
    fn second_opinions(&mut self, diagnosis: &Diagnosis<'_>) -> Option<Batch> {
        let paths = diagnosis.caused_by(Cause::Path).collect_vec();
        // With so many, the verdict does not hang on any one of them.
        let wanted = if paths.len() <= SAMPLE { SOLOS_PER_PATH } else { 1 };
        self.alone(flows_of(paths.into_iter().filter(|entry| entry.solos < wanted)), 0)
    }

    fn strict_ordering(&mut self, diagnosis: &Diagnosis<'_>) -> Option<Batch> {
        let is_first = !std::mem::replace(&mut self.has_tried_strict, true);
        let slow = diagnosis.telling_flows().filter(|entry| is_first && entry.best > 0.0);
        Batch::of(flows_of(slow.take(STRICT_TRIALS)), 1, Purpose::StrictOrdering)
    }
}

fn flows_of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Vec<Flow> {
    entries.into_iter().map(|entry| entry.flow).collect()
}

/// The slowest, where a fault hides among congestion, and as many again from all over.
fn sample(mut entries: Vec<&Entry>, size: usize) -> Vec<Flow> {
    entries.sort_by(|a, b| a.best.total_cmp(&b.best));
    let flows = flows_of(entries);
    let (slowest, rest) = flows.split_at((size / 2).min(flows.len()));
    [slowest.to_vec(), spread(rest, size - slowest.len())].concat()
}

/// Random, because rounds have a pattern that a fixed stride could fall in with. Seeded, so that runs repeat.
fn spread(flows: &[Flow], size: usize) -> Vec<Flow> {
    fastrand::Rng::with_seed(flows.len() as u64).choose_multiple(flows.iter().copied(), size)
}
