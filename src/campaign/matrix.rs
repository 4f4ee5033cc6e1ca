//! A test of pairs: the planned flows first, and then whatever the diagnosis asks for.

use std::collections::VecDeque;
use std::time::Duration;

use itertools::Itertools;

use super::field::Field;
use super::rails::RailSearch;
use super::reruns::{Batch, Reruns};
use super::suite::Test;
use super::testbed::{Roster, Testbed};
use super::{Next, Stage, Window};
use crate::diagnose::{Cause, Diagnosis, Subject};
use crate::evidence::{Attempt, Entry, Flow, Ledger, Outcome, TestName};
use crate::finding::{Check, Finding, Status};
use crate::judgement::Measurement;
use crate::plan::Pairs;
use crate::protocol::measure::Traffic;

/// A link that comes and goes could keep the questions coming for ever.
const MOST_BATCHES: usize = 200;

pub struct Matrix {
    test: Test,
    field: Field,
    subject: Subject,
    pairs: Pairs,
    planned: Vec<Flow>,
    pub ledger: Ledger,
    queue: VecDeque<Vec<Flow>>,
    purpose: Purpose,
    batches: usize,
    reruns: Reruns,
    rails: RailSearch,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Planned,
    /// Needed whatever it costs, since without it a node could be blamed wrongly.
    Question,
    /// Runs while the budget lasts.
    Rerun,
    StrictOrdering,
    FindRail,
}

impl Matrix {
    pub fn new(testbed: &Testbed, test: &Test, field: Field, subject: Subject, pairs: &Pairs) -> Self {
        let budget = testbed.plan.tests.as_ref().and_then(|tests| tests.rerun_budget).map(|budget| budget.0);
        Self {
            planned: field.flows(pairs),
            ledger: Ledger::new(field.ends.len()),
            rails: RailSearch::new(testbed, test),
            reruns: Reruns::new(budget, test.window()),
            test: test.clone(),
            field,
            subject,
            pairs: pairs.clone(),
            queue: VecDeque::new(),
            purpose: Purpose::Planned,
            batches: 0,
        }
    }

    fn is_due(&self, flow: Flow) -> bool {
        !self.ledger.is_dropped(flow.from) && !self.ledger.is_dropped(flow.to)
    }

    fn unmeasured(&self) -> impl Iterator<Item = Flow> {
        self.planned.iter().copied().filter(|&flow| self.ledger.get(flow).is_none())
    }

    fn next_batch(&mut self) -> Option<Batch> {
        if self.rails.apply(&mut self.field) {
            self.planned = self.field.flows(&self.pairs);
        }
        let at_once = |flows, purpose| Batch::of(flows, usize::MAX, purpose);
        if let Some(batch) = at_once(self.unmeasured().filter(|&flow| self.is_due(flow)).collect(), Purpose::Planned) {
            return Some(batch);
        }
        let diagnosis = Diagnosis::new(&self.field.ends, &self.ledger);
        // A dropped port that could not be blamed gets its remaining flows after all, if its partners are sound.
        let is_cleared = |&flow: &Flow| diagnosis.is_in_play(flow) && diagnosis.has_reached_anyone(flow);
        at_once(diagnosis.reach_questions(), Purpose::Question)
            .or_else(|| at_once(self.rails.questions(&self.field, &self.ledger), Purpose::FindRail))
            .or_else(|| at_once(self.unmeasured().filter(is_cleared).collect(), Purpose::Question))
            .or_else(|| at_once(diagnosis.stand_ins(self.unmeasured()), Purpose::Question))
            .or_else(|| at_once(diagnosis.integrity_questions(), Purpose::Question))
            .or_else(|| self.reruns.next(&diagnosis, self.test.name == TestName::Bandwidth))
    }

    fn measurement(&self, entry: &Entry, cause: Cause, diagnosis: &Diagnosis<'_>) -> Measurement {
        let mark = diagnosis.mark(entry.flow);
        let status = match cause {
            _ if entry.corrupt => Status::Fail,
            Cause::Good if mark.is_some() => Status::Pass,
            Cause::Good => Status::Skip,
            Cause::NotRerun | Cause::SuspectPort => Status::Inconclusive,
            Cause::EndIsOut | Cause::SlowPort | Cause::AllSlow | Cause::Uplink | Cause::Path => Status::Fail,
        };
        let mut measurement = self.field.measurement(self.test.name, entry.flow, status);
        if let Some(best) = entry.judged().max_by(|a, b| a.score().total_cmp(&b.score())) {
            measurement.set_outcome(&best.outcome);
        }
        measurement.corrupt = entry.corrupt;
        if let Some(mark) = mark {
            measurement.set_mark(mark);
        }
        if entry.attempts.len() > 1 {
            measurement.attempts = entry.attempts.iter().map(Into::into).collect();
        }
        measurement
    }

    /// What was planned and is missing without a culprit to show for it.
    fn gaps(&self, diagnosis: &Diagnosis<'_>) -> Option<Finding> {
        let missing = self.unmeasured().filter(|&flow| diagnosis.is_in_play(flow)).count();
        let what = format!("left {missing} of its {} pairs unmeasured", self.planned.len());
        (missing > 0).then(|| self.test.finding(Status::Inconclusive, &what))
    }
}

impl Stage for Matrix {
    fn field(&self) -> &Field {
        &self.field
    }

    fn next(&mut self, is_settled: bool) -> Option<Next> {
        loop {
            if self.purpose == Purpose::Rerun && self.reruns.is_spent() {
                self.queue.clear();
            }
            while let Some(mut flows) = self.queue.pop_front() {
                flows.retain(|&flow| match self.purpose {
                    Purpose::Planned => self.is_due(flow),
                    _ => self.ledger.is_present(flow.from) && self.ledger.is_present(flow.to),
                });
                let relaxed_ordering = self.test.traffic.relaxed_ordering && self.purpose != Purpose::StrictOrdering;
                if !flows.is_empty() {
                    return Some(Next::Window(Window {
                        flows,
                        traffic: Traffic { relaxed_ordering, ..self.test.traffic },
                    }));
                }
            }
            if !is_settled || self.batches == MOST_BATCHES {
                return None;
            }
            self.batches += 1;
            let batch = self.next_batch()?;
            self.purpose = batch.purpose;
            self.queue = self.field.windows(batch.flows, batch.crowd).into();
        }
    }

    fn record(&mut self, window: Window, outcomes: Vec<Outcome>, took: Duration) {
        let crowd = window.flows.len();
        self.reruns.account(self.purpose, crowd, took);
        for (flow, outcome) in window.flows.into_iter().zip(outcomes) {
            let attempt =
                Attempt { outcome, crowd: crowd as u32, strict_ordering: self.purpose == Purpose::StrictOrdering };
            match self.purpose {
                Purpose::FindRail => self.rails.record(flow, &attempt),
                _ => self.ledger.record(flow, attempt),
            }
        }
    }

    fn windows_left(&self) -> usize {
        self.queue.len()
    }

    fn withdraw(&mut self, roster: &Roster) {
        for (end, withdrawn) in self.ledger.withdrawn.iter_mut().enumerate() {
            *withdrawn |= !self.field.is_listed(end, roster);
        }
    }

    fn hand_over(&self, roster: &mut Roster) {
        let diagnosis = Diagnosis::new(&self.field.ends, &self.ledger);
        let slow = diagnosis.slow_ports().map(|(end, _)| end).chain(diagnosis.faded_port()).collect_vec();
        for (end, rail) in self.field.rails.iter().enumerate() {
            if let (&[port], Some(rail)) = (self.field.ports(end), *rail) {
                roster.rails[port] = rail;
                roster.is_out[port] |= !diagnosis.is_usable(end);
                roster.is_slow[port] |= self.subject.check == Check::Bandwidth && slow.contains(&end);
            }
        }
    }

    fn conclude(self: Box<Self>, is_finished: bool) -> (Vec<Finding>, Vec<Measurement>) {
        let diagnosis = Diagnosis::new(&self.field.ends, &self.ledger);
        let mut findings = diagnosis.findings(&self.subject, is_finished);
        self.field.name_suspects(&diagnosis, &mut findings);
        findings.extend(self.gaps(&diagnosis).filter(|_| is_finished));
        findings.extend(self.rails.findings(&self.field, &self.subject));
        let on_one_network =
            |entry: &Entry| self.field.ends[entry.flow.from].network == self.field.ends[entry.flow.to].network;
        let entries =
            diagnosis.causes().filter(|(entry, _)| on_one_network(entry)).sorted_by_key(|(entry, _)| entry.flow);
        (findings, entries.map(|(entry, cause)| self.measurement(entry, cause, &diagnosis)).collect())
    }
}
