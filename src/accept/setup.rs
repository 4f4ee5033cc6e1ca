//! A plan with its nodes worked out. Whatever is wrong with it shows here, before any connection.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use super::Journaling;
use crate::campaign::{Kind, Test, planned_tests};
use crate::fabric_files::FileError;
use crate::plan::{FabricKey, NodePlan, Pairs, Plan, PlanError};
use crate::simulate::{Scenario, ScenarioError};
use crate::survey::Saved;
use crate::targets::{self, TargetError, slurm};
use crate::text::printable;
use crate::transport::SshOptions;

/// Each takes about half a kilobyte until the report is written.
const MOST_PAIRS: usize = 20_000_000;
const NONE: &[&str] = &[];

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Fabric(#[from] FileError),
    #[error("{0}")]
    Nodes(String),
}

impl From<TargetError> for SetupError {
    fn from(error: TargetError) -> Self {
        Self::Nodes(error.to_string())
    }
}

impl From<ScenarioError> for SetupError {
    fn from(error: ScenarioError) -> Self {
        Self::Nodes(error.to_string())
    }
}

pub struct Setup {
    pub plan: Plan,
    /// Without its directory.
    pub plan_file: Option<String>,
    pub names: Vec<String>,
    /// The command line or Slurm chose `names`, in place of the plan.
    pub nodes_overridden: bool,
    /// What the plan says of each node.
    pub wanted: Vec<NodePlan>,
    pub ssh: SshOptions,
    /// The one node is this machine, which needs no SSH.
    pub is_local: bool,
    /// What the plan's paths are relative to.
    pub directory: PathBuf,
    pub scenario: Option<Scenario>,
    pub journaling: Journaling,
    /// `None` when the run does not look at the switches.
    pub fabric: Option<Saved>,
    /// Where a rotating sample of pairs begins.
    pub turn: u64,
}

impl Setup {
    /// `only` takes the place of the plan's `nodes` and `exclude`. `without` is left out in any case.
    pub fn load(path: &Path, only: &[String], without: &[String]) -> Result<Self, SetupError> {
        let in_file = |error| match error {
            SetupError::Nodes(why) => SetupError::Nodes(printable(&format!("{}: {why}", path.display())).into_owned()),
            error => error,
        };
        let setup = Self::new(load_plan(path)?, path.parent().unwrap_or(Path::new("")), only, without);
        let plan_file = path.file_name().map(|name| name.to_string_lossy().into_owned());
        Ok(Self { plan_file, ..setup.map_err(in_file)? })
    }

    pub fn new(mut plan: Plan, directory: &Path, only: &[String], without: &[String]) -> Result<Self, SetupError> {
        if let Some(simulation) = plan.simulate.as_ref().filter(|_| plan.nodes.is_empty()) {
            plan.nodes = Scenario::captured_hosts(simulation, directory)?;
        }
        let listed = targets::resolve(&plan.nodes, NONE, directory)?;
        let chosen = match slurm::allocation() {
            _ if !only.is_empty() => targets::resolve(only, NONE, Path::new(""))?,
            Some(allocation) if plan.nodes.is_empty() => targets::resolve(&[allocation], &plan.exclude, directory)?,
            None if plan.nodes.is_empty() => {
                return refuse("no nodes: add `nodes: node[01-16]` to the plan, or use -w");
            }
            _ => targets::resolve(&plan.nodes, &plan.exclude, directory)?,
        };
        let names = targets::without(chosen.clone(), String::as_str, without, Path::new(""))?;
        if names.is_empty() {
            return refuse("the selection leaves no nodes");
        }

        let members = plan.groups.iter().map(|group| targets::resolve(&group.nodes, NONE, directory));
        let members = members.collect::<Result<Vec<_>, _>>()?;
        let tests = planned_tests(&plan);
        if !listed.is_empty() {
            refuse_strangers(&tests, &members, &listed.iter().chain(&chosen).collect())?;
        }
        refuse_too_many_pairs(&tests, names.len())?;
        let scenario = plan
            .simulate
            .as_ref()
            .map(|simulation| Scenario::new(simulation, &names, &listed, directory))
            .transpose()?;
        let covers = tests.iter().any(|test| test.pairs() == Some(&Pairs::Cover));
        if covers && plan.fabric == Some(FabricKey::Off) {
            return refuse("`pairs: cover` follows the switches' routes, so it cannot go with `fabric: false`");
        }
        Ok(Self {
            fabric: Saved::load(&plan, covers, directory)?,
            wanted: plan.per_node(&names, &members),
            ssh: ssh_options(&plan, directory),
            is_local: false,
            journaling: Journaling::Off,
            turn: 0,
            plan_file: None,
            nodes_overridden: !only.is_empty() || !without.is_empty() || plan.nodes.is_empty(),
            directory: directory.to_owned(),
            plan,
            names,
            scenario,
        })
    }
}

pub fn load_plan(path: &Path) -> Result<Plan, PlanError> {
    Plan::read(File::open(path), path)
}

fn refuse<T>(why: impl Into<String>) -> Result<T, SetupError> {
    Err(SetupError::Nodes(why.into()))
}

/// A misspelt name would otherwise leave a test or an expectation out without a word.
fn refuse_strangers(tests: &[Test], groups: &[Vec<String>], known: &HashSet<&String>) -> Result<(), SetupError> {
    let stranger = |place: String, name: &String| {
        let nearest = known.iter().min_by_key(|known| (strsim::levenshtein(name, known), **known));
        let nearest = nearest.map(|nearest| format!("; did you mean {nearest}?")).unwrap_or_default();
        refuse(format!("{place} names {name}, which is not among the plan's nodes{nearest}"))
    };
    for (number, members) in (1..).zip(groups) {
        if let Some(name) = members.first().filter(|_| !members.iter().any(|name| known.contains(name))) {
            return stranger(format!("group {number}"), name);
        }
    }
    for test in tests {
        let named: Vec<&String> = match (test.pairs(), &test.kind) {
            (Some(Pairs::List(pairs)), _) => pairs.iter().flat_map(|(from, to)| [from, to]).collect(),
            (_, Kind::Incast { to, .. }) => to.iter().collect(),
            _ => Vec::new(),
        };
        if let Some(name) = named.into_iter().find(|name| !known.contains(name)) {
            return stranger(format!("tests.{}", test.name), name);
        }
    }
    Ok(())
}

fn refuse_too_many_pairs(tests: &[Test], nodes: usize) -> Result<(), SetupError> {
    match tests.iter().map(|test| (test.size(nodes).pairs, test.name)).max() {
        Some((pairs, test)) if pairs > MOST_PAIRS => refuse(format!(
            "tests.{test} would measure {pairs} pairs, and the limit is {MOST_PAIRS}; use `pairs: {{sample: N}}`"
        )),
        _ => Ok(()),
    }
}

fn ssh_options(plan: &Plan, directory: &Path) -> SshOptions {
    let (ssh, default) = (&plan.ssh, SshOptions::default());
    let path = |written: &PathBuf| match (written.strip_prefix("~"), std::env::home_dir()) {
        (Ok(inside), Some(home)) => home.join(inside),
        _ => directory.join(written),
    };
    SshOptions {
        user: ssh.user.clone(),
        port: ssh.port,
        identity_files: ssh.identity.iter().map(path).collect(),
        known_hosts: ssh.known_hosts.as_ref().map(path),
        config_file: ssh.config.as_ref().map(path),
        accept_new_host_keys: ssh.accept_new_host_keys,
        connect_timeout: ssh.timeout.map_or(default.connect_timeout, |timeout| timeout.0),
        fanout: ssh.fanout.unwrap_or(default.fanout),
        agents: plan.agents.iter().map(|(architecture, agent)| (architecture.clone(), path(agent))).collect(),
        ..default
    }
}
