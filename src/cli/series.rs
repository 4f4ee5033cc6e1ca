//! The part of `run` that looks back: history, baseline and retest; and the Slurm allocation that it may take first.

use std::error::Error;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::formats::FormatArgs;
use super::progress;
use super::stored::warn;
use crate::accept::Setup;
use crate::finding::{Check, Status, Verdict};
use crate::history::{self, History};
use crate::nightly::{Series, allocation, retest};
use crate::plan::Plan;
use crate::sys::interrupt;
use crate::text::printable;

#[derive(Default, clap::Args)]
pub struct SeriesArgs {
    /// Store the run in this directory, and check it for regression against those before it
    #[arg(long, value_name = "DIR")]
    history: Option<PathBuf>,

    /// Check for regression against this passing run: a JSON file, or a run in the history
    #[arg(long, value_name = "RUN")]
    pub baseline: Option<PathBuf>,
}

impl SeriesArgs {
    fn history(&self, plan: Option<&Plan>, directory: &Path) -> Option<History> {
        let in_plan = || Some(directory.join(plan?.history.dir.as_ref()?));
        self.history.clone().or_else(in_plan).map(|dir| History::at(&dir))
    }

    pub fn open(&self, setup: Setup) -> Result<(Setup, Series), Box<dyn Error>> {
        let history = self.history(Some(&setup.plan), &setup.directory);
        let series = Series::open(&setup, history, self.baseline.as_deref(), &warn)?;
        Ok((Setup { turn: series.turn(), ..setup }, series))
    }

    pub fn retest(&self, run: &Path, plan_file: Option<&Path>) -> Result<(Setup, Series), Box<dyn Error>> {
        let (written, here) = (plan_file.map(Plan::load).transpose()?, Path::new(""));
        let directory = plan_file.and_then(Path::parent).unwrap_or(here);
        let earlier = history::open(run, here, self.history(written.as_ref(), directory).as_ref(), &warn)?;
        let refuse = |why: &str| Err(printable(&format!("cannot retest {}: {why}", run.display())).into());
        let mut plan = written.unwrap_or_else(|| earlier.plan.clone());
        if earlier.verdict == Verdict::Pass {
            return refuse("it passed");
        } else if plan.simulate.is_some() != earlier.simulated {
            return refuse("only one of it and the plan is simulated");
        }
        let everyone: Vec<String> = earlier.planned_nodes().map(str::to_owned).collect();
        let (whole, mut series) = self.open(Setup::new(plan.clone(), directory, &everyone, &[])?)?;
        // A changed fact names its node and no port.
        let of_rates = earlier.findings.iter().filter(|f| f.nodes.is_empty() || !f.ports.is_empty());
        let has_regressed = of_rates.map(|f| (f.check, f.status)).contains(&(Check::Regression, Status::Fail));
        if has_regressed && !series.has_standard() {
            return refuse("it failed `regression`, so give the --history or --baseline that it was held to");
        }
        series.retest_of = Some(earlier.started);
        let narrowed = retest::narrow(&mut plan, &whole, &earlier);
        // The plan's groups may name nodes that the retest leaves out.
        let others: Vec<String> = everyone.iter().filter(|name| !narrowed.contains(name)).cloned().collect();
        Ok((Setup { turn: whole.turn, ..Setup::new(plan, directory, &everyone, &others)? }, series))
    }
}

/// Runs a plan with a progress bar, and stores and writes its report even after Ctrl-C.
pub fn carry_out(mut setup: Setup, mut series: Series, output: &FormatArgs) -> Result<Verdict, Box<dyn Error>> {
    series.prepare()?;
    if let Some(mut salloc) = allocation::take(&mut setup, &mut series.skipped)? {
        return Err(format!("allocate: cannot run salloc: {}", salloc.exec()).into());
    }
    interrupt::install();
    let record = progress::watch(|listener| series.run(&setup, listener));
    let stored = series.store(&record, &warn);
    output.show(&record, None)?;
    stored?;
    Ok(record.verdict)
}
