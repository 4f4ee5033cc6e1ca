//! `run` and `demo`: carry out a plan, and report.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::connect::ConnectArgs;
use super::output::{self, JsonArgs};
use super::progress;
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
    plan: PathBuf,

    #[command(flatten)]
    targets: TargetArgs,

    /// Print the tests, marks, rounds and estimated time, and connect to nothing
    #[arg(long, conflicts_with = "json")]
    dry_run: bool,

    /// Go on from the last finished round of this plan's interrupted or killed run
    #[arg(long)]
    resume: bool,

    #[command(flatten)]
    output: JsonArgs,

    #[command(flatten)]
    connect: ConnectArgs,
}

#[derive(clap::Args)]
pub struct DemoArgs {
    #[command(flatten)]
    output: JsonArgs,
}

pub fn main(args: &Args) -> ExitCode {
    output::exit(run(args))
}

fn run(args: &Args) -> Result<Verdict, Box<dyn Error>> {
    let mut setup = Setup::load(&args.plan, &args.targets.nodes, &args.targets.exclude)?;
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
    carry_out(&setup, &args.output, report::run::text)
}

pub fn demo(args: &DemoArgs) -> ExitCode {
    let setup = || Setup::new(Plan::parse(DEMO, "demo.yaml")?, Path::new(""), &[], &[]);
    output::exit(setup().map_err(Into::into).and_then(|setup| carry_out(&setup, &args.output, report::run::text)))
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
