//! Generates fat trees, and writes them as the infiniband-diags tools would.

// Unit tests, tests of the binary and benchmarks each use a part of this.
#![allow(dead_code)]

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;

type Port = (usize, u8);

#[derive(Clone)]
struct Device {
    name: String,
    guid: u64,
    lid: usize,
    is_switch: bool,
    model: u32,
    /// Each cabled port's peer and link.
    ports: BTreeMap<u8, (Port, &'static str)>,
}

/// All links start at 4xHDR. Hosts are `node001 mlx5_0` and up, on the lowest ports of `leaf1` and up.
#[derive(Clone, Default)]
pub struct FatTree {
    devices: Vec<Device>,
}

impl FatTree {
    /// Each leaf has as many uplinks as hosts, dealt out to the spines in turn.
    pub fn two_tier(leaves: usize, spines: usize, hosts_per_leaf: usize) -> Self {
        let mut tree = Self::default();
        let (leaves, spines) = (tree.add_switches("leaf", leaves), tree.add_switches("spine", spines));
        tree.add_hosts(&leaves, hosts_per_leaf);
        for &leaf in &leaves {
            spines.iter().cycle().take(hosts_per_leaf).for_each(|&spine| tree.connect(leaf, spine));
        }
        tree
    }

    /// Each leaf has `width` hosts and each pod `width` spines, which each go to `width` cores of their own.
    pub fn three_tier(pods: usize, leaves_per_pod: usize, width: usize) -> Self {
        let mut tree = Self::default();
        let leaves = tree.add_switches("leaf", pods * leaves_per_pod);
        let (spines, cores) = (tree.add_switches("spine", pods * width), tree.add_switches("core", width * width));
        tree.add_hosts(&leaves, width);
        for (leaves, spines) in leaves.chunks(leaves_per_pod).zip(spines.chunks(width)) {
            for (&spine, cores) in spines.iter().zip(cores.chunks(width)) {
                leaves.iter().chain(cores).for_each(|&other| tree.connect(other, spine));
            }
        }
        tree
    }

    fn add(&mut self, name: String, is_switch: bool) -> usize {
        let model = if is_switch { 0xd2f0 } else { 0x101b };
        let lid = self.devices.len() + 1;
        let guid = 0x0002_c903_0000_0000 + 16 * lid as u64;
        self.devices.push(Device { name, guid, lid, is_switch, model, ports: BTreeMap::new() });
        self.devices.len() - 1
    }

    fn add_switches(&mut self, role: &str, count: usize) -> Vec<usize> {
        (1..=count).map(|number| self.add(format!("{role}{number}"), true)).collect()
    }

    fn add_hosts(&mut self, leaves: &[usize], per_leaf: usize) {
        for index in 0..leaves.len() * per_leaf {
            let host = self.add(format!("node{:03} mlx5_0", index + 1), false);
            self.connect(host, leaves[index / per_leaf]);
        }
    }

    fn connect(&mut self, a: usize, b: usize) {
        let [a, b] = [a, b].map(|device| (device, self.devices[device].ports.keys().last().map_or(1, |port| port + 1)));
        self.join(a, b, "4xHDR");
    }

    fn join(&mut self, a: Port, b: Port, link: &'static str) {
        self.devices[a.0].ports.insert(a.1, (b, link));
        self.devices[b.0].ports.insert(b.1, (a, link));
    }

    fn find(&self, name: &str) -> usize {
        self.devices.iter().position(|device| device.name == name).expect("the tree has that device")
    }

    fn pull(&mut self, name: &str, port: u8) -> (Port, &'static str) {
        let device = self.find(name);
        let (peer, link) = self.devices[device].ports.remove(&port).expect("that port has a cable");
        self.devices[peer.0].ports.remove(&peer.1);
        (peer, link)
    }

    pub fn add_adapter(&mut self, description: &str, switch: &str) {
        let adapter = self.add(description.to_owned(), false);
        self.connect(adapter, self.find(switch));
    }

    pub fn set_model(&mut self, name: &str, model: u32) {
        let device = self.find(name);
        self.devices[device].model = model;
    }

    /// Numbers the hosts as a mocklab and a simulation do: GUIDs from `first_guid` up, and LIDs from 2.
    pub fn numbered_from(mut self, first_guid: u64) -> Self {
        let (hosts, switches): (Vec<_>, Vec<_>) = self.devices.iter_mut().partition(|device| !device.is_switch);
        for (index, device) in hosts.into_iter().chain(switches).enumerate() {
            device.lid = index + 2;
            if !device.is_switch {
                device.guid = first_guid.wrapping_add(index as u64);
            }
        }
        self
    }

    pub fn set_link(&mut self, name: &str, port: u8, link: &'static str) {
        let (peer, _) = self.pull(name, port);
        self.join((self.find(name), port), peer, link);
    }

    pub fn unplug(&mut self, name: &str, port: u8) {
        self.pull(name, port);
    }

    pub fn replug(&mut self, from: (&str, u8), to: (&str, u8)) {
        let (peer, link) = self.pull(from.0, from.1);
        self.join((self.find(to.0), to.1), peer, link);
    }

    pub fn swap(&mut self, a: (&str, u8), b: (&str, u8)) {
        let (peer, link) = self.pull(a.0, a.1);
        self.replug(b, a);
        self.join((self.find(b.0), b.1), peer, link);
    }

    pub fn guid(&self, name: &str) -> u64 {
        self.devices[self.find(name)].guid
    }

    /// What `ibnetdiscover` and ibsim call the device.
    pub fn id(&self, name: &str) -> String {
        self.id_of(self.find(name))
    }

    fn id_of(&self, device: usize) -> String {
        format!("{}-{:016x}", if self.devices[device].is_switch { 'S' } else { 'H' }, self.devices[device].guid)
    }

    fn cabled(&self) -> impl Iterator<Item = (usize, &Device)> {
        self.devices.iter().enumerate().filter(|(_, device)| !device.ports.is_empty())
    }

    /// As `ibnetdiscover` prints it.
    pub fn capture(&self) -> String {
        let mut text = "#\n# Topology file: generated\n#\n".to_owned();
        let port_guid = |at: usize| {
            if self.devices[at].is_switch { String::new() } else { format!("({:x}) ", self.devices[at].guid) }
        };
        for (index, Device { name, guid, lid, is_switch, model, ports }) in self.cabled() {
            let id = self.id_of(index);
            write!(text, "\nvendid=0x2c9\ndevid={model:#x}\nsysimgguid={guid:#x}\n").unwrap();
            let own_lid = if *is_switch {
                let size = ports.keys().fold(8, |size, &port| port.max(size));
                writeln!(text, "switchguid={guid:#x}({guid:x})").unwrap();
                writeln!(text, "Switch\t{size} \"{id}\"\t\t# \"{name}\" base port 0 lid {lid} lmc 0").unwrap();
                String::new()
            } else {
                writeln!(text, "caguid={guid:#x}\nCa\t1 \"{id}\"\t\t# \"{name}\"").unwrap();
                format!("lid {lid} lmc 0 ")
            };
            for (port, &((peer, peer_port), link)) in ports {
                let (near, far, peer_name) = (port_guid(index), port_guid(peer), &self.devices[peer].name);
                write!(text, "[{port}]{near}\t\"{}\"[{peer_port}]{far}", self.id_of(peer)).unwrap();
                writeln!(text, "\t\t# {own_lid}\"{peer_name}\" lid {} {link}", self.devices[peer].lid).unwrap();
            }
        }
        text
    }

    /// As `ibnetdiscover --ports` prints it.
    pub fn ports_capture(&self) -> String {
        let end = |(device, port): Port| {
            let kind = if self.devices[device].is_switch { "SW" } else { "CA" };
            format!("{kind} {:5} {port:2} {:#018x}", self.devices[device].lid, self.devices[device].guid)
        };
        let mut text = String::new();
        for (index, device) in self.cabled() {
            for (&port, &(peer, link)) in &device.ports {
                let (link, names) = (link.replacen('x', "x ", 1), [&device.name, &self.devices[peer.0].name]);
                writeln!(text, "{} {link} - {} ( '{}' - '{}' )", end((index, port)), end(peer), names[0], names[1])
                    .unwrap();
            }
        }
        text
    }

    pub fn cable_list(&self) -> String {
        let mut text = "from,from_port,to,to_port,link\n".to_owned();
        for (index, device) in self.cabled() {
            for (port, &((peer, peer_port), link)) in &device.ports {
                if !device.is_switch || (self.devices[peer].is_switch && index < peer) {
                    writeln!(text, "{},{port},{},{peer_port},{link}", device.name, self.devices[peer].name).unwrap();
                }
            }
        }
        text
    }

    /// As `dump_fts -n` prints them: shortest paths, with destinations dealt out over the ports that are as good.
    pub fn tables(&self) -> String {
        let hosts = self.cabled().filter(|(_, device)| !device.is_switch);
        let hosts: Vec<(usize, Port)> = hosts.map(|(index, device)| (index, device.ports[&1].0)).collect();
        let mut distances = BTreeMap::new();
        for &(_, (leaf, _)) in &hosts {
            distances.entry(leaf).or_insert_with(|| self.distances_to(leaf));
        }
        let mut text = String::new();
        for (index, switch) in self.cabled().filter(|(_, device)| device.is_switch) {
            let (lids, guid) = (self.devices.len(), switch.guid);
            writeln!(
                text,
                "Unicast lids [0x0-{lids:#x}] of switch Lid {} guid {guid:#018x} ({}):",
                switch.lid, switch.name
            )
            .unwrap();
            text += "  Lid  Out   Destination\n       Port     Info \n";
            let is_leaf = distances.contains_key(&index);
            for under_leaf in hosts.chunk_by(|a, b| a.1.0 == b.1.0) {
                let (leaf, distance) = (under_leaf[0].1.0, &distances[&under_leaf[0].1.0]);
                let closer = switch.ports.iter().filter(|(_, (peer, _))| distance[peer.0] < distance[index]);
                let closer: Vec<u8> = closer.map(|(&port, _)| port).collect();
                for &(host, (_, leaf_port)) in under_leaf {
                    // The hosts that reach a spine share a place on their leaves, so a spine goes by leaf as well.
                    let turn = usize::from(leaf_port) - 1 + if is_leaf { 0 } else { leaf };
                    let port = if index == leaf { Some(&leaf_port) } else { closer.get(turn % closer.len().max(1)) };
                    if let Some(port) = port {
                        writeln!(text, "{:#06x} {port:03} ", self.devices[host].lid).unwrap();
                    }
                }
            }
        }
        text
    }

    fn distances_to(&self, switch: usize) -> Vec<usize> {
        let mut distances = vec![usize::MAX; self.devices.len()];
        distances[switch] = 0;
        let mut queue = VecDeque::from([switch]);
        while let Some(at) = queue.pop_front() {
            for &((peer, _), _) in self.devices[at].ports.values() {
                if distances[peer] == usize::MAX && self.devices[peer].is_switch {
                    distances[peer] = distances[at] + 1;
                    queue.push_back(peer);
                }
            }
        }
        distances
    }
}
