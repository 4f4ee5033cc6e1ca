//! The library's documented interface. It is promised for good, so it holds only what `examples/` needs.

use std::path::Path;
use std::process::ExitCode;

use crate::accept::{self, Setup};
use crate::finding::{Finding, Verdict};

/// What a run concluded.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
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
/// Only a wrong plan is an error. Whatever goes wrong with a node is a finding.
pub fn run(plan: &Path) -> Result<Report, PlanError> {
    let setup = Setup::load(plan, &[], &[]).map_err(|error| PlanError(error.to_string()))?;
    let record = accept::run(&setup, &|_| {});
    Ok(Report { verdict: record.verdict, simulated: record.simulated, findings: record.findings })
}

/// If [`run`] started this process on a node, does the agent's work and gives the code to exit with.
pub fn serve_if_agent() -> Option<ExitCode> {
    std::env::args_os().nth(1).is_some_and(|word| word == "agent").then(crate::cli::main)
}
