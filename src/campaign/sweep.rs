//! Bandwidth at each message size. It shows a shape, and judges only that every size gets through.

use std::time::Duration;

use itertools::Itertools;

use super::field::Field;
use super::series::Series;
use super::suite::Test;
use super::testbed::Roster;
use super::{Next, Stage, Window};
use crate::evidence::{Flow, Outcome};
use crate::finding::{Finding, Status};
use crate::judgement::Measurement;
use crate::plan::Pairs;
use crate::protocol::measure::Traffic;
use crate::units::Bytes;

pub struct Sweep(Series);

impl Sweep {
    pub fn new(test: &Test, field: Field, pairs: Option<&Pairs>, sizes: &[Bytes]) -> Self {
        let first_pair = |ends: Vec<_>| Some(Flow { from: *ends.first()?, to: *ends.get(1)? });
        let flows = match pairs {
            Some(pairs) => field.flows(pairs),
            None => field.networks().into_iter().filter_map(first_pair).collect(),
        };
        let windows = field.windows(flows, usize::MAX).into_iter().cartesian_product(sizes);
        let windows = windows.map(|(flows, &size)| Window { flows, traffic: Traffic { size, ..test.traffic } });
        Self(Series::new(test, field, windows))
    }
}

impl Stage for Sweep {
    fn field(&self) -> &Field {
        &self.0.field
    }

    fn next(&mut self, _is_settled: bool) -> Option<Next> {
        self.0.next()
    }

    fn record(&mut self, window: Window, outcomes: Vec<Outcome>, _took: Duration) {
        self.0.done.push((window, outcomes));
    }

    fn windows_left(&self) -> usize {
        self.0.waiting.len()
    }

    fn withdraw(&mut self, roster: &Roster) {
        self.0.withdraw(roster);
    }

    fn conclude(self: Box<Self>, _is_finished: bool) -> (Vec<Finding>, Vec<Measurement>) {
        let series = &self.0;
        let mut measurements = Vec::new();
        for (window, outcomes) in &series.done {
            for (&flow, outcome) in window.flows.iter().zip(outcomes) {
                let size_bytes = Some(window.traffic.size);
                measurements.push(Measurement { size_bytes, ..series.measurement(flow, outcome, Status::Skip) });
            }
        }
        let mut findings = series.mishaps();
        let sizes = measurements.iter().filter_map(|measurement| measurement.size_bytes).minmax().into_option();
        if let Some((smallest, largest)) = sizes.filter(|_| findings.is_empty()) {
            findings
                .push(series.test.finding(Status::Pass, &format!("carried every size from {smallest} to {largest}")));
        }
        (findings, measurements)
    }
}
