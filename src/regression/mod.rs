//! A run held against the runs before it.

mod changes;
mod rates;
mod standard;
mod summary;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use standard::Standard;
pub use standard::{FEWEST_RUNS, WINDOW};
pub use summary::Summary;

use crate::finding::{Check, Finding, Status, merge_alike};
use crate::hostset;
use crate::plan::Regression;
use crate::record::{Record, TrendPoint};
use crate::tally::median;
use crate::units::{Gbps, Percent};

/// Healthy ports repeat to well within this, and a fall of 5% is well past it.
const TOLERANCE: Percent = Percent(3.0);
const TREND_RUNS: usize = 90;
const TREND_NODES: usize = 4;

/// What a run is compared with. A simulated run and a real one are never put in one of these.
pub struct Past<'a> {
    /// Oldest first.
    pub runs: Vec<&'a Summary>,
    /// With what to call it.
    pub pinned: Option<(&'a Summary, &'a str)>,
}

impl Past<'_> {
    pub fn findings(&self, record: &Record, now: &Summary, settings: &Regression) -> Vec<Finding> {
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
            let since = settings.since.and_then(|day| day.0.to_zoned(TimeZone::system()).ok());
            let standard = Standard {
                pinned: self.pinned,
                runs: self.runs.iter().filter_map(|&run| Some((run, run.like(figures)?))).collect(),
                since: since.map_or(Timestamp::MIN, |midnight| midnight.timestamp()),
                tolerance: settings.tolerance.unwrap_or(TOLERANCE).fraction(),
            };
            findings.extend(rates::judge(record, figures, &standard));
        }
        findings
    }

    pub fn last_tested(&self, node: &str) -> Option<Timestamp> {
        self.runs.iter().rfind(|run| run.has_tested(node)).map(|run| run.started)
    }

    /// The first of the run's tests, over the latest runs that it can be compared with.
    pub fn trend(&self, record: &Record, now: &Summary) -> Vec<TrendPoint> {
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

/// What is slower, different, newly failing or mended in `after`.
pub fn diff(before: &Record, after: &Record, tolerance: Option<Percent>) -> Vec<Finding> {
    let (was, is) = (Summary::of(before), Summary::of(after));
    let past = Past { runs: Vec::new(), pinned: Some((&was, "the first run")) };
    let mut findings = past.findings(after, &is, &Regression { tolerance, ..Regression::default() });
    findings.extend(
        failures_only_in(after, before)
            .map(|finding| Finding { message: format!("newly failing: {}", finding.message), ..finding }),
    );
    for mut finding in failures_only_in(before, after) {
        // A run vouches only for what it tested.
        let is_general = finding.nodes.is_empty();
        finding.nodes.retain(|name| is.has_tested(name));
        let was_checked = after.findings.iter().any(|f| f.check == finding.check && f.status == Status::Pass);
        if was_checked && !is_general && !finding.nodes.is_empty() {
            let mended = Finding::new(finding.check, Status::Pass, format!("no longer failing: {}", finding.message));
            findings.push(Finding { nodes: finding.nodes, ..mended });
        }
    }
    let untested = was.nodes.iter().filter(|&(name, node)| node.was_tested && !is.has_tested(name));
    let untested = hostset::fold(untested.map(|(name, _)| name));
    let gap = (!untested.is_empty()).then(|| format!("the second run did not test {untested}"));
    findings.extend(gap.map(|message| Finding::new(Check::Regression, Status::Skip, message)));
    merge_alike(findings)
}

/// Each run's `regression` findings are left out, since they are about other runs.
fn failures_only_in<'a>(run: &'a Record, other: &'a Record) -> impl Iterator<Item = Finding> {
    let is_failure = |finding: &&Finding| finding.status == Status::Fail && finding.check != Check::Regression;
    let mut known = HashSet::new();
    for finding in other.findings.iter().filter(|finding| finding.waived || is_failure(finding)) {
        known.extend(finding.nodes.iter().map(|node| (finding.check, Some(node.clone()))));
        known.extend(finding.nodes.is_empty().then_some((finding.check, None)));
    }
    run.findings.iter().filter(is_failure).cloned().filter_map(move |mut finding| {
        let is_new_and_general = finding.nodes.is_empty() && !known.contains(&(finding.check, None));
        finding.nodes.retain(|node| !known.contains(&(finding.check, Some(node.clone()))));
        finding.ports.retain(|port| finding.nodes.contains(&port.node));
        (is_new_and_general || !finding.nodes.is_empty()).then_some(finding)
    })
}
