//! The steps from a plan to a stored judgement, which the command and the library share.

use std::collections::HashSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, anyhow, bail};
use itertools::Itertools;
use jiff::Timestamp;

use super::{Setup, allocation, load_plan};
use crate::acceptance::judge;
use crate::acceptance::judge::finding::{Check, Code, Finding, Status, Verdict};
use crate::acceptance::judge::judgement::Judgement;
use crate::acceptance::plan::Plan;
use crate::acceptance::record::{Occasion, Record};
use crate::acceptance::run::event::{Event, Listener};
use crate::acceptance::store::history::{History, Warn};
use crate::acceptance::store::{self, Recorder, Series, Shelf, day_of};
use crate::remote::fleet::Departure;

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

    fn series(&self, plan: &Plan, directory: &Path, is_simulated: bool) -> Result<Series> {
        let baseline = self.baseline.map(Path::to_owned);
        let baseline =
            baseline.map(|run| (run, Path::new(""))).or(plan.regression.baseline.clone().map(|run| (run, directory)));
        Series::open(self.history(Some(plan), directory), baseline, is_simulated, self.warn)
    }

    /// Judges a stored run again, by its own plan or by the one in `plan_file`. No node is reached.
    pub fn judge_again(&self, run: &Path, plan_file: Option<&Path>) -> Result<(Judgement, Record)> {
        let (written, here) = (plan_file.map(load_plan).transpose()?, Path::new(""));
        let directory = plan_file.and_then(Path::parent).unwrap_or(here);
        let history = self.history(written.as_ref(), directory);
        let record = Shelf { history: history.as_ref(), warn: self.warn }.open(run, here)?.into_record()?;
        let opening = &record.latest().opening;
        let criteria = match plan_file.zip(written) {
            Some((file, plan)) => super::setup::criteria_for(opening, plan, file)?,
            None => opening.criteria.clone(),
        };
        // A stored plan's paths were relative to a directory that is not known here.
        let own = if plan_file.is_some() { criteria.plan.clone() } else { Plan::default() };
        let mut series = self.series(&own, directory, opening.simulated)?;
        series.forget_from(opening.started);
        let excluded = criteria.excluded.iter().cloned().collect();
        let now = Timestamp::now();
        let judgement = judge::judge(&record, &criteria, series.past(&criteria.plan, &excluded).as_ref(), day_of(now));
        Ok((Judgement { judged_again: Some(now), ..judgement }, record))
    }
}

/// A run that is ready to start. Making one only reads.
pub struct PreparedRun {
    pub setup: Setup,
    series: Series,
    occasion: Occasion,
    /// What it goes on from.
    earlier: Record,
}

/// What is left of a run.
pub struct Sequel {
    pub judgement: Judgement,
    pub record: Record,
    /// In the state directory. The verdict stands without it, as where the home directory is full.
    pub kept: Result<()>,
    /// In the history. An error here leaves a judgement that is still worth reporting.
    pub stored: Result<()>,
    /// The report need not wait for it.
    pub departure: Departure,
}

impl PreparedRun {
    pub fn open(setup: Setup, lookback: &Lookback<'_>) -> Result<Self> {
        let series = lookback.series(&setup.criteria.plan, &setup.directory, setup.scenario.is_some())?;
        Ok(Self {
            setup: Setup { turn: series.turn(), ..setup },
            series,
            occasion: Occasion::Run,
            earlier: Record::default(),
        })
    }

    /// Goes on from this plan's unfinished run, if it has one.
    pub fn resume(&mut self) {
        self.occasion = Occasion::Resume;
        self.earlier = store::unfinished(&self.setup.opening(Occasion::Resume)).unwrap_or_default();
    }

    /// For what failed in `run`, under the plan in `plan_file` or else the run's own. Without the run's observations
    /// there is nothing to join, so everything is measured.
    pub fn retest(run: &Path, plan_file: Option<&Path>, lookback: &Lookback<'_>) -> Result<Self> {
        let (written, here) = (plan_file.map(load_plan).transpose()?, Path::new(""));
        let directory = plan_file.and_then(Path::parent).unwrap_or(here);
        let history = lookback.history(written.as_ref(), directory);
        let opened = Shelf { history: history.as_ref(), warn: lookback.warn }.open(run, here)?;
        let (earlier, refuse) =
            (opened.judgement.clone(), |why: &str| anyhow!("cannot retest {}: {why}", run.display()));
        let plan = written.unwrap_or_else(|| earlier.plan.clone());
        if earlier.verdict == Verdict::Pass {
            bail!(refuse("it passed"));
        } else if plan.simulate.is_some() != earlier.simulated {
            bail!(refuse("only one of it and the plan is simulated"));
        } else if let Some(why) =
            plan.tests.iter().flat_map(|tests| &tests.jobs).find_map(|job| job.env.variables().err())
        {
            bail!(refuse(&format!("{why}, so name the plan too")));
        }
        let mut names = earlier.planned_nodes().map(str::to_owned).collect_vec();
        if plan_file.is_some() && !earlier.nodes_overridden && !plan.nodes.is_empty() {
            // A node leaves only by `exclude`, so that a slip of the pen cannot take a failure away.
            let Setup { names: listed, criteria, .. } = Setup::new(plan.clone(), directory, &[], &[])?;
            let excluded: HashSet<String> = criteria.excluded.into_iter().collect();
            names = names.into_iter().chain(listed).unique().filter(|name| !excluded.contains(name)).collect();
        }
        let mut setup = Setup::new(plan, directory, &names, &[])?;
        (setup.criteria.file, setup.criteria.nodes_overridden) = (earlier.plan_file.clone(), earlier.nodes_overridden);
        let prepared = Self::open(setup, lookback)?;
        // A changed fact needs nothing to be retested, what has gone needs the history, and a rate needs its standard.
        let lacks_past = |finding: &Finding| match finding.code {
            Code::NodeGone | Code::PortGone | Code::TestGone => history.is_none(),
            _ => finding.test.is_some() || finding.nodes.is_empty() || !finding.ports.is_empty(),
        };
        let mut regressions =
            earlier.findings.iter().filter(|f| (f.check, f.status) == (Check::Regression, Status::Fail));
        if regressions.any(lacks_past) && !prepared.series.has_standard() {
            bail!(refuse("it failed `regression`, so give the --history or --baseline that it was held to"));
        }
        let troubles = earlier.findings.iter().filter(|finding| finding.status <= Status::Inconclusive);
        let ports = |finding: &'_ crate::acceptance::judge::finding::Finding| {
            finding.ports.iter().map(crate::acceptance::judge::finding::Part::port).collect_vec()
        };
        let renewed: HashSet<_> =
            troubles.flat_map(|finding| [finding.parts.clone(), ports(finding)].concat()).collect();
        let occasion = Occasion::Retest { of: earlier.started, renewed: renewed.into_iter().sorted().collect() };
        Ok(Self { occasion, earlier: opened.into_record().unwrap_or_default(), ..prepared })
    }

    /// The `salloc` that is to take this process's place, if the plan asks for nodes that are not yet held.
    pub fn allocate(&mut self) -> Result<Option<Command>> {
        // Nodes are not taken from jobs for a run that could not be stored.
        self.series.prepare()?;
        allocation::take(&mut self.setup)
    }

    /// Runs the plan, judges it, and stores both.
    pub fn carry_out(self, listener: Listener<'_>, warn: Warn<'_>) -> Result<Sequel> {
        let Self { setup, series, occasion, earlier } = self;
        series.prepare()?;
        let (criteria, excluded) = (&setup.criteria, setup.criteria.excluded.iter().cloned().collect());
        let past = series.past(&criteria.plan, &excluded);
        let mut recorder = Recorder::start(earlier, setup.opening(occasion));
        let departure = super::observe(&setup, past.as_ref(), &mut recorder, listener);

        listener(Event::Doing("judging"));
        crate::os::return_freed_memory();
        let record = recorder.record();
        let mut judgement = judge::judge(record, criteria, past.as_ref(), day_of(record.latest().opening.started));
        let (record, kept) = recorder.finish(&mut judgement);
        let stored = series.store(&judgement, &record, warn);
        Ok(Sequel { judgement, record, kept, stored, departure })
    }
}
