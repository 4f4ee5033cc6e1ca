//! `report`, `diff` and `history`: runs that are already on disk.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Error, Result, bail};

use super::formats::{FormatArgs, JsonArgs};
use super::output;
use crate::acceptance::judge::finding::Verdict;
use crate::acceptance::judge::judgement::Judgement;
use crate::acceptance::report::diff::Diff;
use crate::acceptance::report::history::Listing;
use crate::acceptance::store;
use crate::acceptance::store::history::History;
use crate::hosts::hostset;
use crate::output::complain;
use crate::text::printable;
use crate::units::Percent;

#[derive(clap::Args)]
struct Shelf {
    /// The directory in which `run --history` stored the runs
    #[arg(long, value_name = "DIR", env = "SHAKEDOWN_HISTORY")]
    history: Option<PathBuf>,
}

impl Shelf {
    fn open(&self, run: &Path) -> Result<Judgement> {
        let history = self.history.as_deref().map(History::at);
        Ok(store::Shelf { history: history.as_ref(), warn: &warn }.open(run, Path::new(""))?.judgement)
    }
}

#[derive(clap::Args)]
pub struct ReportArgs {
    /// A file from --record or --json, or a stored run: its id or the start of it, `latest` or `previous`
    run: PathBuf,

    /// Print only the failed nodes, folded for `scontrol update`
    #[arg(long)]
    failed: bool,

    #[command(flatten)]
    shelf: Shelf,

    #[command(flatten)]
    output: FormatArgs,
}

#[derive(clap::Args)]
pub struct DiffArgs {
    /// A file from --record or --json, or a stored run: its id or the start of it, `latest` or `previous`
    before: PathBuf,

    /// The later run, named the same way
    after: PathBuf,

    /// The least fall in a port's rate that counts [default: 3%]
    #[arg(long, value_name = "PERCENT")]
    tolerance: Option<Percent>,

    #[command(flatten)]
    shelf: Shelf,

    #[command(flatten)]
    output: JsonArgs,
}

#[derive(clap::Args)]
pub struct HistoryArgs {
    /// Show this node's rates from run to run
    node: Option<String>,

    #[command(flatten)]
    shelf: Shelf,

    #[command(flatten)]
    output: JsonArgs,
}

pub fn warn(error: Error) {
    complain("shakedown", format!("warning: skipped {error}"));
}

pub fn report(args: &ReportArgs) -> ExitCode {
    output::exit(render(args))
}

fn render(args: &ReportArgs) -> Result<Verdict> {
    if args.failed && args.output.uses_stdout() {
        bail!("--failed prints to stdout, so the other formats need files");
    }
    args.output.check(&[Some(&args.run)], None)?;
    let record = args.shelf.open(&args.run)?;
    if args.failed && record.simulated {
        complain("shakedown", "this run was SIMULATED");
    }
    let failed = args.failed.then(|| match hostset::fold_for_slurm(record.culprits()) {
        nodes if nodes.is_empty() => nodes,
        nodes => format!("{}\n", printable(&nodes)),
    });
    Ok(args.output.show(&record, failed))
}

pub fn diff(args: &DiffArgs) -> ExitCode {
    output::exit(compare(args))
}

fn compare(args: &DiffArgs) -> Result<Verdict> {
    args.output.check(&[Some(&args.before), Some(&args.after)])?;
    let (before, after) = (args.shelf.open(&args.before)?, args.shelf.open(&args.after)?);
    if before.simulated != after.simulated {
        bail!("one of these runs is SIMULATED and the other is real, so they cannot be compared");
    }
    let diff = Diff::new(&before, &after, args.tolerance);
    Ok(output::after_saving(diff.verdict, args.output.show(&diff.text(output::look()), &diff)))
}

pub fn history(args: &HistoryArgs) -> ExitCode {
    output::exit(list(args).map(|()| Verdict::Pass))
}

fn list(args: &HistoryArgs) -> Result<()> {
    let dir =
        args.shelf.history.as_deref().context("say where the runs are, with --history DIR or SHAKEDOWN_HISTORY")?;
    let runs = History::at(dir).runs(&warn)?;
    let listing = Listing::new(runs.iter().map(|run| (run.id.as_str(), &run.summary)), args.node.as_deref());
    if let Some(node) = args.node.as_ref().filter(|_| listing.is_empty()) {
        bail!("{}", printable(&format!("no run in {} has a node {node}", dir.display())));
    }
    Ok(args.output.show(&listing.text(output::look()), &listing)?)
}
