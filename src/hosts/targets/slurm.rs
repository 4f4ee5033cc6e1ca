//! Nodes as Slurm knows them: by allocation, job, partition or feature.

use std::env;
use std::process::Command;

use itertools::Itertools;

use super::{TargetError, upcall};
use crate::hosts::hostset;

/// The hostlist of the allocation that this process runs in.
pub fn allocation() -> Option<String> {
    env::var("SLURM_JOB_NODELIST").ok().filter(|list| !list.is_empty())
}

/// The nodes of these running jobs; `all` stands for every one. A job that Slurm does not know has none.
pub fn jobs(ids: &[impl AsRef<str>]) -> Result<Vec<String>, TargetError> {
    let ids = ids.iter().map(|id| id.as_ref().trim()).collect_vec();
    if let Some(id) = ids.iter().find(|id| **id != "all" && id.parse::<u32>().is_err()) {
        return Err(TargetError::Invalid(format!("a Slurm job id is a number, not \"{id}\"")));
    }
    let listing = ask("squeue", &["--states=running", "--format=%A %N"])?;
    nodes_where(&listing, |job| ids.contains(&"all") || ids.contains(&job))
}

/// The nodes of a partition; `*` stands for every one. A partition that Slurm does not know has none.
pub fn partition(name: &str) -> Result<Vec<String>, TargetError> {
    nodes_where(&ask("sinfo", &["--format=%R %N"])?, |partition| name == "*" || partition == name)
}

/// The nodes that have any of these features.
pub fn with_features(wanted: &[String]) -> Result<Vec<String>, TargetError> {
    let listing = ask("sinfo", &["--Node", "--format=%f %N"])?;
    nodes_where(&listing, |features| features.split(',').any(|feature| wanted.iter().any(|name| name == feature)))
}

pub fn ask(program: &str, arguments: &[&str]) -> Result<String, TargetError> {
    let mut command = Command::new(program);
    // A user's SQUEUE_USERS or SINFO_PARTITION would hide nodes.
    let filters = format!("{}_", program.to_uppercase());
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(filters.as_bytes())) {
        command.env_remove(name);
    }
    upcall::output(command.args(["--noheader", "--all"]).args(arguments))
        .map_err(|error| TargetError::Invalid(format!("cannot ask Slurm: {program}: {error}")))
}

/// Picks from lines of `key hostlist`.
fn nodes_where(listing: &str, wanted: impl Fn(&str) -> bool) -> Result<Vec<String>, TargetError> {
    let rows = listing.lines().filter_map(|line| line.trim().rsplit_once(' '));
    let lists = rows.filter(|(key, _)| wanted(key)).map(|(_, list)| list).join(",");
    Ok(hostset::sorted_set(hostset::expand(&lists)?))
}
