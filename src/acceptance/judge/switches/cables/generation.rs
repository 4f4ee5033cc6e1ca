//! How fast each switch and card can go. A capture gives only what links are running at, so this is inferred.

use std::collections::HashMap;

use itertools::Itertools;

use crate::acceptance::model::topology::{CableId, Device, DeviceId, Topology};
use crate::units::Speed;

/// The generation of the older of the chips at a cable's ends.
pub fn of_ends(topology: &Topology, cable: CableId) -> Option<Speed> {
    topology[cable].ends.iter().map(|end| topology[end.device].generation()).min()?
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
    switch.generation().or(fastest.filter(|_| is_old))
}
