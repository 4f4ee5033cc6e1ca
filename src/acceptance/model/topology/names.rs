//! The names under which switches and their cables are blamed.

use std::collections::HashMap;

use itertools::Itertools;

use super::description;
use super::graph::{CableId, DeviceId, Hop, Topology};
use crate::acceptance::judge::finding::{Finding, Part};
use crate::hosts::node::PortName;

impl Topology {
    /// Its own name, or its GUID where that is missing or repeats.
    pub fn switch_name(&self, switch: DeviceId) -> String {
        let names = self.switch_names.get_or_init(|| {
            let own = |id: DeviceId| self[id].own_name();
            let counts = self.switches().map(|(id, _)| own(id)).counts();
            let name = |id: DeviceId| {
                own(id).filter(|_| counts[&own(id)] == 1).map_or(self[id].guid.to_string(), str::to_owned)
            };
            self.switches().map(|(id, _)| (id, name(id))).collect::<HashMap<_, _>>()
        });
        names.get(&switch).cloned().unwrap_or_else(|| self[switch].to_string())
    }

    /// For a cable between two switches.
    pub fn cable_part(&self, cable: CableId) -> Part {
        let [a, b] = self[cable].ends.map(|end| (self.switch_name(end.device), end.port));
        Part::cable([(&a.0, a.1), (&b.0, b.1)])
    }

    /// Blames a cable between switches by its ends, and a host's cable by the host's port.
    pub fn blame(&self, finding: Finding, cable: CableId) -> Finding {
        if self.is_trunk(cable) {
            return finding.on_parts([self.cable_part(cable)]);
        }
        Hop::both(cable).into_iter().fold(finding, |finding, hop| {
            let end = self.near(hop);
            match (self.located.get(&hop), self[end.device].host()) {
                (Some(port), _) => finding.on_port(port),
                (None, Some(host)) => blame_host(finding, host, &self[end.device].description, Some(end.port)),
                (None, None) => finding,
            }
        })
    }

    /// Such as "from leaf2 port 35 to spine3 port 2".
    pub fn cable_in_words(&self, cable: CableId) -> String {
        let mut ends = self[cable].ends.map(|end| format!("{} port {}", self.switch_name(end.device), end.port));
        ends.sort();
        format!("from {} to {}", ends[0], ends[1])
    }
}

/// Blames the port where the adapter's description names the card, and otherwise the node.
pub(super) fn blame_host(finding: Finding, host: &str, description: &str, port: Option<u8>) -> Finding {
    match description::device(description).zip(port) {
        Some((device, port)) => finding.on_port(&PortName { node: host.to_owned(), device: device.to_owned(), port }),
        None => finding.on_node(host),
    }
}
