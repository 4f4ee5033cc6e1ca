//! Facts that differ from what an earlier run found.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Summary;
use crate::ceiling::PciePath;
use crate::facts::{DeviceFacts, Guid, NodeFacts, PortFacts};
use crate::finding::{Check, Finding, Status};
use crate::judgement::moment;

const IF_UNPLANNED: &str = "if this was not planned, find out what did it";
const CHECK_THE_CABLE: &str = "read the node's dmesg; reseat the cable, clean or swap it, then try another switch port";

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
    card: Option<Guid>,
    firmware: String,
    link: String,
    pcie: String,
    link_downed: Option<u64>,
}

impl Traits {
    pub fn of(facts: &NodeFacts) -> Self {
        let port = |(device, port): (&DeviceFacts, &PortFacts)| {
            let traits = PortTraits {
                card: device.node_guid,
                firmware: device.firmware.clone(),
                link: port.trained_link().map_or("down".to_owned(), |link| link.to_string()),
                pcie: PciePath::of(device).map_or("unknown".to_owned(), |path| path.slowest.to_string()),
                link_downed: port.counters.get("link_downed").copied(),
            };
            (device.port_label(port.number), traits)
        };
        Self { kernel: facts.kernel.clone(), boot_id: facts.boot_id.clone(), ports: facts.ports().map(port).collect() }
    }

    /// Each change, with its advice.
    fn since(&self, before: &Self) -> Vec<(String, &'static str)> {
        let changed =
            |what: &str, was: &str, is: &str| (was != is).then(|| format!("{what} changed from {was} to {is}"));
        let mut changes = changed("the kernel", &before.kernel, &self.kernel).into_iter().collect_vec();
        changes.extend(
            before.ports.keys().filter(|&key| !self.ports.contains_key(key)).map(|key| format!("{key} has gone")),
        );
        let mut flaps = Vec::new();
        for (label, is) in &self.ports {
            let Some(was) = before.ports.get(label) else {
                changes.push(format!("{label} has appeared"));
                continue;
            };
            let replaced = was.card.zip(is.card).filter(|(was, is)| was != is);
            let differences = [
                replaced.map(|(was, is)| format!("the card was replaced (GUID {was}, now {is})")),
                changed("firmware", &was.firmware, &is.firmware),
                changed("the link", &was.link, &is.link),
                changed("PCIe", &was.pcie, &is.pcie),
            ];
            changes.extend(differences.into_iter().flatten().map(|what| format!("{label}: {what}")));
            // A reboot takes the link down too.
            let counts = was.link_downed.zip(is.link_downed).filter(|_| self.boot_id == before.boot_id);
            let rise = counts.filter(|(was, is)| is > was).map(|(was, is)| is - was);
            flaps.extend(rise.map(|rise| format!("{label}: the link flapped (link_downed +{rise})")));
        }
        let flaps = flaps.into_iter().map(|flap| (flap, CHECK_THE_CABLE));
        changes.into_iter().map(|change| (change, IF_UNPLANNED)).chain(flaps).collect()
    }
}

/// Compares each node with the last of `earlier` that probed it, so that a change is reported once.
pub fn changes(now: &Summary, earlier: &[&Summary], status: Status) -> Vec<Finding> {
    let mut findings = Vec::new();
    let last_whole = earlier.iter().rfind(|run| !run.is_retest).filter(|_| !now.is_retest);
    if let Some(last) = last_whole {
        let is_missing =
            |name: &String| now.nodes.get(name).is_none_or(|node| node.traits.is_none() && node.status == Status::Fail);
        let message = format!("missing since the run of {}, which reached it", moment(last.started));
        let missing = last.nodes.iter().filter(|(name, node)| node.traits.is_some() && is_missing(name));
        findings.extend(missing.map(|(name, _)| Finding::new(Check::Regression, Status::Warn, &message).on_node(name)));
    }
    for (name, traits) in now.nodes.iter().filter_map(|(name, node)| Some((name, node.traits.as_ref()?))) {
        let seen = earlier.iter().rev().find_map(|run| Some((run.started, run.nodes.get(name)?.traits.as_ref()?)));
        let Some((when, before)) = seen else { continue };
        findings.extend(traits.since(before).into_iter().map(|(change, advice)| {
            let message = format!("{change} since {}", moment(when));
            Finding::new(Check::Regression, status, message).on_node(name).advise(advice)
        }));
    }
    findings
}
