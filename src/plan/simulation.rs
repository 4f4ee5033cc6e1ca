//! The `simulate` section: a cluster that does not exist, and its faults.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Count, Hostlists, is_default};
use crate::units::{Link, PcieLink, Percent, Rate, Span};

/// Left out, it is one rail of healthy HDR cards in gen4 x16 slots, all on one switch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a simulated cluster such as {link: 4xHDR, faults: []}")]
pub struct Simulation {
    /// Every card's link. Left out, it is 4xHDR.
    #[serde(skip_serializing_if = "is_default")]
    pub link: Option<Link>,
    /// Every card's slot. Left out, it is gen4 x16.
    #[serde(skip_serializing_if = "is_default")]
    pub pcie: Option<PcieLink>,
    /// Cards per node, each on a network of its own.
    #[serde(skip_serializing_if = "is_default")]
    pub rails: Option<Count<16>>,
    /// Left out, all nodes are on one switch.
    #[serde(skip_serializing_if = "is_default")]
    pub nodes_per_leaf: Option<Count<1_000_000>>,
    /// What each leaf can send to the others, and take from them.
    #[serde(skip_serializing_if = "is_default")]
    pub uplink: Option<Rate>,
    /// How far a reading may be off, either way.
    #[serde(skip_serializing_if = "is_default")]
    pub noise: Option<Percent>,
    /// The same seed gives the same noise.
    #[serde(skip_serializing_if = "is_default")]
    pub seed: u64,
    /// Wait out each window, rather than skip to its end.
    #[serde(skip_serializing_if = "is_default")]
    pub real_time: bool,
    /// What is wrong with the cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub faults: Vec<PlantedFault>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a fault such as {nodes: node04, rate: 120 Gb/s}")]
pub struct PlantedFault {
    /// The nodes that have the fault.
    pub nodes: Hostlists,
    /// Makes it a fault of the paths from `nodes` to these, with the `rate` given or else none at all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub to: Hostlists,
    /// Only this rail, counted from 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rail: Option<usize>,
    /// How long into the run it begins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after: Option<Span>,
    /// The link that they have instead.
    #[serde(default, skip_serializing_if = "is_default")]
    pub link: Option<Link>,
    /// The slot that they have instead.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pcie: Option<PcieLink>,
    /// The firmware that they have instead.
    #[serde(default, skip_serializing_if = "is_default")]
    pub firmware: Option<String>,
    /// What their ports really carry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rate: Option<Rate>,
    /// What their ports really send.
    #[serde(default, skip_serializing_if = "is_default")]
    pub send_rate: Option<Rate>,
    /// What their ports really receive.
    #[serde(default, skip_serializing_if = "is_default")]
    pub receive_rate: Option<Rate>,
    /// What all of a node's rails can carry together.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_rate: Option<Rate>,
    /// The rate of the leaves that they are on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uplink: Option<Rate>,
    /// A fault that is not a rate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub symptom: Option<Symptom>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Symptom {
    NoSsh,
    /// Its heartbeat goes on and it answers nothing, as when it is stuck in a driver.
    AgentHangs,
    AgentBabbles,
    NoLockedMemory,
    LinkDown,
    /// The port looks fine, and passes nothing.
    Unreachable,
    Corrupts,
    LosesLargeMessages,
    /// A tenth of its rate unless relaxed ordering is off.
    SlowWithRelaxedOrdering,
    /// The cables of the first two rails are in each other's cards.
    SwappedRails,
    /// Its error counters rise while it carries traffic.
    SymbolErrors,
}

/// A bare `simulate:` must not go to real nodes.
pub(super) fn even_if_blank<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Simulation>, D::Error> {
    Option::deserialize(deserializer).map(|simulation| Some(simulation.unwrap_or_default()))
}
