//! How fast each switch and card can go. A capture gives only what links are running at, so this is inferred.

use std::collections::HashMap;

use itertools::Itertools;

use crate::acceptance::model::topology::{CableId, Device, DeviceId, Topology};
use crate::units::Speed;

/// Switch chips: the device id, how descriptions name them, and the slowest generation that they were sold as.
const SWITCH_CHIPS: [(u32, &[&str], Speed); 7] = [
    (0xbd36, &["Infiniscale-IV"], Speed::Qdr),
    (0xc738, &["SwitchX", ":SX6", ":MSX6"], Speed::Fdr10),
    (0xcb20, &["SwitchIB", ":MSB77"], Speed::Edr),
    (0xcf08, &[":MSB78"], Speed::Edr),
    (0xd2f0, &["Quantum Mellanox", ":MQM87"], Speed::Hdr),
    (0xd2f2, &["Quantum-2", ":MQM97"], Speed::Ndr),
    (0xd2f4, &["Quantum-3", ":Q32", ":Q34"], Speed::Xdr),
];

/// Adapter chips by device id, with the generation that most cards have.
const CARD_CHIPS: [(u32, Speed); 10] = [
    (0x673c, Speed::Qdr), // ConnectX-2
    (0x1003, Speed::Qdr), // ConnectX-3
    (0x1007, Speed::Qdr), // ConnectX-3 Pro
    (0x1011, Speed::Fdr), // Connect-IB
    (0x1013, Speed::Edr), // ConnectX-4
    (0x1017, Speed::Edr), // ConnectX-5
    (0x1019, Speed::Edr), // ConnectX-5 Ex
    (0x101b, Speed::Hdr), // ConnectX-6
    (0x1021, Speed::Ndr), // ConnectX-7
    (0x1023, Speed::Xdr), // ConnectX-8
];

/// The generation of a device's chip, whatever its links run at.
pub fn of_chip(device: &Device) -> Option<Speed> {
    if !device.is_switch() {
        return CARD_CHIPS.iter().find(|(model, _)| device.model == Some(*model)).map(|&(_, speed)| speed);
    }
    let is_it = |(model, names, _): &&(u32, &[&str], Speed)| match device.model {
        Some(own) => own == *model,
        None => names.iter().any(|name| device.description.contains(name)),
    };
    SWITCH_CHIPS.iter().find(is_it).map(|&(.., speed)| speed)
}

/// The generation of the older of the chips at a cable's ends.
pub fn of_ends(topology: &Topology, cable: CableId) -> Option<Speed> {
    topology[cable].ends.iter().map(|end| of_chip(&topology[end.device])).min()?
}

/// The fastest speed that each switch, or another of its model, is known to run.
pub fn of_switches(topology: &Topology) -> HashMap<DeviceId, Speed> {
    let own = topology.switches().filter_map(|(id, switch)| Some((id, shown_by(topology, switch)?)));
    let own: HashMap<_, _> = own.collect();
    let by_model = own.iter().filter_map(|(&id, &speed)| Some((topology[id].model?, speed))).into_grouping_map().max();
    let best = |id, switch: &Device| switch.model.and_then(|model| by_model.get(&model)).or(own.get(&id)).copied();
    topology.switches().filter_map(|(id, switch)| Some((id, best(id, switch)?))).collect()
}

fn shown_by(topology: &Topology, switch: &Device) -> Option<Speed> {
    let speeds = || switch.exits().map(|hop| (hop.cable(), topology[hop.cable()].link.map(|link| link.speed)));
    let fastest = speeds().filter_map(|(_, speed)| speed).max();
    if fastest > Some(Speed::Ddr) {
        return fastest;
    }
    // Any switch falls back to SDR or DDR, so those show an old one only if its hosts run them too.
    // A speed shown as `???` is newer than the tool that took the capture.
    let is_old = speeds().all(|(_, speed)| speed.is_some()) && speeds().any(|(cable, _)| !topology.is_trunk(cable));
    of_chip(switch).or(fastest.filter(|_| is_old))
}
