//! The little that later runs need of a record. A year of these is quick to read, and a year of records is not.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ageing::Vitals;
use super::changes::Traits;
use super::figures::Figures;
use crate::acceptance::judge::finding::{Check, Finding, Status, Verdict};
use crate::acceptance::judge::judgement::Judgement;
use crate::acceptance::plan::Pairs;
use crate::acceptance::record::evidence::TestName;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub started: Timestamp,
    pub verdict: Verdict,
    pub simulated: bool,
    pub interrupted: bool,
    pub is_retest: bool,
    pub plan_file: Option<String>,
    /// Whether it was for all of the plan's own nodes.
    pub is_whole: bool,
    /// A digest of the nodes, ports and tests that its plan asks for.
    pub workload: String,
    /// Where the next rotating sample begins.
    pub next_turn: Option<u64>,
    /// How many failures were waived.
    pub waived: usize,
    pub nodes: BTreeMap<String, NodeSummary>,
    pub tests: Vec<TestName>,
    pub figures: Vec<Figures>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cables: Vec<Vitals>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeSummary {
    pub status: Status,
    pub was_tested: bool,
    /// Its failures, waived or not, and the warnings about its hardware and firmware.
    pub faults: usize,
    pub is_waived: bool,
    /// `None` when it was not probed.
    pub traits: Option<Traits>,
}

impl Summary {
    pub fn of(record: &Judgement) -> Self {
        let tested = record.tested_nodes();
        let facts: HashMap<&str, _> = record.nodes.iter().map(|node| (&*node.name, node.facts.as_ref())).collect();
        let in_use = record.ports.iter().map(|port| &port.name).collect();
        let waived = record.findings.iter().filter(|finding| finding.waived);
        let waived_nodes: HashSet<&str> = waived.clone().flat_map(|f| &f.nodes).map(String::as_str).collect();
        let faults = record.findings.iter().filter(|finding| needs_repair(finding));
        let faults = faults.flat_map(|finding| &finding.nodes).map(String::as_str).counts();
        let node = |(name, status): (&str, Status)| {
            let summary = NodeSummary {
                status,
                was_tested: tested.contains(name),
                faults: faults.get(name).copied().unwrap_or(0),
                is_waived: waived_nodes.contains(name),
                traits: facts.get(name).copied().flatten().map(|facts| Traits::of(name, facts, &in_use)),
            };
            (name.to_owned(), summary)
        };
        let plan = &record.plan;
        let workload = serde_json::json!([plan.nodes, plan.devices, plan.rails, plan.tests, plan.fabric]);
        Self {
            started: record.started,
            verdict: record.verdict,
            simulated: record.simulated,
            interrupted: record.interrupted,
            is_retest: record.retest_of.is_some(),
            plan_file: record.plan_file.clone(),
            is_whole: !record.nodes_overridden && record.retest_of.is_none(),
            workload: blake3::hash(workload.to_string().as_bytes()).to_string(),
            next_turn: record.tests.iter().find_map(|test| match &test.pairs {
                // An unfinished sample gets its turn again.
                Some(Pairs::Rotation(rotation)) if record.interrupted => Some(rotation.turn),
                Some(Pairs::Rotation(rotation)) => Some(rotation.turn.wrapping_add(rotation.rings.0.into())),
                _ => None,
            }),
            waived: waived.map(|finding| if finding.one_of { 1 } else { finding.parts.len().max(1) }).sum(),
            nodes: record.standings().into_iter().map(node).collect(),
            cables: Vitals::of(record),
            tests: record.tests.iter().map(|test| test.test).collect(),
            figures: record.tests.iter().filter_map(|test| Figures::of(record, test)).collect(),
        }
    }

    /// A failing run can, for the ports and flows that it did not blame.
    pub fn can_be_baseline(&self) -> bool {
        !self.interrupted && !self.is_retest
    }

    pub fn has_tested(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|node| node.was_tested)
    }

    /// Its figures for a test with these settings.
    pub fn like(&self, settings: &str) -> Option<&Figures> {
        self.figures.iter().find(|own| own.settings == settings)
    }

    /// The tests whose figures are rates in one direction.
    pub fn one_way(&self) -> impl Iterator<Item = &Figures> {
        self.figures.iter().filter(|figures| !figures.scoring.is_symmetric)
    }

    /// Whether both could come from one plan file, which may have been edited in between.
    pub fn shares_plan_file(&self, other: &Self) -> bool {
        self.plan_file.as_ref().zip(other.plan_file.as_ref()).is_none_or(|(own, other)| own == other)
    }
}

fn needs_repair(finding: &Finding) -> bool {
    let is_of_card = matches!(finding.check, Check::Firmware | Check::Pcie | Check::LinkSpeed | Check::LinkWidth);
    finding.is_fault() && !finding.code.is_change() || is_of_card && finding.status <= Status::Warn
}
