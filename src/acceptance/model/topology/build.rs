//! Builds a topology cable by cable, for a fabric that no capture describes.

use super::graph::{Cable, CableId, Device, DeviceId, End, Hop, Kind, Topology};
use crate::acceptance::model::facts::Guid;
use crate::units::Link;

impl Topology {
    /// The description must be one that no other device has.
    pub fn add(&mut self, kind: Kind, guid: Guid, description: String) -> DeviceId {
        self.devices.push(Device {
            guid,
            kind,
            description,
            model: None,
            port_count: None,
            has_namesake: false,
            exits: Vec::new(),
        });
        DeviceId(self.devices.len() - 1)
    }

    /// Cables two free ports, and gives the hop that leaves the first.
    pub fn join(&mut self, ends: [End; 2], link: Option<Link>) -> Hop {
        let id = CableId(self.cables.len());
        for (side, end) in ends.iter().enumerate() {
            let (exits, port) = (&mut self.devices[end.device.0].exits, usize::from(end.port));
            exits.resize(exits.len().max(port + 1), None);
            exits[port] = Some(Hop::leaving(id, side));
        }
        self.cables.push(Cable { ends, link });
        Hop::leaving(id, 0)
    }
}

impl DeviceId {
    /// Its position among `Topology::devices`.
    pub fn index(self) -> usize {
        self.0
    }
}
