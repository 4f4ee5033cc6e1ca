//! The switches' forwarding tables, and the paths that follow from them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ReadError;
use super::graph::{DeviceId, Hop, PortNumber, Topology};
use crate::acceptance::model::facts::Guid;

/// Marks a LID that a table has no entry for.
const NO_PORT: PortNumber = PortNumber::MAX;
/// A directed route cannot be longer, so a longer path is a loop.
const MOST_HOPS: usize = 64;

/// One switch's output port for each destination LID.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table(Vec<PortNumber>);

impl Table {
    pub fn set(&mut self, lid: u16, port: PortNumber) {
        if self.0.len() <= lid.into() {
            self.0.resize(usize::from(lid) + 1, NO_PORT);
        }
        self.0[usize::from(lid)] = port;
    }

    pub fn port(&self, lid: u16) -> Option<PortNumber> {
        self.0.get(usize::from(lid)).copied().filter(|&port| port != NO_PORT)
    }
}

/// The entries that a tool printed, by switch. As text, those of 100,000 ports are half a gigabyte.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tables(BTreeMap<Guid, Arc<Table>>);

impl Tables {
    /// Adds the output of `dump_fts`, or of `ibroute` for any number of switches.
    pub fn read(&mut self, text: &str) {
        let mut current: Option<&mut Table> = None;
        // `lines` is made for longer ones, and would take most of the time.
        for line in text.as_bytes().split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_start) {
            if let Some((lid, port)) = entry(line) {
                current.iter_mut().for_each(|table| table.set(lid, port));
            } else if let Some(line) = str::from_utf8(line).ok().filter(|line| line.contains(" of switch ")) {
                current = owner(line).map(|guid| Arc::make_mut(self.0.entry(guid).or_default()));
            }
        }
    }
}

/// The tables of a topology's switches.
#[derive(Clone, Debug)]
pub struct Routes {
    /// In the order of the topology's devices.
    tables: Vec<Arc<Table>>,
}

impl Routes {
    /// Tables that lead nowhere yet.
    pub fn empty(topology: &Topology) -> Self {
        Self { tables: std::iter::repeat_n(Arc::default(), topology.devices.len()).collect() }
    }

    pub fn of(topology: &Topology, tables: &Tables) -> Result<Self, ReadError> {
        let mut routes = Self::empty(topology);
        for (id, switch) in topology.switches() {
            routes.tables[id.0] = tables.0.get(&switch.guid).cloned().unwrap_or_default();
        }
        if routes.tables.iter().all(|table| table.0.is_empty()) { Err(no_table()) } else { Ok(routes) }
    }

    pub fn parse(topology: &Topology, text: &str) -> Result<Self, ReadError> {
        let mut tables = Tables::default();
        tables.read(text);
        Self::of(topology, &tables)
    }

    pub fn table(&self, switch: DeviceId) -> &Table {
        &self.tables[switch.0]
    }

    pub fn table_mut(&mut self, switch: DeviceId) -> &mut Table {
        Arc::make_mut(&mut self.tables[switch.0])
    }

    /// Refuses text that is not about this fabric, and reads no further than it must.
    pub fn check(topology: &Topology, text: &str) -> Result<(), ReadError> {
        let is_own = |guid: &Guid| topology.switches().any(|(_, switch)| switch.guid == *guid);
        text.lines().filter_map(owner).find(is_own).map(drop).ok_or_else(no_table)
    }

    /// The hops that the tables give from one host port towards another, each given as the hop that leaves it.
    pub fn walk(&self, topology: &Topology, from: Hop, to: Hop) -> impl Iterator<Item = Hop> {
        let lid = topology.near(to).lid;
        let onward = move |&hop: &Hop| {
            let switch = Some(hop).filter(|&hop| hop != to.reversed()).map(|hop| topology.far(hop).device)?;
            topology[switch].exit(self.table(switch).port(lid)?)
        };
        std::iter::successors(Some(from), onward).take(MOST_HOPS)
    }

    /// Fills `path` with the walk, and tells whether it arrives.
    pub fn trace(&self, topology: &Topology, from: Hop, to: Hop, path: &mut Vec<Hop>) -> bool {
        path.clear();
        path.extend(self.walk(topology, from, to));
        path.last() == Some(&to.reversed())
    }
}

fn no_table() -> ReadError {
    ReadError("holds no forwarding table of this fabric's switches; expected the output of `dump_fts`".to_owned())
}

/// The switch whose unicast table this line opens.
fn owner(line: &str) -> Option<Guid> {
    line.split_once(" guid ")?.1.split([' ', '\r']).next()?.parse().ok().filter(|_| line.contains("Unicast"))
}

/// `0x0002 019`, where the LID is hex and the port decimal. A large fabric has tens of millions of these.
fn entry(line: &[u8]) -> Option<(u16, PortNumber)> {
    let (lid, _, rest) = number(line.strip_prefix(b"0x")?, 16)?;
    // Ports are padded to three digits, so fewer is a line that was cut.
    number(rest.trim_ascii_start(), 10).filter(|&(_, digits, _)| digits >= 3).map(|(port, ..)| (lid, port))
}

/// The first word's value and length, and what follows it.
fn number(text: &[u8], radix: u32) -> Option<(u16, usize, &[u8])> {
    let (mut value, mut digits) = (0, 0);
    for &byte in text.iter().take_while(|byte| !byte.is_ascii_whitespace()) {
        value = u16::try_from(u32::from(value) * radix + char::from(byte).to_digit(radix)?).ok()?;
        digits += 1;
    }
    (digits > 0).then(|| (value, digits, &text[digits..]))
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
