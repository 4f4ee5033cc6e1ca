//! The names under which switches and their cables are blamed.

use std::collections::HashMap;

use itertools::Itertools;

use super::graph::{CableId, DeviceId, Hop, Topology};
use crate::acceptance::model::Part;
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

    /// The tested port that `hop` leaves, if it is one.
    pub fn port_at(&self, hop: Hop) -> Option<&PortName> {
        self.located.get(&hop)
    }

    /// Such as "from leaf2 port 35 to spine3 port 2".
    pub fn cable_in_words(&self, cable: CableId) -> String {
        let mut ends = self[cable].ends.map(|end| format!("{} port {}", self.switch_name(end.device), end.port));
        ends.sort();
        format!("from {} to {}", ends[0], ends[1])
    }
}
