//! The library's documented interface. It is promised for good, so it holds only what `examples/` needs.

use std::path::Path;
use std::process::ExitCode;

use crate::acceptance::judge::finding::{Finding, Verdict};
use crate::acceptance::judge::judgement::Judgement;
use crate::acceptance::run::{Lookback, PreparedRun, Sequel, Setup};

/// What a run concluded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// Only [`Verdict::Pass`] vouches for the fabric.
    pub verdict: Verdict,
    /// Whether the plan described a simulated cluster.
    pub simulated: bool,
    /// Worst first.
    pub findings: Vec<Finding>,
}

/// Why a plan was refused, with its file and line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PlanError(String);

/// Runs the plan in a file, as `shakedown run` does, and prints nothing.
///
/// The calling program copies itself to the nodes as their agent, so its `main` has to begin with [`serve_if_agent`].
///
/// # Errors
///
/// Only a wrong plan, or a history that cannot be used, is an error. Whatever goes wrong with a node is a finding.
pub fn run(plan: &Path) -> Result<Report, PlanError> {
    let record = carry_out(plan).map_err(|error| PlanError(error.to_string()))?;
    Ok(Report { verdict: record.verdict, simulated: record.simulated, findings: record.findings })
}

fn carry_out(plan: &Path) -> anyhow::Result<Judgement> {
    let setup = Setup::load(plan, &[], &[])?;
    if setup.criteria.plan.allocate.is_some() {
        let why = "`allocate` needs the shakedown command; start this program under salloc";
        anyhow::bail!("{}: {why}", plan.display());
    }
    let Sequel { judgement, stored, .. } = PreparedRun::open(setup, &Lookback::PLANNED)?.carry_out(&|_| {}, &|_| {})?;
    stored.map(|()| judgement)
}

/// If [`run`] started this process on a node, does the agent's work and gives the code to exit with.
pub fn serve_if_agent() -> Option<ExitCode> {
    // An agent starts this program once more, under another name, to clean up after it.
    let mut words = std::env::args_os();
    let is_reaper = words.next().is_some_and(|name| name == crate::remote::agent::reaper::NAME);
    (is_reaper || words.next().is_some_and(|word| word == "agent")).then(crate::cli::main)
}
