//! A run held against the runs before it.

mod changes;
mod diff;
mod rates;
mod standard;
mod summary;

pub use diff::diff;
use itertools::Itertools;
use jiff::Timestamp;
pub use standard::FEWEST_RUNS;
use standard::{Standard, WINDOW};
pub use summary::Summary;

use crate::finding::{Check, Finding, Status};
use crate::judgement::{Judgement, TrendPoint};
use crate::plan::Regression;
use crate::tally::median;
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
}

impl Past<'_> {
    pub fn findings(&self, record: &Judgement, now: &Summary, settings: &Regression) -> Vec<Finding> {
        let earlier = self.pinned.iter().map(|&(run, _)| run).chain(self.runs.iter().copied());
        let earlier = earlier.sorted_by_key(|run| run.started).collect_vec();
        let mut findings =
            changes::changes(now, &earlier, if settings.fail_on_change { Status::Fail } else { Status::Warn });
        // A run that was cut short may not have met the partners that would clear a port.
        for figures in now.tests.iter().filter(|_| !record.interrupted) {
            if let Some((_, name)) = self.pinned.filter(|(pinned, _)| pinned.like(figures).is_none()) {
                let message = format!("{name} has no {} test with these settings to compare with", figures.test);
                let finding = Finding::new(Check::Regression, Status::Inconclusive, message);
                findings.push(finding.advise("use the same size, duration, queue pairs and rdma section in both"));
                continue;
            }
            let standard = Standard {
                pinned: self.pinned,
                runs: self.runs.iter().filter_map(|&run| Some((run, run.like(figures)?))).collect(),
                since: self.since,
                tolerance: settings.tolerance.unwrap_or(TOLERANCE).fraction(),
            };
            findings.extend(rates::judge(record, figures, &standard));
        }
        findings
    }

    /// When the runs started that the standard is taken from. Deleting the latest would let a long spell of failures
    /// wear it away, and deleting the first would let it follow a drift down.
    pub fn standard_runs(&self) -> Vec<Timestamp> {
        let passing = self.runs.iter().copied().filter(|run| run.can_be_baseline());
        let latest = passing.clone().rev().take(WINDOW);
        let in_use = latest.clone().flat_map(|run| &run.tests).unique_by(|figures| (figures.test, &figures.settings));
        let first = in_use.flat_map(|figures| {
            passing.clone().filter(|run| Some(run.started) >= self.since && run.like(figures).is_some()).take(WINDOW)
        });
        first.chain(latest).chain(self.pinned.map(|(run, _)| run)).map(|run| run.started).collect()
    }

    pub fn last_tested(&self, node: &str) -> Option<Timestamp> {
        self.runs.iter().rfind(|run| run.has_tested(node)).map(|run| run.started)
    }

    /// The first of the run's tests, over the latest runs that it can be compared with.
    pub fn trend(&self, record: &Judgement, now: &Summary) -> Vec<TrendPoint> {
        let about_rates = record.findings.iter().filter(|f| matches!(f.check, Check::Bandwidth | Check::Regression));
        let followed = about_rates.flat_map(|finding| &finding.nodes).unique().take(TREND_NODES).collect_vec();
        let point = |run: &Summary, verdict| {
            let rates = run.like(now.tests.first()?)?.by_node();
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
