//! Whether each node has its ports, and can use them.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Cluster, Notes, fail, warn};
use crate::facts::{IdleCard, LinkLayer, NodeFacts};
use crate::finding::{Check, Finding, Status};
use crate::inventory::{LeftOut, PortCount, Reason};
use crate::node::NodeId;
use crate::tally::grouped;
use crate::text::counted;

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
            Some(Finding::new(Check::Device, status(card)?, message).advise(
                "load the driver (modprobe mlx5_ib or mlx4_ib), read dmesg, then update the card's firmware; \
                 set expect.ports if the card is meant to be unused",
            ))
        };
        self.facts.idle_cards.iter().filter_map(describe).collect()
    }

    fn missing_ports(&self) -> Option<Finding> {
        const FIND_THE_CARD: &str = "look for the card in lspci and its driver in dmesg, then reseat it";
        let PortCount { wanted, missing, .. } = self.ports;
        let has_usable = self.cluster.inventory.ports_of(self.node).next().is_some();
        if !has_usable && !self.left_out.iter().any(|left| left.reason.is_fault()) {
            return Some(self.no_usable_port(FIND_THE_CARD));
        }
        let closed = self.left_out.iter().filter(|left| left.reason == Reason::NotGranted).filter_map(|left| {
            let (device, _) = self.facts.port(&left.port.local())?;
            Some(format!(" (verbs cannot open {}: {})", device.name, device.open_error.as_ref()?))
        });
        let has = counted(wanted - missing, "fabric port") + &closed.unique().join("");
        match self.planned_ports() {
            _ if missing == 0 => None,
            Some(_) => Some(fail(Check::Device, format!("has {has}; the plan expects {wanted}")).advise(FIND_THE_CARD)),
            None if self.plan_names_devices() => Some(
                fail(Check::Device, format!("has {has} of the {wanted} that the plan names"))
                    .advise(format!("compare the plan with `shakedown probe`, {FIND_THE_CARD}")),
            ),
            None => Some(
                fail(Check::Device, format!("has {has}; like nodes have {wanted}"))
                    .advise(format!("{FIND_THE_CARD}; if it is built that way, give it a group with expect.ports")),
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
