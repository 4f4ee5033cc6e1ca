//! A run held against the runs before it.

mod ageing;
mod changes;
mod diff;
mod figures;
mod gone;
mod rates;
mod standard;
mod summary;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

pub use diff::diff;
use figures::Scoring;
use itertools::Itertools;
use jiff::Timestamp;
use standard::Standard;
pub use standard::{FEWEST_RUNS, Floor};
pub use summary::Summary;

use crate::acceptance::judge::finding::{Check, Code, Finding, Status};
use crate::acceptance::judge::judgement::{Judgement, TestRecord, TrendPoint};
use crate::acceptance::plan::{Rdma, Regression};
use crate::acceptance::record::evidence::Role;
use crate::hosts::hostset;
use crate::hosts::node::PortName;
use crate::stats::median;
use crate::units::{Gbps, Percent};

/// Healthy ports repeat to well within this, and a fall of 5% is well past it.
const TOLERANCE: Percent = Percent(3.0);
const TREND_RUNS: usize = 90;
const TREND_NODES: usize = 4;

/// What a run is compared with. A simulated run and a real one are never put in one of these.
#[derive(Default)]
pub struct Past<'a> {
    /// Oldest first.
    pub runs: Vec<&'a Summary>,
    /// With what to call it.
    pub pinned: Option<(&'a Summary, &'a str)>,
    /// Earlier than this, a run sets no standard.
    pub since: Option<Timestamp>,
    /// The nodes of the plan's `exclude`. `None` where no plan says which nodes and tests are due.
    pub excluded: Option<&'a HashSet<String>>,
}

impl<'a> Past<'a> {
    /// The thresholds that earlier runs set for a test, by port and then by `Role`.
    pub fn floors(
        &self,
        test: &TestRecord,
        rdma: &Rdma,
        ports: &[&PortName],
        settings: &Regression,
    ) -> Vec<[Option<Floor>; 2]> {
        let Some(scoring) = Scoring::of(test.test) else { return vec![[None, None]; ports.len()] };
        let tolerance = settings.tolerance.unwrap_or(TOLERANCE).fraction();
        Standard::new(self, &figures::settings(test, rdma)).floors(ports, test.pairs.as_ref(), scoring, tolerance)
    }

    fn each_test<'r>(
        &self,
        record: &'r Judgement,
        settings: &Regression,
    ) -> Vec<(&'r TestRecord, Vec<[Option<Floor>; 2]>)> {
        let ports = record.ports.iter().map(|port| &port.name).collect_vec();
        // A run that was cut short may not have met the partners that would clear a port.
        let tests = record.tests.iter().filter(|_| !record.interrupted);
        tests.map(|test| (test, self.floors(test, &record.plan.rdma, &ports, settings))).collect()
    }

    /// Ports and pairs that have become slower, judged from the record's figures alone.
    pub fn falls(&self, record: &Judgement, settings: &Regression) -> Vec<Finding> {
        let tests = self.each_test(record, settings);
        tests.iter().flat_map(|(test, floors)| rates::judge(record, test.test, floors)).collect()
    }

    /// What could not be compared, and why.
    pub fn notes(&self, record: &Judgement, now: &Summary, settings: &Regression) -> Vec<Finding> {
        let has_common_test = |run: &Summary| now.figures.iter().any(|own| run.like(&own.settings).is_some());
        let note = |(test, floors): (&TestRecord, Vec<[Option<Floor>; 2]>)| {
            let figures = now.like(&figures::settings(test, &record.plan.rdma))?;
            let measured = record.ports.iter().zip(&floors).cartesian_product(Role::BOTH);
            let measured = measured.filter(|((port, _), role)| figures.level(&port.name, *role).is_some());
            let (judged, unjudged): (Vec<_>, Vec<_>) =
                measured.partition(|((_, floors), role)| floors[*role as usize].is_some());
            let nodes = hostset::fold(unjudged.iter().map(|((port, _), _)| &port.name.node));
            let (code, status, why) = match self.pinned {
                _ if unjudged.is_empty() => return None,
                Some((run, name)) if !run.tests.contains(&test.test) && has_common_test(run) => {
                    (Code::HistoryShort, Status::Skip, format!("{name} did not have this test"))
                }
                Some((run, name)) if run.like(&figures.settings).is_none() => {
                    (Code::BaselineUnfit, Status::Inconclusive, format!("{name} has no such test with these settings"))
                }
                Some((_, name)) if judged.is_empty() => {
                    (Code::BaselineUnfit, Status::Inconclusive, format!("{name} has none of these ports"))
                }
                Some((_, name)) => (Code::HistoryShort, Status::Skip, format!("{name} has no figure for them")),
                None => {
                    let why = format!("that takes {FEWEST_RUNS} good runs with these test settings");
                    (Code::HistoryShort, Status::Skip, why)
                }
            };
            let message = format!("{} of {nodes} was not checked for regression: {why}", test.test);
            Some(Finding { test: Some(test.test), ..Finding::of(code, status, message) })
        };
        self.each_test(record, settings).into_iter().filter_map(note).collect()
    }

    /// Facts that have changed, nodes, ports and tests that have gone, and cables that have aged.
    pub fn changes(&self, record: &Judgement, now: &Summary, settings: &Regression) -> Vec<Finding> {
        let status = if settings.fail_on_change { Status::Fail } else { Status::Warn };
        let mut recent = self.earlier();
        recent.retain(|run| self.since.is_none_or(|since| run.started >= since));
        let ageing = ageing::findings(record, now, &recent);
        [changes::changes(now, &self.earlier(), status), gone::findings(self, record, now), ageing].concat()
    }

    pub fn findings(&self, record: &Judgement, now: &Summary, settings: &Regression) -> Vec<Finding> {
        [self.changes(record, now, settings), self.falls(record, settings), self.notes(record, now, settings)].concat()
    }

    /// Oldest first, the pinned run among them.
    fn earlier(&self) -> Vec<&'a Summary> {
        let runs = self.pinned.iter().map(|&(run, _)| run).chain(self.runs.iter().copied());
        runs.sorted_by_key(|run| run.started).collect()
    }

    /// When the runs started that the next run will be held to. `now` is the last of `runs`.
    pub fn standard_runs(&self, now: &Summary) -> HashSet<Timestamp> {
        let mut needed: HashSet<_> = gone::witnesses(self, now).into_iter().collect();
        needed.extend(self.pinned.map(|(run, _)| run.started));
        let latest = self.runs.iter().rev().filter(|run| run.can_be_baseline()).take(standard::WINDOW);
        for (settings, alike) in latest.flat_map(|run| &run.figures).into_group_map_by(|figures| &figures.settings) {
            let standard = Standard::new(self, settings);
            let ports = alike.iter().flat_map(|figures| &figures.ports).map(|(port, _)| port).unique();
            needed.extend(ports.flat_map(|port| standard.runs_of(port)));
        }
        needed
    }

    pub fn last_tested(&self, node: &str) -> Option<Timestamp> {
        self.runs.iter().rfind(|run| run.has_tested(node)).map(|run| run.started)
    }

    /// The first of the run's tests, over the latest runs that it can be compared with.
    pub fn trend(&self, record: &Judgement, now: &Summary) -> Vec<TrendPoint> {
        let about_rates = record.findings.iter().filter(|f| matches!(f.check, Check::Bandwidth | Check::Regression));
        let followed = about_rates.flat_map(|finding| &finding.nodes).unique().take(TREND_NODES).collect_vec();
        let point = |run: &Summary, verdict| {
            let rates = run.like(&now.one_way().next()?.settings)?.by_node();
            Some(TrendPoint {
                started: run.started,
                verdict,
                median_gbps: Gbps(median(rates.values().map(|rate| rate.0))?),
                lowest_gbps: rates.values().copied().reduce(Gbps::min)?,
                nodes: followed.iter().filter_map(|&node| Some((node.clone(), *rates.get(node.as_str())?))).collect(),
            })
        };
        let earlier = self.runs.iter().rev().filter(|run| !run.is_retest).filter_map(|run| point(run, run.verdict));
        let mut points = point(now, record.verdict).into_iter().chain(earlier).take(TREND_RUNS).collect_vec();
        points.reverse();
        points
    }
}
