//! What a run learns about the switches before it sends traffic.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::diags::{Diags, ToolError};
use super::live::Live;
use super::saved::Saved;
use crate::facts::{LinkLayer, Node};
use crate::finding::{Check, Finding, Status};
use crate::inventory::FabricPort;
use crate::text::{counted, some_of};
use crate::topology::{self, Capture, Counters, Hop, Map, Summary, Switches, Topology};
use crate::transport::{Ssh, SshOptions};

/// The switches, as far as a run can see them.
#[derive(Default)]
pub struct Survey {
    pub(super) switches: Arc<Switches>,
    pub(super) summary: Option<Summary>,
    /// The live fabric, with its counters as they were before the run.
    pub(super) watch: Option<(Live, Counters)>,
    pub(super) findings: Vec<Finding>,
}

/// The run that is being surveyed.
#[derive(Clone, Copy)]
pub struct Scope<'r> {
    pub nodes: &'r [Node],
    pub ports: &'r [FabricPort],
    /// `None` where the nodes are simulated.
    pub ssh: Option<&'r SshOptions>,
}

impl Survey {
    pub fn open(saved: &Saved, scope: Scope<'_>) -> Self {
        let mut survey = Self::default();
        let map = match saved.settings.is_live().then(|| discover(saved, scope)) {
            Some(Ok((live, capture))) => Some(survey.read_live(live, capture, saved, scope)),
            Some(Err(error)) => {
                survey.note_blindness(&error, saved);
                None
            }
            None => saved.capture.clone().map(|capture| survey.read_saved(capture, saved, scope)),
        };
        let leaf = |(position, port): (usize, &FabricPort)| {
            let far_end =
                map.as_ref().and_then(|map| Some(&map.topology[map.topology.far(map.exits[position]?).device]));
            let switch = far_end.filter(|device| device.is_switch()).map(ToString::to_string);
            switch.or_else(|| saved.leaves.get(&port.name.node).cloned())
        };
        let leaves = scope.ports.iter().enumerate().map(leaf).collect_vec();
        if map.is_none() && !saved.leaves.is_empty() {
            survey.note_leaves_only(&leaves, scope);
        }
        if saved.covers && map.as_ref().is_none_or(|map| map.routes.is_none()) {
            let message = "with no routes to go by, `pairs: cover` tested a ring, which may have missed cables";
            survey.findings.push(Finding::new(Check::FabricLink, Status::Warn, message));
        }
        Self { switches: Arc::new(Switches { map, leaves }), ..survey }
    }

    pub fn switches(&self) -> Arc<Switches> {
        self.switches.clone()
    }

    fn read_live(&mut self, live: Live, capture: Capture, saved: &Saved, scope: Scope<'_>) -> Map {
        let (managers, findings) = live.managers(&capture.topology);
        self.findings.extend(findings.into_iter().map(|finding| match finding.status {
            // The nodes' own ports show whether the subnet works, and that is checked from there.
            Status::Fail if managers.is_empty() => Finding { status: Status::Warn, ..finding },
            _ => finding,
        }));
        let mut map = self.judge_and_map(capture, saved, scope);
        self.summary = Some(Summary::of(&map.topology, &managers));
        match live.routes(&map.topology) {
            Ok(routes) => map.routes = Some(routes),
            Err(error) => self.could_not_see(Status::Warn, "the routes, so flows may share links", &error),
        }
        match live.counters(true) {
            Ok(counters) => self.watch = Some((live, counters)),
            Err(error) => self.could_not_see(Status::Warn, "the switches' counters", &error),
        }
        map
    }

    fn read_saved(&mut self, capture: Capture, saved: &Saved, scope: Scope<'_>) -> Map {
        let map = Map { routes: saved.routes.clone(), ..self.judge_and_map(capture, saved, scope) };
        let unseen = if map.routes.is_some() { "" } else { " and routes" };
        let message = format!("the fabric was read from a capture, so the switches' counters{unseen} were not seen");
        self.findings.push(Finding::new(Check::FabricLink, Status::Skip, message));
        let mut mapped = scope.ports.iter().zip(&map.exits).filter_map(|(port, exit)| Some((port, (*exit)?)));
        let has_moved = |(port, exit): &(&FabricPort, Hop)| {
            port.facts(scope.nodes).1.lid != u32::from(map.topology.near(*exit).lid)
        };
        if let Some((port, _)) = mapped.find(has_moved).filter(|_| map.routes.is_some()) {
            let message =
                format!("{} has another LID than in the capture, so the saved routes may be stale", port.name);
            self.findings.push(Finding::new(Check::FabricLink, Status::Warn, message).advise("save both files again"));
        }
        self.summary = Some(Summary::of(&map.topology, &[]));
        map
    }

    fn judge_and_map(&mut self, mut capture: Capture, saved: &Saved, scope: Scope<'_>) -> Map {
        let guids = scope.ports.iter().map(|port| (&port.name, port.facts(scope.nodes).1.guid()));
        let exits = capture.topology.locate(guids);
        let (topology, link) = (&capture.topology, saved.settings.link);
        // Each node judges its own cable, and knows its group's expectations. Only `link` asks for more.
        let own: HashSet<_> = exits.iter().flatten().map(|exit| exit.cable()).filter(|_| link.is_some()).collect();
        let findings = topology::judge(&capture, link, saved.cables.as_ref(), |cable| {
            topology.is_trunk(cable) || own.contains(&cable)
        });
        let names = names_in_plan(topology, &exits, scope);
        self.findings.extend(findings.into_iter().map(|finding| within_plan(finding, &names)));
        self.findings.extend(absent_ports(&exits, saved, scope));
        Map { topology: capture.topology, routes: None, exits }
    }

    fn note_blindness(&mut self, error: &ToolError, saved: &Saved) {
        let status = if saved.sets_standard() { Status::Inconclusive } else { Status::Warn };
        self.could_not_see(status, "the switches' cables, routes or counters", error);
    }

    fn note_leaves_only(&mut self, leaves: &[Option<String>], scope: Scope<'_>) {
        let message = "topology.conf gave each node's switch; cables, routes and switch counters were not seen";
        self.findings.push(Finding::new(Check::FabricLink, Status::Skip, message));
        let unlisted = scope.ports.iter().zip(leaves).filter(|(_, leaf)| leaf.is_none());
        let unlisted = crate::hostset::fold(unlisted.map(|(port, _)| &port.name.node));
        if !unlisted.is_empty() {
            self.findings.push(Finding::new(
                Check::FabricLink,
                Status::Warn,
                format!("topology.conf does not list {unlisted}"),
            ));
        }
    }

    pub(super) fn could_not_see(&mut self, status: Status, what: &str, error: &ToolError) {
        let message = format!("could not see {what}: {}", error.message);
        self.findings.push(Finding { message, ..error.finding(Check::FabricLink, status) });
    }
}

fn discover(saved: &Saved, scope: Scope<'_>) -> Result<(Live, Capture), ToolError> {
    let ssh = scope.ssh.ok_or_else(|| ToolError::new("a simulation has no switches to ask", "give fabric.capture"))?;
    let facts = |port: &FabricPort| port.facts(scope.nodes).1;
    let infiniband = || scope.ports.iter().filter(|port| facts(port).link_layer == LinkLayer::InfiniBand);
    let node = saved.settings.node.as_ref().or(infiniband().next().map(|port| &port.name.node));
    let node = node.ok_or_else(|| ToolError::new("no tested port is InfiniBand", "give fabric.topology_conf"))?;
    let ports = infiniband().filter(|port| port.name.node == *node).map(|port| (port.name.local(), facts(port).guid()));
    let diags = Diags { node: (node != "localhost").then(|| (Ssh::new(ssh), node.clone())), sudo: saved.settings.sudo };
    Live::discover(diags, &ports.collect_vec())
}

fn absent_ports(exits: &[Option<Hop>], saved: &Saved, scope: Scope<'_>) -> Option<Finding> {
    let absent = scope.ports.iter().zip(exits).filter(|(_, exit)| exit.is_none()).map(|(port, _)| port).collect_vec();
    if absent.is_empty() {
        return None;
    }
    let has_own_cable = |port: &&FabricPort| {
        let (device, facts) = port.facts(scope.nodes);
        facts.link_layer == LinkLayer::InfiniBand && !device.pci.as_ref().is_some_and(|pci| pci.virtual_function)
    };
    let is_unchecked = saved.sets_standard() && absent.iter().any(has_own_cable);
    let names = some_of(absent.iter().map(|port| &port.name));
    let message = format!("the fabric does not show {}: {names}", counted(absent.len(), "tested port"));
    let finding =
        Finding::new(Check::FabricLink, if is_unchecked { Status::Inconclusive } else { Status::Warn }, message);
    Some(finding.advise("they may be virtual functions, on another subnet, or newer than the capture"))
}

/// The plan's name for each of its nodes, by that name and by the one in the node's descriptions.
fn names_in_plan<'r>(topology: &'r Topology, exits: &[Option<Hop>], scope: Scope<'r>) -> HashMap<&'r str, &'r str> {
    let described = scope
        .ports
        .iter()
        .zip(exits)
        .filter_map(|(port, &exit)| Some((topology[topology.near(exit?).device].host()?, port.name.node.as_str())));
    scope.nodes.iter().map(|node| (node.name.as_str(), node.name.as_str())).chain(described).collect()
}

/// Hosts that the plan leaves out are not culprits, and cannot fail it.
fn within_plan(finding: Finding, names: &HashMap<&str, &str>) -> Finding {
    let nodes = finding.nodes.iter().filter_map(|host| Some((*names.get(host.as_str())?).to_owned())).collect_vec();
    let is_outside = nodes.is_empty() && !finding.nodes.is_empty();
    Finding { nodes, status: if is_outside { finding.status.max(Status::Warn) } else { finding.status }, ..finding }
}
