//! The YAML plan: which nodes to test, what to expect of them, and which tests to run.

mod commands;
mod devices;
mod expect;
mod fabric;
mod jobs;
mod nightly;
mod pairs;
mod settings;
mod simulation;
mod suite;
#[cfg(test)]
mod tests;
mod values;
mod writing;
mod yaml;

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use commands::NodeCommand;
pub use devices::{DeviceChoice, DevicePattern};
pub use expect::{Expect, Firmware, Version};
pub use fabric::Fabric;
pub use jobs::{Job, Mark};
pub use nightly::{Allocate, Day, History, Limits, Regression, Waiver};
pub use pairs::{Pairs, Rotation};
pub use settings::{Partition, Rdma, Ssh};
pub use simulation::{PlantedFault, Simulation, Symptom};
pub use suite::*;
pub use values::{Hostlists, OneOrMany};
pub use yaml::{YamlError, from_yaml};

use crate::text::printable;
use crate::units::Bytes;

const LARGEST_PLAN: Bytes = Bytes::mib(1);

/// A plan as it was written. Paths in it are relative to its own directory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a plan, which starts like `nodes: node[01-16]`")]
pub struct Plan {
    /// Empty when the nodes come from elsewhere.
    #[serde(skip_serializing_if = "is_default")]
    pub nodes: Hostlists,
    #[serde(skip_serializing_if = "is_default")]
    pub exclude: Hostlists,
    #[serde(skip_serializing_if = "is_default")]
    pub ssh: Ssh,
    /// The program to run on nodes of another architecture, by the name that `uname -m` gives it.
    #[serde(skip_serializing_if = "is_default")]
    pub agents: BTreeMap<String, PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub expect: Expect,
    #[serde(skip_serializing_if = "is_default")]
    pub groups: Vec<Group>,
    /// The ports to test. Empty leaves the choice to the inventory.
    #[serde(skip_serializing_if = "is_default")]
    pub devices: DeviceChoice,
    /// Each rail's name, and the port that belongs to it on each node.
    #[serde(skip_serializing_if = "is_default")]
    pub rails: BTreeMap<String, DeviceChoice>,
    #[serde(skip_serializing_if = "is_default")]
    pub rdma: Rdma,
    #[serde(skip_serializing_if = "is_default")]
    pub fabric: Option<Fabric>,
    #[serde(skip_serializing_if = "is_default")]
    pub tests: Option<Tests>,
    #[serde(skip_serializing_if = "is_default")]
    pub history: History,
    #[serde(skip_serializing_if = "is_default")]
    pub regression: Regression,
    #[serde(skip_serializing_if = "is_default")]
    pub waivers: Vec<Waiver>,
    #[serde(skip_serializing_if = "is_default")]
    pub limits: Limits,
    #[serde(skip_serializing_if = "is_default")]
    pub allocate: Option<Allocate>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "simulation::even_if_blank")]
    pub simulate: Option<Simulation>,
}

/// Nodes that differ from the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a group with `nodes` and `expect`")]
pub struct Group {
    pub nodes: Hostlists,
    #[serde(default, skip_serializing_if = "is_default")]
    pub expect: Expect,
    #[serde(default, skip_serializing_if = "is_default")]
    pub devices: DeviceChoice,
}

/// What the plan says of one node, once its groups are applied.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodePlan {
    pub expect: Expect,
    pub devices: DeviceChoice,
}

/// Why a plan was refused, starting with its file and, where known, the line and column.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct PlanError(String);

impl Plan {
    pub fn load(path: &Path) -> Result<Self, PlanError> {
        let file = path.display().to_string();
        let refuse = |why: String| PlanError(printable(&format!("{file}: {why}")).into_owned());
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|plan| plan.take(LARGEST_PLAN.0 + 1).read_to_end(&mut bytes))
            .map_err(|error| refuse(error.to_string()))?;
        if bytes.len() as u64 > LARGEST_PLAN.0 {
            return Err(refuse(format!("a plan may be at most {LARGEST_PLAN}; put long node lists in a ^file")));
        }
        let text = String::from_utf8(bytes).map_err(|_| refuse("this is not UTF-8 text; save it as UTF-8".into()))?;
        Self::parse(&text, &file)
    }

    /// `file` is only for messages.
    pub fn parse(text: &str, file: &str) -> Result<Self, PlanError> {
        let refuse = |error: YamlError| PlanError(error.in_file(file));
        let plan: Option<Self> = from_yaml(text).map_err(refuse)?;
        yaml::refuse_blanks(text, may_be_blank).map_err(refuse)?;
        if let Some(conflict) = plan.as_ref().and_then(|plan| plan.fabric.as_ref()?.conflict()) {
            return Err(PlanError(format!("{}: {conflict}", printable(file))));
        }
        let mut waivers = (1..).zip(plan.iter().flat_map(|plan| &plan.waivers));
        if let Some((number, flaw)) = waivers.find_map(|(number, waiver)| Some((number, waiver.flaw()?))) {
            return Err(PlanError(format!("{}: waiver {number} {flaw}", printable(file))));
        }
        plan.ok_or_else(|| {
            PlanError(format!("{}: the plan is empty; the smallest one is `nodes: node[01-16]`", printable(file)))
        })
    }

    /// One entry for each of `nodes`. `members` holds the resolved names of each of the plan's groups.
    pub fn per_node(&self, nodes: &[String], members: &[Vec<String>]) -> Vec<NodePlan> {
        let positions: HashMap<&String, usize> = nodes.iter().zip(0..).collect();
        let mut plans = vec![NodePlan { expect: self.expect.clone(), devices: self.devices.clone() }; nodes.len()];
        for (group, members) in self.groups.iter().zip(members) {
            for &position in members.iter().filter_map(|name| positions.get(name)) {
                let plan = &mut plans[position];
                plan.expect = group.expect.over(&plan.expect);
                if !group.devices.is_empty() {
                    plan.devices = group.devices.clone();
                }
            }
        }
        plans
    }
}

/// Whether a key with no value means something. Anywhere else it would quietly check nothing.
fn may_be_blank(keys: &[String]) -> bool {
    match keys {
        [] => true,
        [section] => ["exclude", "ssh", "rdma", "groups", "tests", "waivers", "simulate"].contains(&section.as_str()),
        [section, test] => section == "tests" && test != "commands" && test != "jobs" && test != "rerun_budget",
        _ => false,
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
