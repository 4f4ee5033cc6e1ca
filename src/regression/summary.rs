//! The little that later runs need of a record. A year of these is quick to read, and a year of records is not.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::changes::Traits;
use crate::evidence::{Role, TestName};
use crate::finding::{Check, Status, Verdict};
use crate::judgement::{Judgement, Measurement, PortPositions, TestRecord};
use crate::node::PortName;
use crate::plan::Pairs;
use crate::units::Gbps;

/// The tests in which one port's rate can be told from its partner's.
const ONE_WAY: [TestName; 3] = [TestName::Bandwidth, TestName::Read, TestName::Send];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub started: Timestamp,
    pub verdict: Verdict,
    pub simulated: bool,
    pub is_retest: bool,
    /// Where the next rotating sample begins.
    pub next_turn: Option<u64>,
    pub nodes: BTreeMap<String, NodeSummary>,
    pub tests: Vec<Figures>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeSummary {
    pub status: Status,
    pub was_tested: bool,
    /// Its rate failed, and a waiver let that pass.
    pub is_excused: bool,
    /// `None` when it was not probed.
    pub traits: Option<Traits>,
}

/// One test's figure for each port and `Role`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Figures {
    pub test: TestName,
    /// Figures can be compared only where this is equal.
    pub settings: String,
    /// In the order of their names.
    pub ports: Vec<(PortName, [Option<Gbps>; 2])>,
}

impl Figures {
    pub fn of(&self, port: &PortName, role: Role) -> Option<Gbps> {
        let position = self.ports.binary_search_by(|(name, _)| name.cmp(port)).ok()?;
        self.ports[position].1[role as usize]
    }

    /// Each node's slowest port and direction.
    pub fn by_node(&self) -> BTreeMap<&str, Gbps> {
        let rates = self.ports.iter().flat_map(|(port, rates)| rates.iter().flatten().map(|&rate| (&*port.node, rate)));
        rates.into_grouping_map().reduce(|a, _, b| a.min(b)).into_iter().collect()
    }
}

impl Summary {
    pub fn of(record: &Judgement) -> Self {
        let tested = record.tested_nodes();
        let facts: HashMap<&str, _> = record.nodes.iter().map(|node| (&*node.name, node.facts.as_ref())).collect();
        let waived = record.findings.iter().filter(|finding| finding.waived);
        let of_rates = waived.filter(|finding| matches!(finding.check, Check::Bandwidth | Check::Regression));
        let are_all_excused = of_rates.clone().any(|finding| finding.nodes.is_empty());
        let excused: HashSet<&str> = of_rates.flat_map(|finding| &finding.nodes).map(String::as_str).collect();
        let node = |(name, status): (&str, Status)| {
            let traits = facts.get(name).copied().flatten().map(Traits::of);
            let (was_tested, is_excused) = (tested.contains(name), are_all_excused || excused.contains(name));
            (name.to_owned(), NodeSummary { status, was_tested, is_excused, traits })
        };
        let one_way = record.tests.iter().filter(|test| ONE_WAY.contains(&test.test));
        Self {
            started: record.started,
            verdict: record.verdict,
            simulated: record.simulated,
            is_retest: record.retest_of.is_some(),
            next_turn: record.tests.iter().find_map(|test| match &test.pairs {
                // An unfinished sample gets its turn again.
                Some(Pairs::Rotation(rotation)) if record.interrupted => Some(rotation.turn),
                Some(Pairs::Rotation(rotation)) => Some(rotation.turn.wrapping_add(rotation.rings.0.into())),
                _ => None,
            }),
            nodes: record.standings().into_iter().map(node).collect(),
            tests: one_way.map(|test| figures(record, test)).collect(),
        }
    }

    pub fn can_be_baseline(&self) -> bool {
        self.verdict == Verdict::Pass && !self.is_retest
    }

    pub fn has_tested(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|node| node.was_tested)
    }

    pub fn like(&self, figures: &Figures) -> Option<&Figures> {
        self.tests.iter().find(|own| own.test == figures.test && own.settings == figures.settings)
    }
}

/// A measurement that says something of its ports, which are positions in the record's list, by `Role`.
pub struct Reading {
    pub ports: [usize; 2],
    pub rate: Gbps,
    /// By `Role`: whether nothing else is known to have held the rate below that port's own.
    pub tells_of: [bool; 2],
}

pub fn readings(record: &Judgement, test: TestName) -> Vec<Reading> {
    let positions = PortPositions::among(record.ports.iter().map(|port| &port.name));
    let failures =
        record.findings.iter().filter(|f| f.check == Check::Bandwidth && (f.status == Status::Fail || f.waived));
    let slow: HashSet<&PortName> = failures.flat_map(|finding| &finding.ports).collect();
    let is_slow = record.ports.iter().map(|port| slow.contains(&port.name)).collect_vec();
    let ceiling = |port: usize| record.ports[port].ceiling_gbps.map_or(f64::INFINITY, |rate| rate.0);
    let reading = |m: &Measurement| {
        let ports = positions.of(m)?;
        let tells = |own: usize, partner: usize| {
            let is_good = m.status >= Status::Warn && !is_slow[partner];
            is_slow[own] || is_good && ceiling(partner) >= ceiling(own)
        };
        Some(Reading { ports, rate: m.gbps?, tells_of: [tells(ports[0], ports[1]), tells(ports[1], ports[0])] })
    };
    record.measurements_of(test).filter_map(reading).collect()
}

/// A port's figure is its best with any partner that could have kept up.
fn figures(record: &Judgement, test: &TestRecord) -> Figures {
    let mut ports = record.ports.iter().map(|port| (port.name.clone(), [None::<Gbps>; 2])).collect_vec();
    for reading in readings(record, test.test) {
        for role in (0..2).filter(|&role| reading.tells_of[role]) {
            let best = &mut ports[reading.ports[role]].1[role];
            *best = Some(best.map_or(reading.rate, |best| best.max(reading.rate)));
        }
    }
    ports.sort_by(|a, b| a.0.cmp(&b.0));
    let rdma = &record.plan.rdma;
    let marking = (rdma.mtu, rdma.gid_index, rdma.service_level, rdma.traffic_class);
    let settings = serde_json::json!([test.operation, test.size_bytes, test.duration, test.queue_pairs, marking]);
    Figures { test: test.test, settings: settings.to_string(), ports }
}
