//! A run as one of a series: the history and the baseline that it is held to, and its own place in that history.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Shelf;
use crate::acceptance::judge::finding::Verdict;
use crate::acceptance::judge::judgement::Judgement;
use crate::acceptance::judge::regression::{FEWEST_RUNS, Past, Summary};
use crate::acceptance::plan::Plan;
use crate::acceptance::record::Record;
use crate::acceptance::store::history::{History, Stored, Warn};

/// More than a year of nights.
const KEEP: usize = 400;
const SECONDS_PER_DAY: i64 = 86_400;

pub struct Series {
    history: Option<History>,
    /// Real runs for a real run, and simulated ones for a simulated run.
    runs: Vec<Stored>,
    pinned: Option<Summary>,
}

impl Series {
    /// Whatever is wrong with the history or the baseline shows here, before any connection. The baseline comes with
    /// the directory that its path starts from.
    pub fn open(
        history: Option<History>,
        baseline: Option<(PathBuf, &Path)>,
        is_simulated: bool,
        warn: Warn<'_>,
    ) -> Result<Self> {
        let mut runs = match &history {
            Some(history) if history.exists() => history.runs(warn)?,
            _ => Vec::new(),
        };
        runs.retain(|run| run.summary.simulated == is_simulated);
        let mut pinned = None;
        if let Some((run, directory)) = baseline {
            let baseline = Shelf { history: history.as_ref(), warn }.open(&run, directory)?.judgement;
            if let Some(why) = unfit_as_baseline(&baseline, is_simulated) {
                bail!("{} cannot be the baseline: {why}", run.display());
            }
            pinned = Some(Summary { is_retest: false, ..Summary::of(&baseline) });
        }
        Ok(Self { history, runs, pinned })
    }

    /// Leaves out the run that started then, and all later ones.
    pub fn forget_from(&mut self, started: Timestamp) {
        self.runs.retain(|run| run.summary.started < started);
    }

    pub fn has_standard(&self) -> bool {
        self.pinned.is_some() || self.runs.iter().filter(|run| run.summary.can_be_baseline()).count() >= FEWEST_RUNS
    }

    /// Where the last sample ended. With no history to say, each day has a turn of its own.
    pub fn turn(&self) -> u64 {
        let today = || (Timestamp::now().as_second() / SECONDS_PER_DAY) as u64;
        self.runs.iter().rev().find_map(|run| run.summary.next_turn).unwrap_or_else(today)
    }

    /// `None` with neither a history nor a baseline, since only those turn on the regression check.
    pub fn past<'a>(&'a self, plan: &Plan, excluded: &'a HashSet<String>) -> Option<Past<'a>> {
        let since = plan.regression.since.and_then(|day| day.0.to_zoned(TimeZone::system()).ok());
        (self.history.is_some() || self.pinned.is_some()).then(|| Past {
            runs: self.runs.iter().map(|run| &run.summary).collect(),
            pinned: self.pinned.as_ref().map(|run| (run, "the baseline")),
            since: since.map(|midnight| midnight.timestamp()),
            excluded: Some(excluded),
        })
    }

    pub fn prepare(&self) -> Result<()> {
        self.history.as_ref().map_or(Ok(()), History::prepare)
    }

    pub fn store(&self, judgement: &Judgement, record: &Record, warn: Warn<'_>) -> Result<()> {
        let excluded = record.latest().opening.criteria.excluded.iter().cloned().collect();
        let (Some(history), Some(mut past)) = (&self.history, self.past(&judgement.plan, &excluded)) else {
            return Ok(());
        };
        let stored = history.store(judgement, |out| super::write(record, out))?;
        let keep = judgement.plan.history.keep.map_or(KEEP, |count| count.0 as usize);
        past.runs.push(&stored.summary);
        history.prune(&self.runs, &stored, keep, &past.standard_runs(&stored.summary), warn);
        Ok(())
    }
}

fn unfit_as_baseline(run: &Judgement, is_for_simulation: bool) -> Option<&'static str> {
    match run {
        Judgement { verdict: Verdict::Fail | Verdict::Incomplete, .. } => Some("it did not pass"),
        Judgement { retest_of: Some(_), id: None, .. } => Some("it is a retest of only some nodes"),
        Judgement { simulated: true, .. } if !is_for_simulation => Some("it is simulated"),
        Judgement { simulated: false, .. } if is_for_simulation => Some("it is real, and this run is simulated"),
        _ => None,
    }
}
