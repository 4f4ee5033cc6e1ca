//! Which flows that were slow among others run again, among how many, and for how long.

use std::time::Duration;

use crate::acceptance::model::Flow;
use crate::acceptance::record::Purpose;
use crate::stats::median;

/// The default budget is this, and `PLANNED_TIMES` what the planned rounds took.
const BASE_BUDGET: Duration = Duration::from_secs(60);
/// Enough to clear every pair of a fabric that is oversubscribed about as many times.
const PLANNED_TIMES: u32 = 8;
const FIRST_SAMPLE: usize = 8;
/// Rounds that may still run once the budget is spent, so that a fault in plain sight is named.
const GRACE: usize = 96;

#[derive(Clone)]
pub struct Reruns {
    budget: Option<Duration>,
    /// Reruns have a node in one flow at a time, so a round of them holds no more.
    largest_round: usize,
    /// What the planned rounds would have taken at that pace.
    planned_took: Duration,
    spent: Duration,
    grace: usize,
    /// How many flows ran at once in the latest pass over the slow ones.
    concurrency: usize,
    /// The latest sample's size, and how many flows were known to be slow alone before it.
    sampled: Option<(usize, usize)>,
}

impl Reruns {
    pub fn new(budget: Option<Duration>, nodes: usize) -> Self {
        Self {
            budget,
            largest_round: (nodes / 2).max(1),
            planned_took: Duration::ZERO,
            spent: Duration::ZERO,
            grace: GRACE,
            concurrency: 1,
            sampled: None,
        }
    }

    pub fn account(&mut self, purpose: Purpose, concurrency: usize, took: Duration) {
        if purpose == Purpose::Planned {
            self.planned_took += took * concurrency.div_ceil(self.largest_round) as u32;
            self.concurrency = self.concurrency.max(concurrency.min(self.largest_round));
        } else {
            self.spent += took;
        }
    }

    pub fn is_spent(&self) -> bool {
        self.spent >= self.budget.unwrap_or(BASE_BUDGET + PLANNED_TIMES * self.planned_took)
    }

    /// How many of `wanted` rounds may run.
    pub fn afford(&mut self, wanted: usize) -> usize {
        if !self.is_spent() {
            return wanted;
        }
        let rounds = wanted.min(self.grace);
        self.grace -= rounds;
        rounds
    }

    /// `crowded` holds each flow with its score as a share of its threshold. Gives the flows to run, and how many at once.
    ///
    /// A sample runs alone, and the next is twice as large for as long as they show faults, whose culprits then explain
    /// the rest. Once a sample recovers, all run again with as many fewer at once as they were slow.
    pub fn next(&mut self, mut crowded: Vec<(Flow, f64)>, slow_alone: usize) -> (Vec<Flow>, usize) {
        // Shuffled, because rounds in their planned order would collide in the same way. Seeded, so that runs repeat.
        fastrand::Rng::with_seed(crowded.len() as u64).shuffle(&mut crowded);
        let size = match self.sampled {
            _ if crowded.is_empty() => return (Vec::new(), 1),
            Some((size, before)) if slow_alone > before => Some(2 * size),
            Some(_) if !self.is_spent() => None,
            _ => Some(FIRST_SAMPLE),
        };
        self.sampled = size.map(|size| (size, slow_alone));
        let Some(size) = size else {
            let share = median(crowded.iter().map(|(_, share)| *share)).unwrap_or(1.0).clamp(0.125, 0.5);
            self.concurrency = ((self.concurrency as f64 * share) as usize).max(1);
            return (crowded.into_iter().map(|(flow, _)| flow).collect(), self.concurrency);
        };
        // The slowest, where a fault hides among congestion, and as many again from all over.
        let half = (size / 2).min(crowded.len());
        let (anywhere, rest) = crowded.split_at_mut(half);
        rest.sort_by(|a, b| a.1.total_cmp(&b.1));
        (anywhere.iter().chain(rest.iter()).take(size).map(|(flow, _)| *flow).collect(), 1)
    }
}
