//! `run`, `demo` and `judge`: carry out a plan or judge its record again, and report.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::formats::FormatArgs;
use super::stored::warn;
use super::{destination, output, progress};
use crate::acceptance::judge::finding::Verdict;
use crate::acceptance::judge::judgement::Judgement;
use crate::acceptance::plan::Plan;
use crate::acceptance::record::Record;
use crate::acceptance::run::{Lookback, PreparedRun, Sequel, Setup};
use crate::acceptance::{report, store};
use crate::hosts::flags::TargetArgs;
use crate::remote::flags::ConnectArgs;

const DEMO: &str = include_str!("../../testplans/demo.yaml");

#[derive(clap::Args)]
pub struct Args {
    /// The YAML plan; the smallest is `nodes: node[01-16]`. -w takes the place of its nodes
    plan: Option<PathBuf>,

    #[command(flatten)]
    targets: TargetArgs,

    /// Check the plan, print its tests, marks, rounds and estimated time, and connect to nothing
    #[arg(long, conflicts_with_all = ["FormatArgs", "record"])]
    dry_run: bool,

    /// Go on from the last finished round of this plan's interrupted or killed run
    #[arg(long, conflicts_with = "retest")]
    resume: bool,

    /// Measure only what failed in this run or was replaced since, and report on the whole cluster. Without a plan, its own is used
    #[arg(long, value_name = "RUN", conflicts_with_all = ["nodes", "exclude"])]
    retest: Option<PathBuf>,

    /// Store the run in this directory, and check it for regression against those before it
    #[arg(long, value_name = "DIR")]
    history: Option<PathBuf>,

    /// Check for regression against this passing run: a JSON file, or a run in the history
    #[arg(long, value_name = "RUN")]
    baseline: Option<PathBuf>,

    #[command(flatten)]
    output: Outputs,

    #[command(flatten)]
    connect: ConnectArgs,
}

#[derive(clap::Args)]
pub struct DemoArgs {
    #[command(flatten)]
    output: Outputs,
}

#[derive(clap::Args)]
pub struct JudgeArgs {
    /// A file from --record or --json, or a stored run: its id or the start of it, `latest` or `previous`
    run: PathBuf,
    /// Judge by this plan's expectations and waivers [default: the run's own]
    #[arg(long)]
    plan: Option<PathBuf>,
    /// Look for the run in this directory, and check it for regression against those before it
    #[arg(long, value_name = "DIR", env = "SHAKEDOWN_HISTORY")]
    history: Option<PathBuf>,
    /// Check for regression against this passing run
    #[arg(long, value_name = "RUN")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    output: Outputs,
}

#[derive(clap::Args)]
struct Outputs {
    #[command(flatten)]
    formats: FormatArgs,
    /// Write a copy of the record, with every observation, for `judge`, `report` and --retest
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
}

impl Outputs {
    fn check(&self, inputs: &[Option<&Path>]) -> Result<()> {
        if self.record.as_deref().is_some_and(destination::is_stdout) {
            bail!("a record is compressed, so --record needs a file");
        }
        self.formats.check(inputs, self.record.as_deref())
    }

    /// Every file is written, even if one fails.
    fn show(&self, judgement: &Judgement, record: &Record) -> Verdict {
        let copied = self.record.iter().try_for_each(|path| destination::write(path, |out| store::write(record, out)));
        output::after_saving(self.formats.show(judgement, None), copied)
    }
}

pub fn main(args: &Args) -> ExitCode {
    output::exit(run(args))
}

fn run(args: &Args) -> Result<Verdict> {
    let mut prepared = open(args)?;
    let setup = &mut prepared.setup;
    setup.ssh = args.connect.apply(setup.ssh.clone());
    if args.dry_run {
        output::print(&report::preview::text(&setup.criteria.plan, &setup.names, output::look()))?;
        return Ok(Verdict::Pass);
    }
    args.output.check(&[args.plan.as_deref(), args.retest.as_deref(), args.baseline.as_deref()])?;
    if let Some(mut salloc) = prepared.allocate()? {
        bail!("allocate: cannot run salloc: {}", salloc.exec());
    }
    if args.resume {
        prepared.resume();
    }
    carry_out(prepared, &args.output)
}

fn open(args: &Args) -> Result<PreparedRun> {
    const HOW: &str = "`shakedown init -w NODES > plan.yaml` writes one";
    let lookback = Lookback { history: args.history.as_deref(), baseline: args.baseline.as_deref(), warn: &warn };
    match (&args.retest, args.plan.as_deref()) {
        (Some(earlier), plan) => PreparedRun::retest(earlier, plan, &lookback),
        (None, None) => bail!("name a plan, as in `shakedown run plan.yaml`; {HOW}"),
        (None, Some(plan)) if is_meant_as_nodes(plan) => {
            bail!("{}: no such file; `run` takes a plan, and {HOW}", plan.display())
        }
        (None, Some(plan)) => {
            PreparedRun::open(Setup::load(plan, &args.targets.nodes, &args.targets.exclude)?, &lookback)
        }
    }
}

fn is_meant_as_nodes(plan: &Path) -> bool {
    let is_yaml = plan.extension().is_some_and(|extension| extension == "yaml" || extension == "yml");
    !is_yaml && plan.parent() == Some(Path::new("")) && !plan.exists()
}

pub fn demo(args: &DemoArgs) -> ExitCode {
    output::exit(run_demo(args))
}

fn run_demo(args: &DemoArgs) -> Result<Verdict> {
    args.output.check(&[])?;
    let setup = Setup::new(Plan::parse(DEMO, "demo.yaml")?, Path::new(""), &[], &[])?;
    carry_out(PreparedRun::open(setup, &Lookback::PLANNED)?, &args.output)
}

/// The report is written even after Ctrl-C, and even if the run could not be stored.
fn carry_out(prepared: PreparedRun, output: &Outputs) -> Result<Verdict> {
    let not_kept = |error| crate::output::complain("shakedown", format!("warning: {error}"));
    let Sequel { judgement, record, kept, stored, departure: _until_reported } =
        progress::watch(|listener| prepared.carry_out(listener, &warn))?;
    kept.unwrap_or_else(not_kept);
    Ok(output::after_saving(output.show(&judgement, &record), stored))
}

pub fn judge(args: &JudgeArgs) -> ExitCode {
    output::exit(judge_again(args))
}

fn judge_again(args: &JudgeArgs) -> Result<Verdict> {
    args.output.check(&[Some(&args.run), args.plan.as_deref(), args.baseline.as_deref()])?;
    let lookback = Lookback { history: args.history.as_deref(), baseline: args.baseline.as_deref(), warn: &warn };
    let (judgement, record) = lookback.judge_again(&args.run, args.plan.as_deref())?;
    Ok(args.output.show(&judgement, &record))
}
