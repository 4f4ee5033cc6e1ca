//! Checks that need no traffic: each is a pure function from the nodes' facts to findings.
//!
//! Messages leave the node's name out, so that like nodes fold into one finding.

mod bonds;
mod changes;
mod commands;
mod counters;
mod devices;
mod firmware;
mod host;
pub mod job;
mod links;
mod marks;
pub mod masking;
mod network;
mod pcie;
mod states;
#[cfg(test)]
pub mod tests;
mod untested;

use std::collections::HashSet;

use itertools::Itertools;

pub use changes::changes;
pub use commands::command;
pub use counters::{errors_so_far, symbol_errors_allowed};

use crate::facts::{DeviceFacts, Node, NodeFacts, PortFacts};
use crate::finding::{Check, Finding, Status, merge_alike};
use crate::hostset;
use crate::inventory::{FabricPort, Inventory, LeftOut, Reason};
use crate::node::{NodeId, PortName};
use crate::plan::{Expect, NodePlan, Plan, Tests};
use crate::tally::grouped;
use crate::text::printable;
use crate::units::RateMark;

/// Judges every node that was reached. `inventory` must have been taken from the other three.
pub fn nodes(plan: &Plan, wanted: &[NodePlan], nodes: &[Node], inventory: &Inventory) -> Vec<Finding> {
    let cluster = Cluster { plan, wanted, nodes, inventory };
    let mut notes = Notes::default();
    for check in [
        devices::check,
        states::check,
        untested::check,
        bonds::check,
        links::check,
        pcie::check,
        marks::check,
        network::check,
        firmware::check,
        host::check,
        counters::check,
    ] {
        check(&cluster, &mut notes);
    }
    notes.into_findings()
}

struct Cluster<'a> {
    plan: &'a Plan,
    wanted: &'a [NodePlan],
    nodes: &'a [Node],
    inventory: &'a Inventory,
}

/// A usable fabric port, with all that is known of it.
#[derive(Clone, Copy)]
struct Port<'a> {
    fabric: &'a FabricPort,
    device: &'a DeviceFacts,
    facts: &'a PortFacts,
    expect: &'a Expect,
}

impl Port<'_> {
    /// Whether the plan says what is enough, whatever the hardware. A share of the ceiling does not.
    fn has_planned_rate(&self) -> bool {
        matches!(self.expect.bandwidth, Some(RateMark::Rate(_)))
    }

    /// The status of hardware that is slower than it could be, and may have been ordered that way.
    fn status_if_unexplained(&self) -> Status {
        if self.has_planned_rate() { Status::Warn } else { Status::Inconclusive }
    }
}

impl<'a> Cluster<'a> {
    fn ports(&self) -> impl Iterator<Item = Port<'a>> + Clone {
        self.inventory.ports.iter().map(|fabric| self.port(fabric))
    }

    fn ports_of(&self, node: NodeId) -> impl Iterator<Item = Port<'a>> {
        self.inventory.ports_of(node).map(|fabric| self.port(fabric))
    }

    fn port(&self, fabric: &'a FabricPort) -> Port<'a> {
        let (device, facts) = fabric.facts(self.nodes);
        Port { fabric, device, facts, expect: &self.wanted[fabric.node.index()].expect }
    }

    /// The ports of the same node on the same kind of card, this one included.
    fn siblings(&self, port: Port<'a>) -> impl Iterator<Item = Port<'a>> {
        self.ports_of(port.fabric.node).filter(move |other| other.device.card() == port.device.card())
    }

    fn plan_names_devices(&self, node: NodeId) -> bool {
        !self.plan.rails.is_empty() || !self.wanted[node.index()].devices.is_empty()
    }

    /// The ports left out for one reason, on the nodes that need RDMA.
    fn left_out(&self, reason: Reason) -> impl Iterator<Item = (&'a LeftOut, &'a DeviceFacts, &'a PortFacts)> {
        let left_out =
            self.inventory.left_out.iter().filter(move |left| left.reason == reason && self.needs_rdma(left.node));
        left_out.filter_map(|left| {
            let (device, port) = self.nodes[left.node.index()].facts.as_ref()?.port(&left.port.local())?;
            Some((left, device, port))
        })
    }

    /// A plan that measures only TCP and asks nothing of the adapters also serves nodes that have none.
    fn needs_rdma(&self, node: NodeId) -> bool {
        let expect = &self.wanted[node.index()].expect;
        let is_tcp_only = *expect == Expect::default() && self.plan.tests.as_ref().is_some_and(measures_only_tcp);
        expect.ports != Some(0) && !is_tcp_only
    }

    /// How many devices use this port's cable.
    fn on_cable_of(&self, port: Port) -> usize {
        self.inventory.ports_of(port.fabric.node).filter(|other| other.cable == port.fabric.cable).count()
    }

    fn reached(&self) -> impl Iterator<Item = (NodeId, &'a str, &'a NodeFacts)> {
        let nodes = self.nodes.iter().enumerate();
        nodes.filter_map(|(index, node)| Some((NodeId::at(index), node.name.as_str(), node.facts.as_ref()?)))
    }
}

fn measures_only_tcp(tests: &Tests) -> bool {
    let streams = [&tests.bandwidth, &tests.read, &tests.send, &tests.bidirectional].map(|s| s.settings().is_some());
    let loads = [&tests.bisection, &tests.all_rails].map(|load| load.settings().is_some());
    let others = [
        tests.latency.settings().is_some(),
        tests.sweep.settings().is_some(),
        tests.incast.settings().is_some(),
        tests.soak.settings().is_some(),
    ];
    tests.tcp.settings().is_some() && !streams.into_iter().chain(loads).chain(others).any(|is_on| is_on)
}

/// Findings as they are made.
#[derive(Default)]
struct Notes {
    general: Vec<Finding>,
    /// Each with its port's name and label.
    on_ports: Vec<(PortName, String, Finding)>,
    /// Kept only for checks that find nothing else.
    passes: Vec<Finding>,
}

impl Notes {
    fn add(&mut self, finding: Finding) {
        self.general.push(finding);
    }

    fn blame(&mut self, port: Port, finding: Finding) {
        self.blame_port(&port.fabric.name, port.device, finding);
    }

    fn blame_port(&mut self, name: &PortName, device: &DeviceFacts, finding: Finding) {
        self.on_ports.push((name.clone(), device.port_label(name.port), finding));
    }

    fn held(&mut self, check: Check, message: impl Into<String>) {
        self.passes.push(Finding::new(check, Status::Pass, message));
    }

    /// The ports of one node that have the same trouble get one finding, which starts with their labels.
    /// A port that fails a check is spared that check's warnings.
    fn into_findings(self) -> Vec<Finding> {
        let Self { general: mut findings, mut on_ports, mut passes } = self;
        let failures = on_ports.iter().filter(|(.., finding)| finding.status == Status::Fail);
        let failed: HashSet<_> = failures.map(|(port, _, finding)| (port.clone(), finding.check)).collect();
        on_ports.retain(|(port, _, f)| f.status != Status::Warn || !failed.contains(&(port.clone(), f.check)));
        let alike =
            grouped(on_ports.iter().map(|note @ (port, _, f)| ((&port.node, f.check, f.status, &f.message), note)));
        for notes in alike.values() {
            let mut finding = notes.iter().fold(notes[0].2.clone(), |finding, (port, ..)| finding.on_port(port));
            finding.message = format!("{}: {}", notes.iter().map(|(_, label, _)| label).join(", "), finding.message);
            findings.push(finding);
        }
        passes.retain(|pass| {
            findings.iter().all(|finding| finding.check != pass.check || finding.status >= Status::Skip)
        });
        findings.append(&mut passes);
        for finding in &mut findings {
            finding.message = printable(&finding.message).into_owned();
        }
        merge_alike(findings)
    }
}

fn fail(check: Check, message: impl Into<String>) -> Finding {
    Finding::new(check, Status::Fail, message)
}

fn warn(check: Check, message: impl Into<String>) -> Finding {
    Finding::new(check, Status::Warn, message)
}

fn inconclusive(check: Check, message: impl Into<String>) -> Finding {
    Finding::new(check, Status::Inconclusive, message)
}

/// Each different value once, as in "4xEDR, 4xHDR".
fn distinct(values: impl IntoIterator<Item = impl ToString>) -> String {
    values.into_iter().map(|value| value.to_string()).unique().sorted().join(", ")
}

fn nodes_of(ports: &[Port]) -> String {
    hostset::fold(ports.iter().map(|port| &port.fabric.name.node))
}
