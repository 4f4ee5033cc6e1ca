//! The switches' forwarding tables, and the paths that follow from them.

use std::collections::HashMap;

use super::ReadError;
use super::graph::{DeviceId, Hop, Topology};
use crate::acceptance::model::facts::Guid;

/// Marks a LID that a table has no entry for, as the switches themselves do.
const NO_PORT: u8 = 255;
/// A directed route cannot be longer, so a longer path is a loop.
const MOST_HOPS: usize = 64;

/// Each switch's output port for each destination LID.
#[derive(Clone, Debug)]
pub struct Routes {
    /// In the order of the topology's devices.
    tables: Vec<Vec<u8>>,
}

impl Routes {
    /// Tables that lead nowhere yet.
    pub fn empty(topology: &Topology) -> Self {
        Self { tables: vec![Vec::new(); topology.devices.len()] }
    }

    pub fn set(&mut self, switch: DeviceId, lid: u16, port: u8) {
        let (table, lid) = (&mut self.tables[switch.0], usize::from(lid));
        if table.len() <= lid {
            table.resize(lid + 1, NO_PORT);
        }
        table[lid] = port;
    }

    /// Where a switch sends what is addressed to `lid`.
    pub fn port(&self, switch: DeviceId, lid: u16) -> Option<u8> {
        self.tables[switch.0].get(usize::from(lid)).copied().filter(|&port| port != NO_PORT)
    }

    /// Reads the output of `dump_fts`, or of `ibroute` for any number of switches.
    pub fn parse(topology: &Topology, text: &str) -> Result<Self, ReadError> {
        let switches = by_guid(topology);
        let mut tables = vec![Vec::new(); topology.devices.len()];
        let mut current = None;
        for line in text.lines().map(str::trim_start) {
            if let Some((lid, port)) = entry(line) {
                let Some(table): Option<&mut Vec<u8>> = current.map(|index: usize| &mut tables[index]) else {
                    continue;
                };
                table.resize(table.len().max(lid + 1), NO_PORT);
                table[lid] = port;
            } else if line.contains(" of switch ") {
                current = owner(line, &switches).map(|id| id.0);
            }
        }
        if tables.iter().all(Vec::is_empty) { Err(no_table()) } else { Ok(Self { tables }) }
    }

    /// Refuses text that is not about this fabric, and reads no further than it must.
    pub fn check(topology: &Topology, text: &str) -> Result<(), ReadError> {
        let switches = by_guid(topology);
        text.lines().find_map(|line| owner(line, &switches)).map(drop).ok_or_else(no_table)
    }

    /// Fills `path` with the hops from one host port to another, each given as the hop that leaves it.
    /// Returns false, with what is known of the path, if the tables do not lead there.
    pub fn trace(&self, topology: &Topology, from: Hop, to: Hop, path: &mut Vec<Hop>) -> bool {
        let lid = usize::from(topology.near(to).lid);
        let onward = |&hop: &Hop| {
            let switch = topology.far(hop).device;
            topology[switch].exit(*self.tables[switch.0].get(lid)?)
        };
        path.clear();
        path.extend(std::iter::successors(Some(from), onward).take(MOST_HOPS));
        path.last() == Some(&to.reversed())
    }
}

fn no_table() -> ReadError {
    ReadError("holds no forwarding table of this fabric's switches; expected the output of `dump_fts`".to_owned())
}

fn by_guid(topology: &Topology) -> HashMap<Guid, DeviceId> {
    topology.switches().map(|(id, switch)| (switch.guid, id)).collect()
}

/// The switch whose unicast table this line opens.
fn owner(line: &str, switches: &HashMap<Guid, DeviceId>) -> Option<DeviceId> {
    let guid = line.split_once(" guid ")?.1.split(' ').next()?.parse().ok()?;
    switches.get(&guid).copied().filter(|_| line.contains("Unicast"))
}

/// `0x0002 019`, where the LID is hex and the port decimal.
fn entry(line: &str) -> Option<(usize, u8)> {
    let mut words = line.strip_prefix("0x")?.split_ascii_whitespace();
    let (lid, port) = (words.next()?, words.next()?);
    // Ports are padded to three digits, so fewer is a line that was cut.
    Some((u16::from_str_radix(lid, 16).ok()?.into(), port.parse().ok().filter(|_| port.len() == 3)?))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::super::fat_tree::FatTree;
    use super::super::tests::parsed;
    use super::*;

    fn path(tree: &FatTree, tables: &str, from: usize, to: usize) -> Option<String> {
        let topology = parsed(tree);
        let hosts = topology.host_exits().collect_vec();
        let mut path = Vec::new();
        let arrived = Routes::parse(&topology, tables).unwrap().trace(&topology, hosts[from], hosts[to], &mut path);
        arrived.then(|| path.iter().map(|&hop| &topology[topology.far(hop).device]).join(", "))
    }

    #[test]
    fn follows_the_tables_up_and_down() {
        let tree = FatTree::two_tier(2, 2, 2);
        assert_eq!(path(&tree, &tree.tables(), 0, 1).unwrap(), "leaf1, node002 mlx5_0");
        assert_eq!(path(&tree, &tree.tables(), 0, 3).unwrap(), "leaf1, spine2, leaf2, node004 mlx5_0");
    }

    #[test]
    fn reads_ibroute_with_its_destinations_and_errors() {
        let tree = FatTree::two_tier(1, 0, 2);
        let tables = format!(
            "Unicast lids [0x0-0x3] of switch Lid 1 guid {:#018x} (leaf1 guid 0x5):\r\n  Lid  Out   Destination\r\n\
             0x0003 002 : (Channel Adapter portguid 0x01: 'node002 mlx5_0')\r\nibroute: iberror: failed\r\n",
            tree.guid("leaf1")
        );
        assert!(path(&tree, &tables, 0, 1).is_some());
        assert_eq!(path(&tree, &tables, 1, 0), None);
    }

    #[test]
    fn a_loop_or_another_fabrics_tables_give_no_path() {
        let tree = FatTree::two_tier(2, 1, 1);
        let looping = tree.tables().replace(" 002 ", " 001 ").replacen(" 001 \n", " 002 \n", 2);
        assert_eq!(path(&tree, &looping, 0, 1), None);
        assert!(Routes::parse(&parsed(&tree), &tree.tables().replace("guid 0x0", "guid 0x1")).is_err());
    }
}
