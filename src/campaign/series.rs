//! Windows that are fixed in advance and run once, for tests whose figures are not diagnosed pair by pair.

use std::collections::VecDeque;

use itertools::Itertools;

use super::field::Field;
use super::suite::Test;
use super::testbed::Roster;
use super::{Next, Window};
use crate::evidence::{Flow, Outcome};
use crate::finding::{Check, Finding, Status};
use crate::judgement::Measurement;
use crate::tally::grouped;
use crate::text::some_of;

pub struct Series {
    pub test: Test,
    pub field: Field,
    pub waiting: VecDeque<Window>,
    pub done: Vec<(Window, Vec<Outcome>)>,
}

impl Series {
    pub fn new(test: &Test, field: Field, windows: impl IntoIterator<Item = Window>) -> Self {
        let waiting = windows.into_iter().filter(|window| !window.flows.is_empty()).collect();
        Self { test: test.clone(), field, waiting, done: Vec::new() }
    }

    pub fn next(&mut self) -> Option<Next> {
        self.waiting.pop_front().map(Next::Window)
    }

    /// A flow that failed because its port went down has that finding already.
    pub fn withdraw(&mut self, roster: &Roster) {
        let flows = self.done.iter_mut().flat_map(|(window, outcomes)| window.flows.iter().zip(outcomes));
        for (flow, outcome) in flows.filter(|(_, outcome)| matches!(outcome, Outcome::Failed { .. })) {
            if !self.field.is_listed(flow.from, roster) || !self.field.is_listed(flow.to, roster) {
                *outcome = Outcome::Void;
            }
        }
    }

    pub fn measurement(&self, flow: Flow, outcome: &Outcome, status: Status) -> Measurement {
        let status = if matches!(outcome, Outcome::Read { corrupt: false, .. }) { status } else { Status::Fail };
        let mut measurement = self.field.measurement(self.test.name, flow, status);
        measurement.set_outcome(outcome);
        measurement
    }

    /// Flows that failed, arrived changed or lost their agent. One window cannot say which end is to blame.
    pub fn mishaps(&self) -> Vec<Finding> {
        let outcomes = self.done.iter().flat_map(|(window, outcomes)| window.flows.iter().zip(outcomes));
        let classified = outcomes.filter_map(|(flow, outcome)| {
            let kind = match outcome {
                Outcome::Read { corrupt: false, .. } => return None,
                Outcome::Read { .. } => (Check::Integrity, Status::Fail, "data arrived changed".to_owned()),
                Outcome::Failed { fault, .. } => (fault.kind.check(), Status::Fail, fault.text.clone()),
                Outcome::Void => (self.test.check(), Status::Inconclusive, "a node or its link was lost".to_owned()),
            };
            Some((kind, *flow))
        });
        let finding = |((check, status, what), flows): ((Check, Status, String), Vec<Flow>)| {
            let name = |flow: Flow| {
                format!("{} to {}", self.field.ends[flow.from].node_name, self.field.ends[flow.to].node_name)
            };
            let pairs = some_of(flows.into_iter().unique().map(name));
            Finding::new(check, status, format!("in the {} test, {what}: {pairs}", self.test.name))
                .advise("run the bandwidth test on these nodes, which can tell who is at fault")
        };
        grouped(classified).into_iter().map(finding).collect()
    }
}
