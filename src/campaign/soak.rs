//! Every port sends and receives for a long time. Each flow's worst interval is then judged like any other matrix.

use std::collections::{BTreeMap, HashMap};
use std::iter::successors;
use std::time::Duration;

use super::field::Field;
use super::matrix::Matrix;
use super::suite::Test;
use super::testbed::{Roster, Testbed};
use super::{Next, Stage, Window};
use crate::diagnose::Subject;
use crate::evidence::{Attempt, EndId, Flow, Outcome};
use crate::finding::Finding;
use crate::judgement::Measurement;
use crate::plan::Pairs;
use crate::protocol::measure::{Pattern, Traffic};

pub struct Soak {
    matrix: Matrix,
    flows: Vec<Flow>,
    traffic: Traffic,
    intervals_left: u32,
    is_soaking: bool,
    counters_are_due: bool,
    worst: BTreeMap<Flow, Attempt>,
}

impl Soak {
    pub fn new(testbed: &Testbed, test: &Test, field: Field, subject: Subject, intervals: u32) -> Self {
        // Reruns follow at once and are short, so they find the cards still hot.
        let pattern = Pattern::Stream { window: None, in_step: false };
        let reruns = Test { traffic: Traffic { pattern, ..test.traffic }, ..test.clone() };
        Self {
            flows: field.flows(&Pairs::Ring),
            matrix: Matrix::new(testbed, &reruns, field, subject, &Pairs::Ring),
            traffic: test.traffic,
            intervals_left: intervals,
            is_soaking: true,
            counters_are_due: false,
            worst: BTreeMap::new(),
        }
    }

    /// Joins the neighbours of each end that is out, so that they go on sending and receiving.
    fn close_ring(&mut self) {
        let next: HashMap<EndId, EndId> = self.flows.iter().map(|flow| (flow.from, flow.to)).collect();
        let is_present = |end: &EndId| self.matrix.ledger.is_present(*end);
        let bridge = |&Flow { from, to }: &Flow| {
            let to = successors(Some(to), |end| next.get(end).copied()).find(is_present)?;
            (from != to).then_some(Flow { from, to })
        };
        self.flows = self.flows.iter().filter(|flow| is_present(&flow.from)).filter_map(bridge).collect();
    }

    fn stop_soaking(&mut self) {
        self.is_soaking = false;
        std::mem::take(&mut self.worst)
            .into_iter()
            .for_each(|(flow, attempt)| self.matrix.ledger.record(flow, attempt));
    }
}

impl Stage for Soak {
    fn field(&self) -> &Field {
        self.matrix.field()
    }

    fn next(&mut self, is_settled: bool) -> Option<Next> {
        if !self.is_soaking {
            return self.matrix.next(is_settled);
        }
        if !is_settled {
            return None;
        }
        if std::mem::take(&mut self.counters_are_due) {
            return Some(Next::ReadCounters);
        }
        self.close_ring();
        if self.intervals_left == 0 || self.flows.is_empty() {
            self.stop_soaking();
            return self.matrix.next(is_settled);
        }
        self.intervals_left -= 1;
        Some(Next::Window(Window { flows: self.flows.clone(), traffic: self.traffic }))
    }

    fn record(&mut self, window: Window, outcomes: Vec<Outcome>, took: Duration) {
        if !self.is_soaking {
            return self.matrix.record(window, outcomes, took);
        }
        self.counters_are_due = self.intervals_left > 0;
        let crowd = window.flows.len() as u32;
        let badness =
            |attempt: &Attempt| (matches!(attempt.outcome, Outcome::Read { corrupt: true, .. }), -attempt.score());
        for (flow, outcome) in window.flows.into_iter().zip(outcomes).filter(|(_, outcome)| *outcome != Outcome::Void) {
            let attempt = Attempt { outcome, crowd, strict_ordering: false };
            if attempt.fault().is_some_and(|fault| fault.kind.is_local()) {
                self.matrix.ledger.record(flow, attempt);
            } else if self.worst.get(&flow).is_none_or(|worst| badness(&attempt) > badness(worst)) {
                self.worst.insert(flow, attempt);
            }
        }
    }

    fn windows_left(&self) -> usize {
        self.intervals_left as usize + self.matrix.windows_left()
    }

    fn withdraw(&mut self, roster: &Roster) {
        self.matrix.withdraw(roster);
    }

    fn conclude(mut self: Box<Self>, is_finished: bool) -> (Vec<Finding>, Vec<Measurement>) {
        self.stop_soaking();
        Box::new(self.matrix).conclude(is_finished)
    }
}
