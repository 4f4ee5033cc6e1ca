//! `run` and `demo`: carry out a plan, and report.

use std::error::Error;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::connect::ConnectArgs;
use super::formats::FormatArgs;
use super::stored::warn;
use super::targets::TargetArgs;
use super::{output, progress};
use crate::accept::{Journaling, Setup};
use crate::finding::Verdict;
use crate::nightly::{Lookback, PreparedRun};
use crate::plan::Plan;
use crate::report;

const DEMO: &str = include_str!("../../testplans/demo.yaml");

#[derive(clap::Args)]
pub struct Args {
    /// The YAML plan; the smallest is `nodes: node[01-16]`. -w takes the place of its nodes
    plan: Option<PathBuf>,

    #[command(flatten)]
    targets: TargetArgs,

    /// Check the plan, print its tests, marks, rounds and estimated time, and connect to nothing
    #[arg(long, conflicts_with = "FormatArgs")]
    dry_run: bool,

    /// Go on from the last finished round of this plan's interrupted or killed run
    #[arg(long)]
    resume: bool,

    /// Test only what failed in this run, against good partners. Without a plan, its own is used
    #[arg(long, value_name = "RUN", conflicts_with_all = ["nodes", "exclude"])]
    retest: Option<PathBuf>,

    /// Store the run in this directory, and check it for regression against those before it
    #[arg(long, value_name = "DIR")]
    history: Option<PathBuf>,

    /// Check for regression against this passing run: a JSON file, or a run in the history
    #[arg(long, value_name = "RUN")]
    baseline: Option<PathBuf>,

    #[command(flatten)]
    output: FormatArgs,

    #[command(flatten)]
    connect: ConnectArgs,
}

#[derive(clap::Args)]
pub struct DemoArgs {
    #[command(flatten)]
    output: FormatArgs,
}

pub fn main(args: &Args) -> ExitCode {
    output::exit(run(args))
}

fn run(args: &Args) -> Result<Verdict, Box<dyn Error>> {
    let mut prepared = open(args)?;
    let setup = &mut prepared.setup;
    setup.ssh = args.connect.apply(setup.ssh.clone());
    setup.journaling = match args.resume {
        true => Journaling::Resume,
        false if setup.scenario.is_some() => Journaling::Off,
        false => Journaling::Fresh,
    };
    if args.dry_run {
        output::print(&report::preview::text(&setup.plan, &setup.names, output::look()))?;
        return Ok(Verdict::Pass);
    }
    args.output.check(&[args.plan.as_deref(), args.retest.as_deref(), args.baseline.as_deref()])?;
    if let Some(mut salloc) = prepared.allocate()? {
        return Err(format!("allocate: cannot run salloc: {}", salloc.exec()).into());
    }
    carry_out(&prepared, &args.output)
}

fn open(args: &Args) -> Result<PreparedRun, Box<dyn Error>> {
    const HOW: &str = "`shakedown init -w NODES > plan.yaml` writes one";
    let lookback = Lookback { history: args.history.as_deref(), baseline: args.baseline.as_deref(), warn: &warn };
    match (&args.retest, args.plan.as_deref()) {
        (Some(earlier), plan) => PreparedRun::retest(earlier, plan, &lookback),
        (None, None) => Err(format!("name a plan, as in `shakedown run plan.yaml`; {HOW}").into()),
        (None, Some(plan)) if is_meant_as_nodes(plan) => {
            Err(format!("{}: no such file; `run` takes a plan, and {HOW}", plan.display()).into())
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

fn run_demo(args: &DemoArgs) -> Result<Verdict, Box<dyn Error>> {
    args.output.check(&[])?;
    let setup = Setup::new(Plan::parse(DEMO, "demo.yaml")?, Path::new(""), &[], &[])?;
    carry_out(&PreparedRun::open(setup, &Lookback::PLANNED)?, &args.output)
}

/// The report is written even after Ctrl-C, and even if the run could not be stored.
fn carry_out(prepared: &PreparedRun, output: &FormatArgs) -> Result<Verdict, Box<dyn Error>> {
    let (record, stored) = progress::watch(|listener| prepared.carry_out(listener, &warn))?;
    Ok(output::after_saving(output.show(&record, None), stored))
}
