//! Whether each node has its ports, and whether they are up.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Cluster, Notes, count, distinct, fail, warn};
use crate::facts::{DeviceFacts, IdleCard, LinkLayer, NodeFacts, PhysicalState, PortFacts};
use crate::finding::{Check, Finding, Status};
use crate::hostset;
use crate::inventory::{LeftOut, PortCount, Reason};
use crate::node::NodeId;
use crate::plan::{Expect, Tests};
use crate::tally::grouped;

pub(super) fn check(cluster: &Cluster, notes: &mut Notes) {
    let left_out = grouped(cluster.inventory.left_out.iter().map(|left| (left.node, left)));
    let fabric_ids: BTreeSet<_> = cluster.ports().filter_map(|port| Some(&port.device.pci.as_ref()?.id)).collect();
    let mut unconfigured = Vec::new();
    for (node, name, facts) in cluster.reached().filter(|&(node, ..)| needs_rdma(cluster, node)) {
        let left_out = left_out.get(&node).map_or(&[][..], Vec::as_slice);
        let subject = Subject { cluster, node, facts, left_out, ports: cluster.inventory.counts[node.index()] };
        let mut findings = subject.idle_cards(&fabric_ids);
        if findings.is_empty() {
            findings.extend(subject.missing_ports());
        }
        findings.extend(subject.surplus_ports());
        findings.extend(subject.missing_verbs());
        findings.into_iter().for_each(|finding| notes.add(finding.on_node(name)));
        for (left, (device, port)) in left_out.iter().filter_map(|left| Some((*left, facts.port(&left.port.local())?)))
        {
            match (left.reason, &device.open_error) {
                (Reason::Down, _) => notes.blame_port(&left.port, device, down(port)),
                (Reason::Unconfigured, _) => unconfigured.push((left, device, port)),
                (Reason::CannotOpen, Some(error)) if facts.verbs_error.is_none() => {
                    notes.blame_port(&left.port, device, cannot_open(error));
                }
                _ => {}
            }
        }
    }
    subnet_manager(cluster, &unconfigured, notes);
    uneven_cabling(cluster, notes);
    unmatched_patterns(cluster, notes);
    let ports = &cluster.inventory.ports;
    if !ports.is_empty() {
        let nodes = ports.iter().map(|port| port.node).dedup().count();
        notes.held(Check::Device, format!("{} on {}", count(ports.len(), "fabric port"), count(nodes, "node")));
        notes.held(Check::LinkState, format!("{} active", count(ports.len(), "port")));
    }
}

/// A plan that measures only TCP and asks nothing of the adapters also serves nodes that have none.
fn needs_rdma(cluster: &Cluster, node: NodeId) -> bool {
    let expect = &cluster.wanted[node.index()].expect;
    let is_tcp_only = |tests: &Tests| {
        let streams =
            [&tests.bandwidth, &tests.read, &tests.send, &tests.bidirectional].map(|s| s.settings().is_some());
        let loads = [&tests.bisection, &tests.all_rails].map(|load| load.settings().is_some());
        let others = [
            tests.latency.settings().is_some(),
            tests.sweep.settings().is_some(),
            tests.incast.settings().is_some(),
            tests.soak.settings().is_some(),
        ];
        tests.tcp.settings().is_some() && !streams.into_iter().chain(loads).chain(others).any(|is_on| is_on)
    };
    expect.ports != Some(0) && !(*expect == Expect::default() && cluster.plan.tests.as_ref().is_some_and(is_tcp_only))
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
        let describe = |card: &IdleCard| {
            let (state, advice) = match &card.driver {
                None => (
                    "no driver",
                    "load the driver (modprobe mlx5_ib or mlx4_ib), read dmesg for why it gave up, then update the card's firmware",
                ),
                Some(_) => (
                    "no RDMA device",
                    "load the RDMA half of the driver (modprobe mlx5_ib or mlx4_ib), read dmesg, then update the card's firmware",
                ),
            };
            let message = format!("the RDMA card at {} ({}) is on the PCI bus but has {state}", card.address, card.id);
            Finding::new(Check::Device, if has_all_planned { Status::Warn } else { Status::Fail }, message)
                .advise(advice)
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
        let has = count(wanted - missing, "fabric port");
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
            format!("has {} with a link; the plan expects {planned}", count(self.ports.linked, "fabric port"));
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

fn down(port: &PortFacts) -> Finding {
    let advice = match (port.physical_state, port.link_layer) {
        (_, LinkLayer::Ethernet) => {
            "bring the interface up with ip link, reseat or swap the cable, then check the switch port's speed and FEC"
        }
        (PhysicalState::Disabled, _) => {
            "enable the port with ibportstate, read dmesg for a refused cable or overheating, then swap the cable"
        }
        _ => {
            "check that the switch and its port are on, then reseat or swap the cable; a card and a switch of distant \
             generations may share no speed, so check the switch's firmware or keep the card on an older switch"
        }
    };
    let rate = port.rate.map(|rate| format!("; the rate of {} that it shows means nothing", rate.0));
    let message = format!("no link ({}, {}){}", port.state, port.physical_state, rate.unwrap_or_default());
    fail(Check::LinkState, message).advise(advice)
}

fn subnet_manager(cluster: &Cluster, waiting: &[(&LeftOut, &DeviceFacts, &PortFacts)], notes: &mut Notes) {
    let configured = cluster.ports().filter(|port| port.facts.link_layer == LinkLayer::InfiniBand).collect_vec();
    let have_infiniband: BTreeSet<_> = configured.iter().map(|port| port.fabric.node).collect();
    let waiting_nodes: BTreeSet<_> = waiting.iter().map(|(left, ..)| left.node).collect();
    // When it is the same on every node, a whole subnet lacks its manager and no node is at fault.
    let is_everywhere = have_infiniband.is_subset(&waiting_nodes) && (waiting_nodes.len() > 1 || configured.is_empty());
    if waiting.is_empty() {
        if !configured.is_empty() {
            notes.held(Check::SubnetManager, "every InfiniBand port is configured");
        }
    } else if is_everywhere {
        let message = format!(
            "no subnet manager: {} on {} trained but stayed in {}",
            count(waiting.len(), "port"),
            count(waiting_nodes.len(), "node"),
            distinct(waiting.iter().map(|(.., port)| port.state)),
        );
        notes.add(fail(Check::SubnetManager, message).advise(
            "start opensm on one node of each subnet, or the switch's own manager; if it has exited, read its log",
        ));
    } else {
        for (left, device, port) in waiting {
            let message = format!("has a link but is in {}: no subnet manager has configured it", port.state);
            let advice =
                "check with sminfo that the manager still runs, read its log, then see which switch the cable goes to";
            notes.blame_port(&left.port, device, fail(Check::SubnetManager, message).advise(advice));
        }
    }
}

/// A port that is up on only some nodes may be a dead switch or may be the design, and only the plan can say.
fn uneven_cabling(cluster: &Cluster, notes: &mut Notes) {
    let place = |device: &DeviceFacts, port: u8| Some((device.pci.as_ref()?.address.clone(), port));
    let is_unplanned = |node: NodeId| cluster.wanted[node.index()].expect.ports.is_none();
    let (mut up, mut spare) = (Vec::new(), Vec::new());
    for (node, name, facts) in cluster.reached().filter(|&(node, ..)| is_unplanned(node)) {
        let ports = cluster.inventory.counts[node.index()].linked;
        for (device, port) in facts.ports().filter(|_| ports > 0) {
            let list = if port.has_link() { &mut up } else { &mut spare };
            list.extend(place(device, port.number).map(|place| (place, (node, name, ports))));
        }
    }
    let spares: BTreeSet<_> = (cluster.inventory.left_out.iter().filter(|left| left.reason == Reason::Spare))
        .filter_map(|left| {
            let (device, _) = cluster.nodes[left.node.index()].facts.as_ref()?.port(&left.port.local())?;
            Some((left.node, place(device, left.port.port)?))
        })
        .collect();
    let up = grouped(up);
    let spare = grouped(spare.into_iter().filter(|(place, (node, ..))| spares.contains(&(*node, place.clone()))));
    for (place @ (address, port), down) in &spare {
        let most = down.iter().map(|&(.., ports)| ports).max();
        let richer = up.get(place).into_iter().flatten().filter(|&&(.., ports)| Some(ports) > most).collect_vec();
        if !richer.is_empty() {
            let message = format!(
                "port {port} at {address} has a link on {} and none on {}",
                hostset::fold(richer.iter().map(|(_, name, _)| name)),
                hostset::fold(down.iter().map(|(_, name, _)| name)),
            );
            notes.add(warn(Check::LinkState, message).advise("set expect.ports to say which is right"));
        }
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
