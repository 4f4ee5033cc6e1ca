//! Whether each node has its ports, and can use them.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Cluster, Notes};
use crate::acceptance::judge::finding::{Bound, Code, Finding, Status};
use crate::acceptance::model::facts::{IdleCard, LinkLayer, NodeFacts};
use crate::acceptance::model::inventory::{LeftOut, PortCount, Reason};
use crate::hosts::node::NodeId;
use crate::stats::grouped;
use crate::text::counted;

const COMPARE: &str = "compare the plan with `shakedown probe`";
const IF_INTENDED: &str = "if it is built that way, give it a group with expect.ports";

pub(super) fn check(cluster: &Cluster, notes: &mut Notes) {
    let left_out = grouped(cluster.inventory.left_out.iter().map(|left| (left.node, left)));
    let fabric_ids: BTreeSet<_> = cluster.ports().filter_map(|port| Some(&port.device.pci.as_ref()?.id)).collect();
    for (node, name, facts) in cluster.reached().filter(|&(node, ..)| cluster.needs_rdma(node)) {
        let left_out = left_out.get(&node).map_or(&[][..], Vec::as_slice);
        let subject = Subject { cluster, node, facts, left_out, ports: cluster.inventory.counts[node.index()] };
        let mut findings = subject.idle_cards(&fabric_ids);
        if findings.iter().all(|finding| finding.status != Status::Fail) {
            findings.extend(subject.missing_ports());
        }
        findings.extend(subject.surplus_ports());
        findings.extend(subject.missing_verbs());
        findings.into_iter().for_each(|finding| notes.add(finding.on_node(name)));
    }
    for (left, device, _) in cluster.left_out(Reason::CannotOpen) {
        let has_verbs =
            cluster.nodes[left.node.index()].facts.as_ref().is_some_and(|facts| facts.verbs_error.is_none());
        if let Some(error) = device.open_error.as_ref().filter(|_| has_verbs) {
            let message = format!("verbs cannot open the device: {error}");
            notes.blame_port(&left.port, device, Finding::of(Code::VerbsCannotOpen, Status::Fail, message));
        }
    }
    unmatched_patterns(cluster, notes);
    let ports = &cluster.inventory.ports;
    if !ports.is_empty() {
        let nodes = ports.iter().map(|port| port.node).dedup().count();
        notes.held(Code::DeviceHeld, format!("{} on {}", counted(ports.len(), "fabric port"), counted(nodes, "node")));
    }
}

struct Subject<'a> {
    cluster: &'a Cluster<'a>,
    node: NodeId,
    facts: &'a NodeFacts,
    left_out: &'a [&'a LeftOut],
    ports: PortCount,
}

impl Subject<'_> {
    fn planned_ports(&self) -> Option<usize> {
        self.cluster.wanted[self.node.index()].expect.ports
    }

    fn plan_names_devices(&self) -> bool {
        self.cluster.plan_names_devices(self.node)
    }

    fn idle_cards(&self, fabric_ids: &BTreeSet<&String>) -> Vec<Finding> {
        let is_short = self.ports.missing > 0;
        let has_all_planned = !is_short && (self.planned_ports().is_some() || self.plan_names_devices());
        let roce = self.cluster.ports_of(self.node).filter(|port| port.facts.link_layer == LinkLayer::Ethernet);
        let roce_ids = roce.filter_map(|port| Some(&port.device.pci.as_ref()?.id)).collect_vec();
        let status = |card: &IdleCard| {
            if !card.ethernet || is_short && (fabric_ids.is_empty() || fabric_ids.contains(&card.id)) {
                Some(if has_all_planned { Status::Warn } else { Status::Fail })
            } else {
                // It may be a rail that is dead on every node, or be meant for TCP.
                (!has_all_planned && roce_ids.contains(&&card.id)).then_some(Status::Inconclusive)
            }
        };
        let describe = |card: &IdleCard| {
            let lacks = if card.driver.is_some() { "RDMA device" } else { "driver" };
            let message =
                format!("the RDMA card at {} ({}) is on the PCI bus but has no {lacks}", card.address, card.id);
            Some(Finding::of(Code::CardIdle, status(card)?, message).about(&card.address))
        };
        self.facts.idle_cards.iter().filter_map(describe).collect()
    }

    fn missing_ports(&self) -> Option<Finding> {
        let PortCount { wanted, missing, .. } = self.ports;
        let has_usable = self.cluster.inventory.ports_of(self.node).next().is_some();
        if !has_usable && !self.left_out.iter().any(|left| left.reason.is_fault()) {
            return Some(self.no_usable_port().with_numbers(0.0, Bound::AtLeast, wanted.max(1) as f64, "ports"));
        }
        let closed = self.left_out.iter().filter(|left| left.reason == Reason::NotGranted).filter_map(|left| {
            let (device, _) = self.facts.port(&left.port.local())?;
            Some(format!(" (verbs cannot open {}: {})", device.name, device.open_error.as_ref()?))
        });
        let has = counted(wanted - missing, "fabric port") + &closed.unique().join("");
        let find = Code::CardMissing.advice();
        let (standard, advice) = match self.planned_ports() {
            _ if missing == 0 => return None,
            Some(_) => (format!("; the plan expects {wanted}"), find.to_owned()),
            None if self.plan_names_devices() => {
                (format!(" of the {wanted} that the plan names"), format!("{COMPARE}, {find}"))
            }
            None => (format!("; like nodes have {wanted}"), format!("{find}; {IF_INTENDED}")),
        };
        let finding = Finding::of(Code::CardMissing, Status::Fail, format!("has {has}{standard}")).advise(advice);
        Some(finding.with_numbers((wanted - missing) as f64, Bound::AtLeast, wanted as f64, "ports"))
    }

    fn no_usable_port(&self) -> Finding {
        if self.left_out.is_empty() {
            return Finding::of(Code::CardNoneUsable, Status::Fail, "has no RDMA device");
        }
        let reasons = self.left_out.iter().map(|left| format!("{}: {}", left.port.local(), left.reason)).join("; ");
        Finding::of(Code::CardNoneUsable, Status::Fail, format!("has no usable fabric port ({reasons})"))
            .advise(format!("{COMPARE}, check the ports' link type, {}", Code::CardNoneUsable.advice()))
    }

    fn surplus_ports(&self) -> Option<Finding> {
        let linked = self.ports.linked;
        let planned = self.planned_ports().filter(|&planned| linked > planned)?;
        let message = format!("has {} with a link; the plan expects {planned}", counted(linked, "fabric port"));
        let finding = Finding::of(Code::CardSurplus, Status::Warn, message);
        Some(finding.with_numbers(linked as f64, Bound::Equal, planned as f64, "ports"))
    }

    fn missing_verbs(&self) -> Option<Finding> {
        let error = self.facts.verbs_error.as_ref().filter(|_| self.ports.linked > 0)?;
        Some(Finding::of(Code::VerbsMissing, Status::Fail, format!("cannot use libibverbs: {error}")))
    }
}

fn unmatched_patterns(cluster: &Cluster, notes: &mut Notes) {
    let patterns = cluster.reached().flat_map(|(node, ..)| cluster.wanted[node.index()].devices.iter());
    for pattern in patterns.unique_by(ToString::to_string) {
        if !cluster.reached().flat_map(|(.., facts)| facts.ports()).any(|(device, port)| pattern.matches(device, port))
        {
            let message = format!("no node has the device {pattern}");
            notes.add(Finding::of(Code::PlanNoDevice, Status::Fail, message).about(pattern));
        }
    }
}
