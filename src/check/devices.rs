//! Whether each node has its ports, and can use them.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Cluster, Notes, fail, warn};
use crate::facts::{IdleCard, NodeFacts};
use crate::finding::{Check, Finding, Status};
use crate::inventory::{LeftOut, PortCount, Reason};
use crate::node::NodeId;
use crate::tally::grouped;
use crate::text::{counted, some_of};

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
            notes.blame_port(&left.port, device, cannot_open(error));
        }
    }
    unmatched_patterns(cluster, notes);
    without_partners(cluster, notes);
    let ports = &cluster.inventory.ports;
    if !ports.is_empty() {
        let nodes = ports.iter().map(|port| port.node).dedup().count();
        notes.held(Check::Device, format!("{} on {}", counted(ports.len(), "fabric port"), counted(nodes, "node")));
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
        !self.cluster.plan.rails.is_empty() || !self.cluster.wanted[self.node.index()].devices.is_empty()
    }

    fn idle_cards(&self, fabric_ids: &BTreeSet<&String>) -> Vec<Finding> {
        let is_short = self.ports.missing > 0;
        let has_all_planned = !is_short && (self.planned_ports().is_some() || self.plan_names_devices());
        let matters =
            |card: &&IdleCard| !card.ethernet || is_short && (fabric_ids.is_empty() || fabric_ids.contains(&card.id));
        let status = if has_all_planned { Status::Warn } else { Status::Fail };
        let describe = |card: &IdleCard| {
            let lacks = if card.driver.is_some() { "RDMA device" } else { "driver" };
            let message =
                format!("the RDMA card at {} ({}) is on the PCI bus but has no {lacks}", card.address, card.id);
            Finding::new(Check::Device, status, message)
                .advise("load the driver (modprobe mlx5_ib or mlx4_ib), read dmesg, then update the card's firmware")
        };
        self.facts.idle_cards.iter().filter(matters).map(describe).collect()
    }

    fn missing_ports(&self) -> Option<Finding> {
        const FIND_THE_CARD: &str = "look for the card in lspci and its driver in dmesg, then reseat it";
        let PortCount { wanted, missing, .. } = self.ports;
        let has_usable = self.cluster.inventory.ports_of(self.node).next().is_some();
        if !has_usable && !self.left_out.iter().any(|left| left.reason.is_fault()) {
            return Some(self.no_usable_port(FIND_THE_CARD));
        }
        let has = counted(wanted - missing, "fabric port");
        match self.planned_ports() {
            _ if missing == 0 => None,
            Some(_) => Some(fail(Check::Device, format!("has {has}; the plan expects {wanted}")).advise(FIND_THE_CARD)),
            None if self.plan_names_devices() => Some(
                fail(Check::Device, format!("has {has} of the {wanted} that the plan names"))
                    .advise(format!("compare the plan with `shakedown probe`, {FIND_THE_CARD}")),
            ),
            // With no trace of a card, this may simply be another kind of node.
            None => Some(
                warn(Check::Hardware, format!("has {has}; like nodes have {wanted}"))
                    .advise(format!("set expect.ports to say which is right; if a card is lost, {FIND_THE_CARD}")),
            ),
        }
    }

    fn no_usable_port(&self, advice: &str) -> Finding {
        if self.left_out.is_empty() {
            return fail(Check::Device, "has no RDMA device").advise(advice);
        }
        let reasons = self.left_out.iter().map(|left| format!("{}: {}", left.port.local(), left.reason)).join("; ");
        fail(Check::Device, format!("has no usable fabric port ({reasons})"))
            .advise(format!("compare the plan with `shakedown probe`, check the ports' link type, {advice}"))
    }

    fn surplus_ports(&self) -> Option<Finding> {
        let planned = self.planned_ports().filter(|&planned| self.ports.linked > planned)?;
        let message =
            format!("has {} with a link; the plan expects {planned}", counted(self.ports.linked, "fabric port"));
        Some(warn(Check::Device, message).advise("correct expect.ports, or choose the fabric's ports with `devices`"))
    }

    fn missing_verbs(&self) -> Option<Finding> {
        let error = self.facts.verbs_error.as_ref().filter(|_| self.ports.linked > 0)?;
        Some(
            fail(Check::Device, format!("cannot use libibverbs: {error}")).advise(
                "install rdma-core (on Debian, libibverbs1 and ibverbs-providers), then load the ib_uverbs module",
            ),
        )
    }
}

fn cannot_open(error: &str) -> Finding {
    fail(Check::Device, format!("verbs cannot open the device: {error}")).advise(
        "check the permissions of /dev/infiniband, load ib_uverbs, then install this card's provider (ibverbs-providers)",
    )
}

/// A port that the plan counts on, and that nothing judged because it is alone on its rail.
fn without_partners(cluster: &Cluster, notes: &mut Notes) {
    let is_planned = |left: &&LeftOut| {
        let (wanted, tested) = (&cluster.wanted[left.node.index()], cluster.inventory.ports_of(left.node).count());
        let is_named = !wanted.devices.is_empty() || !cluster.plan.rails.is_empty();
        tested > 0 && wanted.expect.ports.map_or(is_named, |ports| tested < ports)
    };
    let alone = cluster.left_out(Reason::NoPartner).map(|(left, ..)| left).filter(is_planned);
    let alone = some_of(alone.map(|left| &left.port));
    if !alone.is_empty() {
        let message = format!("the plan counts on {alone}, which nothing checked: {}", Reason::NoPartner);
        notes.add(warn(Check::Plan, message).advise("add a node that has a port on that rail"));
    }
}

fn unmatched_patterns(cluster: &Cluster, notes: &mut Notes) {
    let patterns = cluster.reached().flat_map(|(node, ..)| cluster.wanted[node.index()].devices.iter());
    for pattern in patterns.unique_by(ToString::to_string) {
        if !cluster.reached().flat_map(|(.., facts)| facts.ports()).any(|(device, port)| pattern.matches(device, port))
        {
            let finding = fail(Check::Plan, format!("no node has the device {pattern}"));
            notes.add(finding.advise("correct `devices` with the names that `shakedown probe` shows"));
        }
    }
}
