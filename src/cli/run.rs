//! `run` and `demo`: carry out a plan, and report.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::connect::ConnectArgs;
use super::formats::FormatArgs;
use super::output::{self, JsonArgs};
use super::progress;
use super::series::{self, SeriesArgs};
use super::targets::TargetArgs;
use crate::accept::{self, Journaling, Setup};
use crate::finding::Verdict;
use crate::plan::Plan;
use crate::report;
use crate::sys::interrupt;

const DEMO: &str = include_str!("../../testplans/demo.yaml");

#[derive(clap::Args)]
pub struct Args {
    /// The YAML plan; the smallest is `nodes: node[01-16]`
    #[arg(required_unless_present = "retest")]
    plan: Option<PathBuf>,

    #[command(flatten)]
    targets: TargetArgs,

    /// Print the tests, marks, rounds and estimated time, and connect to nothing
    #[arg(long, conflicts_with = "FormatArgs")]
    dry_run: bool,

    /// Go on from the last finished round of this plan's interrupted or killed run
    #[arg(long)]
    resume: bool,

    /// Test only what failed in this run, against good partners. Without a plan, its own is used
    #[arg(long, value_name = "RUN", conflicts_with_all = ["nodes", "exclude"])]
    retest: Option<PathBuf>,

    #[command(flatten)]
    series: SeriesArgs,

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
    let (mut setup, series) = match (&args.retest, &args.plan) {
        (Some(earlier), plan) => args.series.retest(earlier, plan.as_deref())?,
        (None, plan) => {
            let plan = plan.as_deref().ok_or("give a plan")?;
            args.series.open(Setup::load(plan, &args.targets.nodes, &args.targets.exclude)?)?
        }
    };
    setup.ssh = args.connect.apply(setup.ssh);
    setup.journaling = match args.resume {
        true => Journaling::Resume,
        false if setup.scenario.is_some() => Journaling::Off,
        false => Journaling::Fresh,
    };
    if args.dry_run {
        output::print(&report::preview::text(&setup.plan, &setup.names, output::look()))?;
        return Ok(Verdict::Pass);
    }
    args.output.check(&[&args.plan, &args.retest, &args.series.baseline])?;
    series::carry_out(setup, series, &args.output)
}

pub fn demo(args: &DemoArgs) -> ExitCode {
    output::exit(run_demo(args))
}

fn run_demo(args: &DemoArgs) -> Result<Verdict, Box<dyn Error>> {
    let setup = Setup::new(Plan::parse(DEMO, "demo.yaml")?, Path::new(""), &[], &[])?;
    let (setup, series) = SeriesArgs::default().open(setup)?;
    args.output.check(&[])?;
    series::carry_out(setup, series, &args.output)
}

/// Runs a plan with a progress bar, and writes its report even after Ctrl-C.
pub fn carry_out(
    setup: &Setup,
    output: &JsonArgs,
    render: impl FnOnce(&crate::record::Record, report::Look) -> String,
) -> Result<Verdict, Box<dyn Error>> {
    output.check_writable()?;
    interrupt::install();
    let record = progress::watch(|listener| accept::run(setup, listener));
    output::show(&render(&record, output::look()), &record, output.json.as_deref())?;
    Ok(record.verdict)
}
