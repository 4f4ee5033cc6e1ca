//! The cluster as the probe found it, and what is left of it as tests go by.

use std::sync::Arc;

use super::suite::Test;
use crate::facts::Node;
use crate::inventory::Inventory;
use crate::judgement::PortRecord;
use crate::node::NodeId;
use crate::plan::{NodePlan, Plan};
use crate::protocol::measure::Address;
use crate::topology::Switches;

/// Lists by node are indexed by `NodeId`.
pub struct Testbed {
    pub plan: Plan,
    /// The plan's, in the order in which they run.
    pub tests: Vec<Test>,
    pub wanted: Vec<NodePlan>,
    pub nodes: Vec<Node>,
    pub inventory: Inventory,
    pub switches: Arc<Switches>,
    /// Asked for only when the plan has a TCP test.
    pub addresses: Vec<Vec<Address>>,
}

impl Testbed {
    /// `rail` is the one that the port turned out to be on.
    pub(super) fn port_record(&self, position: usize, rail: usize) -> PortRecord {
        let port = &self.inventory.ports[position];
        PortRecord {
            name: port.name.clone(),
            rail,
            last_measured: None,
            switch: self.switches.leaf(position).map(str::to_owned),
            link: port.likeness.and(port.facts(&self.nodes).1.trained_link()),
            ceiling_gbps: port.ceiling.map(|ceiling| ceiling.rate()),
            mark_gbps: port.marks.as_ref().map(|marks| marks.fail_below),
        }
    }
}

/// Lists by port are indexed like the inventory's ports.
pub struct Roster {
    pub is_lost: Vec<bool>,
    pub rails: Vec<usize>,
    /// It carries no traffic, and has been reported once.
    pub is_out: Vec<bool>,
    /// It has been blamed for being slow, and would only spoil a load test.
    pub is_slow: Vec<bool>,
}

impl Roster {
    pub fn new(testbed: &Testbed) -> Self {
        let ports = &testbed.inventory.ports;
        Self {
            is_lost: vec![false; testbed.nodes.len()],
            rails: ports.iter().map(|port| port.rail).collect(),
            is_out: vec![false; ports.len()],
            is_slow: vec![false; ports.len()],
        }
    }

    pub fn lose(&mut self, testbed: &Testbed, node: NodeId) {
        self.is_lost[node.index()] = true;
        for (is_out, port) in self.is_out.iter_mut().zip(&testbed.inventory.ports) {
            *is_out |= port.node == node;
        }
    }
}
