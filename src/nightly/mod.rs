//! A run as one of a series: what is read before it, and how that bears on its verdict.

mod allocation;
mod prepared;
#[cfg(test)]
mod regression_tests;
mod retest;

use std::collections::HashSet;
use std::error::Error;
use std::path::Path;

use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;

pub use prepared::{Lookback, PreparedRun};

use crate::accept::{self, Setup};
use crate::event::Listener;
use crate::finding::{Check, Finding, Status, Verdict, merge_alike};
use crate::history::{self, History, Stored, Warn};
use crate::judgement::{Judgement, Skipped, moment};
use crate::plan::{Day, Plan, Waiver};
use crate::regression::{FEWEST_RUNS, Past, Summary};
use crate::tally::grouped;
use crate::{hostset, targets, waiver};

/// More than a year of nights.
const KEEP: usize = 400;
const SECONDS_PER_DAY: i64 = 86_400;

pub struct Series {
    /// As it was written, before a retest or a budget narrowed it.
    plan: Plan,
    history: Option<History>,
    /// Real runs for a real run, and simulated ones for a simulated run.
    runs: Vec<Stored>,
    pinned: Option<Summary>,
    waivers: Vec<waiver::Resolved>,
    excluded: HashSet<String>,
    pub skipped: Vec<Skipped>,
    pub retest_of: Option<Timestamp>,
}

impl Series {
    /// Whatever is wrong with the history, the baseline or the waivers shows here, before any connection.
    pub fn open(
        setup: &Setup,
        history: Option<History>,
        baseline: Option<&Path>,
        warn: Warn<'_>,
    ) -> Result<Self, Box<dyn Error>> {
        let (plan, simulated) = (&setup.plan, setup.scenario.is_some());
        let mut runs = match &history {
            Some(history) if history.exists() => history.runs(warn)?,
            _ => Vec::new(),
        };
        runs.retain(|run| run.summary.simulated == simulated);
        let in_plan = plan.regression.baseline.as_deref().map(|run| (run, setup.directory.as_path()));
        let pinned = baseline.map(|run| (run, Path::new(""))).or(in_plan).map(|(run, directory)| {
            let summary = Summary::of(&history::open(run, directory, history.as_ref(), warn)?);
            match unfit_as_baseline(&summary, simulated) {
                Some(why) => Err(format!("{} cannot be the baseline: {why}", run.display()).into()),
                None => Ok::<_, Box<dyn Error>>(summary),
            }
        });
        let resolve = |waiver: &Waiver| -> Result<_, Box<dyn Error>> {
            let nodes = targets::resolve(&waiver.nodes, &[""; 0], &setup.directory)?;
            Ok(waiver::Resolved::new(waiver, nodes, &setup.names))
        };
        let (pinned, waivers) = (pinned.transpose()?, plan.waivers.iter().map(resolve).try_collect()?);
        let excluded = targets::resolve(&plan.exclude, &[""; 0], &setup.directory)?.into_iter().collect();
        Ok(Self { plan: plan.clone(), history, runs, pinned, waivers, excluded, skipped: Vec::new(), retest_of: None })
    }

    pub fn has_standard(&self) -> bool {
        self.pinned.is_some() || self.runs.iter().filter(|run| run.summary.can_be_baseline()).count() >= FEWEST_RUNS
    }

    /// Where the last sample ended. With no history to say, each day has a turn of its own.
    pub fn turn(&self) -> u64 {
        let today = || (Timestamp::now().as_second() / SECONDS_PER_DAY) as u64;
        self.runs.iter().rev().find_map(|run| run.summary.next_turn).unwrap_or_else(today)
    }

    pub fn run(&self, setup: &Setup, listener: Listener<'_>) -> Judgement {
        let mut record = accept::run(setup, listener);
        (record.plan, record.retest_of) = (self.plan.clone(), self.retest_of);
        record.skipped.extend(self.skipped.iter().cloned());

        let past = self.past();
        record.skipped.iter_mut().for_each(|skipped| skipped.last_tested = past.last_tested(&skipped.node));
        let now = (self.history.is_some() || self.pinned.is_some()).then(|| Summary::of(&record));
        let regressions = now.as_ref().map(|now| past.findings(&record, now, &self.plan.regression));
        record.findings.extend(regressions.into_iter().flatten());
        self.note_omissions(&mut record);

        record.findings = self.waived(&record);
        record.settle_verdict();
        record.trend = now.map(|now| past.trend(&record, &now)).unwrap_or_default();
        record
    }

    fn past(&self) -> Past<'_> {
        let since = self.plan.regression.since.and_then(|day| day.0.to_zoned(TimeZone::system()).ok());
        Past {
            runs: self.runs.iter().map(|run| &run.summary).collect(),
            pinned: self.pinned.as_ref().map(|run| (run, "the baseline")),
            since: since.map(|midnight| midnight.timestamp()),
            excluded: Some(&self.excluded),
        }
    }

    fn waived(&self, record: &Judgement) -> Vec<Finding> {
        let today = Day(record.started.to_zoned(TimeZone::system()).date());
        merge_alike(waiver::apply(record.findings.clone(), &self.waivers, today))
    }

    fn note_omissions(&self, record: &mut Judgement) {
        // A retest that passes says that the faults are gone, which it cannot know of a node that it skipped.
        let status = if self.retest_of.is_some() { Status::Inconclusive } else { Status::Skip };
        let alike =
            grouped(record.skipped.iter().map(|skipped| ((&skipped.reason, skipped.last_tested), &skipped.node)));
        for ((reason, last_tested), nodes) in alike {
            let last = match last_tested {
                Some(when) => format!("; last tested {}", moment(when)),
                None if self.history.is_some() => "; not tested in any stored run".to_owned(),
                None => String::new(),
            };
            let message = format!("skipped {}: {reason}{last}", hostset::fold(nodes));
            record.findings.push(Finding::new(Check::Plan, status, message));
        }
        let skipped = hostset::fold(record.skipped.iter().map(|skipped| &skipped.node));
        let rest = self.retest_of.map(|when| format!("what did not fail on {} (this is a retest)", moment(when)));
        record.not_tested.splice(..0, rest.into_iter().chain((!skipped.is_empty()).then_some(skipped)));
    }

    pub fn prepare(&self) -> Result<(), anyhow::Error> {
        self.history.as_ref().map_or(Ok(()), History::prepare)
    }

    pub fn store(&self, record: &Judgement, warn: Warn<'_>) -> Result<(), anyhow::Error> {
        let Some(history) = &self.history else { return Ok(()) };
        let stored = history.store(record)?;
        let keep = self.plan.history.keep.map_or(KEEP, |count| count.0 as usize);
        let mut past = self.past();
        past.runs.push(&stored.summary);
        history.prune(&self.runs, &stored, keep, &past.standard_runs(&stored.summary), warn);
        Ok(())
    }
}

fn unfit_as_baseline(run: &Summary, is_for_simulation: bool) -> Option<&'static str> {
    match run {
        Summary { verdict: Verdict::Fail | Verdict::Incomplete, .. } => Some("it did not pass"),
        Summary { is_retest: true, .. } => Some("it is a retest"),
        Summary { simulated: true, .. } if !is_for_simulation => Some("it is simulated"),
        Summary { simulated: false, .. } if is_for_simulation => Some("it is real, and this run is simulated"),
        _ => None,
    }
}
