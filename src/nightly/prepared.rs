//! The steps from a plan to a stored record, which the command and the library share.

use std::error::Error;
use std::path::Path;
use std::process::Command;

use itertools::Itertools;

use super::{Series, allocation, retest};
use crate::accept::{Setup, load_plan};
use crate::event::Listener;
use crate::finding::{Check, Status, Verdict};
use crate::history::{self, History, Warn};
use crate::judgement::Judgement;
use crate::plan::Plan;

/// Where earlier runs are, in place of what the plan says.
pub struct Lookback<'a> {
    pub history: Option<&'a Path>,
    pub baseline: Option<&'a Path>,
    pub warn: Warn<'a>,
}

impl Lookback<'_> {
    /// As the plan says, and with no warnings.
    pub const PLANNED: Self = Self { history: None, baseline: None, warn: &|_| {} };

    fn history(&self, plan: Option<&Plan>, directory: &Path) -> Option<History> {
        let in_plan = || Some(directory.join(plan?.history.dir.as_ref()?));
        self.history.map(Path::to_owned).or_else(in_plan).map(|dir| History::at(&dir))
    }
}

/// A run that is ready to start. Making one only reads.
pub struct PreparedRun {
    pub setup: Setup,
    series: Series,
}

impl PreparedRun {
    pub fn open(setup: Setup, lookback: &Lookback<'_>) -> Result<Self, Box<dyn Error>> {
        let history = lookback.history(Some(&setup.plan), &setup.directory);
        let series = Series::open(&setup, history, lookback.baseline, lookback.warn)?;
        Ok(Self { setup: Setup { turn: series.turn(), ..setup }, series })
    }

    /// For what failed in `run`, under the plan in `plan_file` or else the run's own.
    pub fn retest(run: &Path, plan_file: Option<&Path>, lookback: &Lookback<'_>) -> Result<Self, Box<dyn Error>> {
        let (written, here) = (plan_file.map(load_plan).transpose()?, Path::new(""));
        let directory = plan_file.and_then(Path::parent).unwrap_or(here);
        let earlier = history::open(run, here, lookback.history(written.as_ref(), directory).as_ref(), lookback.warn)?;
        let refuse = |why: &str| Err(format!("cannot retest {}: {why}", run.display()).into());
        let mut plan = written.unwrap_or_else(|| earlier.plan.clone());
        if earlier.verdict == Verdict::Pass {
            return refuse("it passed");
        } else if plan.simulate.is_some() != earlier.simulated {
            return refuse("only one of it and the plan is simulated");
        }
        let everyone: Vec<String> = earlier.planned_nodes().map(str::to_owned).collect();
        let Self { setup: whole, mut series } =
            Self::open(Setup::new(plan.clone(), directory, &everyone, &[])?, lookback)?;
        // A changed fact names its node and no port.
        let of_rates = earlier.findings.iter().filter(|f| f.nodes.is_empty() || !f.ports.is_empty());
        let has_regressed = of_rates.map(|f| (f.check, f.status)).contains(&(Check::Regression, Status::Fail));
        if has_regressed && !series.has_standard() {
            return refuse("it failed `regression`, so give the --history or --baseline that it was held to");
        }
        series.retest_of = Some(earlier.started);
        let narrowed = retest::narrow(&mut plan, &whole, &earlier);
        if let Some(why) = plan.tests.iter().flat_map(|tests| &tests.jobs).find_map(|job| job.env.variables().err()) {
            return refuse(&format!("{why}, so name the plan too"));
        }
        // The plan's groups may name nodes that the retest leaves out.
        let others: Vec<String> = everyone.iter().filter(|name| !narrowed.contains(name)).cloned().collect();
        Ok(Self { setup: Setup { turn: whole.turn, ..Setup::new(plan, directory, &everyone, &others)? }, series })
    }

    /// The `salloc` that is to take this process's place, if the plan asks for nodes that are not yet held.
    pub fn allocate(&mut self) -> Result<Option<Command>, Box<dyn Error>> {
        // Nodes are not taken from jobs for a run that could not be stored.
        self.series.prepare()?;
        allocation::take(&mut self.setup, &mut self.series.skipped)
    }

    /// Runs the plan and stores its record. The inner error leaves a record that is still worth reporting.
    pub fn carry_out(
        &self,
        listener: Listener<'_>,
        warn: Warn<'_>,
    ) -> Result<(Judgement, Result<(), anyhow::Error>), anyhow::Error> {
        self.series.prepare()?;
        let record = self.series.run(&self.setup, listener);
        let stored = self.series.store(&record, warn);
        Ok((record, stored))
    }
}
