//! The physical interfaces below a RoCE port. They know its rate and its errors, and the RDMA device does not: the
//! kernel caps, rounds and defaults the rate in the port's own file.

use std::path::Path;

use itertools::Itertools;

use super::{entries, text};
use crate::acceptance::model::facts::{Bond, Interface, PortFacts};
use crate::units::Gbps;

const INTERFACES: &str = "sys/class/net";
const COUNTERS: [(&str, &str); 2] =
    [("rx_crc_errors", "statistics/rx_crc_errors"), ("carrier_down_count", "carrier_down_count")];
/// The kernel's own limit on stacked interfaces.
const MOST_LAYERS: usize = 8;

/// Adds to a port of `device` whose GIDs and status have been read.
pub fn read(root: &Path, device: &str, port: &mut PortFacts) {
    let net = root.join(INTERFACES);
    let named = port.gids.iter().filter_map(|gid| gid.netdev.clone()).unique().collect_vec();
    let stack = with_all_below(&net, &named);
    let physical = stack.iter().filter(|name| is_physical(&net.join(name), device)).collect_vec();
    // A container sees its own interface and nothing below it.
    let lowest = if physical.is_empty() { named.iter().take(1).collect() } else { physical };

    port.interfaces = lowest.into_iter().map(|name| interface(name, &net.join(name))).collect();
    port.bond = stack.iter().find_map(|name| {
        let mode = text(&net.join(name), "bonding/mode")?;
        Some(Bond { name: name.clone(), mode: mode.split(' ').next()?.to_owned() })
    });
    let carrying = port.interfaces.iter().filter(|member| member.has_link && !member.is_backup);
    port.bond_members = port.bond.as_ref().map(|_| carrying.count() as u32);
    port.rate = port.interfaces.iter().filter_map(|interface| interface.speed).reduce(Gbps::max).or(port.rate);
    for (Interface { name, .. }, (counter, file)) in port.interfaces.iter().cartesian_product(COUNTERS) {
        let count = text(&net.join(name), file).and_then(|count| count.parse().ok());
        port.counters.extend(count.map(|count| (format!("{name}/{counter}"), count)));
    }
}

fn with_all_below(net: &Path, names: &[String]) -> Vec<String> {
    let next = |layer: &Vec<String>| Some(layer.iter().flat_map(|name| below(&net.join(name))).collect());
    std::iter::successors(Some(names.to_vec()), next).take(MOST_LAYERS).flatten().unique().collect()
}

fn below(dir: &Path) -> Vec<String> {
    entries(dir).iter().filter_map(|(name, _)| name.strip_prefix("lower_").map(String::from)).collect()
}

/// A bond can also span cards. A member that has an RDMA device of its own is that device's business.
fn is_physical(dir: &Path, device: &str) -> bool {
    let owners = entries(&dir.join("device/infiniband"));
    dir.join("device").exists()
        && below(dir).is_empty()
        && (owners.is_empty() || owners.iter().any(|(name, _)| name == device))
}

fn interface(name: &str, dir: &Path) -> Interface {
    let says = |file, word: &str| text(dir, file).is_some_and(|text| text == word);
    // An unknown speed is -1, which old kernels print unsigned.
    let megabits = text(dir, "speed").and_then(|speed| speed.parse::<i32>().ok()).filter(|&speed| speed > 0);
    let has_link = says("carrier", "1") && !says("bonding_slave/mii_status", "down");
    Interface {
        name: name.to_owned(),
        has_link,
        speed: megabits.filter(|_| has_link).map(|megabits| Gbps(f64::from(megabits) / 1e3)),
        is_backup: says("bonding_slave/state", "backup"),
    }
}
