//! Facts that differ from what an earlier run found.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::Summary;
use crate::acceptance::judge::finding::{Code, Finding, Status};
use crate::acceptance::judge::judgement::moment;
use crate::acceptance::model::ceiling::PciePath;
use crate::acceptance::model::facts::{DeviceFacts, Guid, NodeFacts, PortFacts};
use crate::hosts::node::{LocalPort, PortName};

const DOWN: &str = "down";

/// What should stay the same from one run to the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Traits {
    kernel: String,
    boot_id: String,
    /// By label.
    ports: BTreeMap<String, PortTraits>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct PortTraits {
    name: LocalPort,
    /// The run tested it, or meant to.
    is_in_use: bool,
    card: Option<Guid>,
    firmware: String,
    link: String,
    pcie: String,
    link_downed: Option<u64>,
}

/// Its code, the port that it is about, and its message.
type Change<'a> = (Code, Option<&'a LocalPort>, String);

impl Traits {
    pub fn of(node: &str, facts: &NodeFacts, in_use: &HashSet<&PortName>) -> Self {
        let port = |(device, port): (&DeviceFacts, &PortFacts)| {
            let name = PortName { node: node.to_owned(), device: device.name.clone(), port: port.number };
            let traits = PortTraits {
                name: name.local(),
                is_in_use: in_use.contains(&name),
                card: device.node_guid,
                firmware: device.firmware.clone(),
                link: port.trained_link().map_or(DOWN.to_owned(), |link| link.to_string()),
                pcie: PciePath::of(device).map_or("unknown".to_owned(), |path| path.slowest.to_string()),
                link_downed: port.counters.get("link_downed").copied(),
            };
            (device.port_label(port.number), traits)
        };
        Self { kernel: facts.kernel.clone(), boot_id: facts.boot_id.clone(), ports: facts.ports().map(port).collect() }
    }

    pub fn ports_in_use(&self) -> impl Iterator<Item = &LocalPort> {
        self.ports.values().filter(|port| port.is_in_use).map(|port| &port.name)
    }

    /// Whether a port of `before` is still up, under its name or on the same card under a new one.
    pub fn still_has(&self, before: &Self, name: &LocalPort) -> bool {
        let card = before.ports.values().find(|port| port.name == *name).and_then(|port| port.card);
        let is_same = |port: &PortTraits| {
            port.name == *name || card.is_some() && (port.card, port.name.port) == (card, name.port)
        };
        self.ports.values().any(|port| is_same(port) && (port.is_in_use || port.link != DOWN))
    }

    fn since<'a>(&'a self, before: &'a Self) -> Vec<Change<'a>> {
        let changed =
            |what: &str, was: &str, is: &str| (was != is).then(|| format!("{what} changed from {was} to {is}"));
        let kernel = changed("the kernel", &before.kernel, &self.kernel);
        let mut changes = Vec::from_iter(kernel.map(|what| (Code::NodeChanged, None, what)));
        let mut add = |code, port: &'a PortTraits, what| changes.push((code, Some(&port.name), what));
        // A port that was in use is a failure of its own.
        for (label, was) in before.ports.iter().filter(|(key, was)| !self.ports.contains_key(*key) && !was.is_in_use) {
            add(Code::NodeChanged, was, format!("{label} has gone"));
        }
        for (label, is) in &self.ports {
            let Some(was) = before.ports.get(label) else {
                add(Code::NodeChanged, is, format!("{label} has appeared"));
                continue;
            };
            let replaced = was.card.zip(is.card).filter(|(was, is)| was != is);
            let differences = [
                replaced.map(|(was, is)| format!("the card was replaced (GUID {was}, now {is})")),
                changed("firmware", &was.firmware, &is.firmware),
                changed("the link", &was.link, &is.link),
                changed("PCIe", &was.pcie, &is.pcie),
            ];
            differences.into_iter().flatten().for_each(|what| add(Code::NodeChanged, is, format!("{label}: {what}")));
            // A reboot takes the link down too.
            let counts = was.link_downed.zip(is.link_downed).filter(|_| self.boot_id == before.boot_id);
            if let Some(rise) = counts.filter(|(was, is)| is > was).map(|(was, is)| is - was) {
                add(Code::PortFlapped, is, format!("{label}: the link flapped (link_downed +{rise})"));
            }
        }
        changes
    }
}

/// Compares each node with the last of `earlier` that probed it, so that a change is reported once.
pub fn changes(now: &Summary, earlier: &[&Summary], status: Status) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, node) in &now.nodes {
        let stored = || earlier.iter().rev().filter_map(|run| Some((run.started, run.nodes.get(name)?)));
        let probed = stored().find_map(|(when, node)| Some((when, node.traits.as_ref()?)));
        let Some((traits, (when, before))) = node.traits.as_ref().zip(probed) else { continue };
        // A repair swaps cards and pulls cables, which is no regression.
        let is_repair = stored().next().is_some_and(|(_, last)| last.traits.is_some() && node.faults < last.faults);
        findings.extend(traits.since(before).into_iter().map(|(code, port, change)| {
            let status = if is_repair { Status::Pass } else { status };
            let finding = Finding::of(code, status, format!("{change} since {}", moment(when)));
            match port.cloned() {
                Some(LocalPort { device, port }) => finding.on_port(&PortName { node: name.clone(), device, port }),
                None => finding.on_node(name),
            }
        }));
    }
    findings
}
