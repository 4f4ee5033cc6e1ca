//! Which card each GPU works through, what that way can carry, and whether the GPU's link is as it should be.

use std::collections::HashMap;

use itertools::Itertools;

use super::{FabricPort, Numbering, PcieShortfall, Standard};
use crate::acceptance::model::ceiling::{Ceiling, PciePath, pcie_data_rate};
use crate::acceptance::model::facts::{DeviceFacts, GpuFacts, Node, PciHop};
use crate::hosts::node::NodeId;
use crate::stats::{grouped, usual};
use crate::units::Gbps;

/// What lies between a GPU and a card, best first. `nvidia-smi topo -m` has the same names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
pub enum Nearness {
    #[strum(to_string = "PIX")]
    OneSwitch,
    #[strum(to_string = "PXB")]
    Switches,
    #[strum(to_string = "PHB")]
    HostBridge,
    #[strum(to_string = "NODE")]
    Socket,
    #[strum(to_string = "SYS")]
    OtherSocket,
}

impl Nearness {
    /// Traffic that passes the CPU, or a virtual machine's hidden switches, has a rate that no link predicts.
    pub fn is_direct(self) -> bool {
        self <= Self::Switches
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct FabricGpu {
    pub node: NodeId,
    /// Its position among the node's GPUs.
    pub index: usize,
    /// `None` on a node with no usable port.
    pub seat: Option<Seat>,
    /// The nearest port on another card, for comparison.
    pub other_port: Option<usize>,
    /// The links above it that its card does not share.
    pub link: Option<PciePath>,
    pub link_shortfall: Option<PcieShortfall>,
}

/// A GPU at its nearest port.
#[derive(Clone, Debug, PartialEq)]
pub struct Seat {
    /// A position in the inventory.
    pub port: usize,
    /// How many GPUs have that port before it.
    pub turn: usize,
    pub nearness: Nearness,
    /// On a way that is not direct, this is the port's own.
    pub ceiling: Option<Ceiling>,
    /// Its share of the links and the cable while all of the node's GPUs are busy.
    pub shared_ceiling: Option<Gbps>,
    /// Equal for GPUs of one model that are as near to their cards.
    pub likeness: usize,
    /// The bridges that its traffic crosses, each with whether ACS redirects there.
    pub bridges: Vec<(String, Option<bool>)>,
    /// The driver worked, and the card could reach the GPU's memory.
    pub is_usable: bool,
}

impl FabricGpu {
    /// `nodes` must be those that the inventory was taken from.
    pub fn facts<'a>(&self, nodes: &'a [Node]) -> &'a GpuFacts {
        &nodes[self.node.index()].facts.as_ref().expect("a node with a GPU was reached").gpus[self.index]
    }
}

/// The two halves of the way between a GPU and a card, each up to where they meet.
struct Way {
    from_gpu: Vec<PciHop>,
    from_card: Vec<PciHop>,
    nearness: Nearness,
}

impl Way {
    fn between(gpu: &GpuFacts, card: &DeviceFacts) -> Self {
        let (own, other) = (gpu.path_under_load(), card.pci.as_ref().map_or(&[][..], |pci| &pci.path));
        let shared = own.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| a.address == b.address).count();
        let [from_gpu, from_card] = [&own[..], other].map(|path| path[..path.len() - shared].to_vec());
        let root_bus = |path: &[PciHop]| Some(path.last()?.address.rsplit_once(':')?.0.to_owned());
        let nearness = match shared {
            1.. if from_gpu.len().max(from_card.len()) <= 2 => Nearness::OneSwitch,
            1.. => Nearness::Switches,
            _ if gpu.numa_node != card.numa_node => Nearness::OtherSocket,
            _ if root_bus(&own) == root_bus(other) => Nearness::HostBridge,
            _ => Nearness::Socket,
        };
        Self { from_gpu, from_card, nearness }
    }

    fn distance(&self) -> (Nearness, usize) {
        (self.nearness, if self.nearness.is_direct() { self.from_gpu.len() + self.from_card.len() } else { 0 })
    }

    /// Each with the slot at its lower end.
    fn links(&self) -> impl Iterator<Item = (&str, crate::units::PcieLink)> {
        let links = self.from_gpu.chunks(2).chain(self.from_card.chunks(2)).filter(|_| self.nearness.is_direct());
        links.filter_map(|ends| Some((ends[0].slot(), PciePath::along(ends)?.slowest)))
    }

    fn ceiling(&self, port: &FabricPort) -> Option<Ceiling> {
        let slowest =
            self.links().map(|(_, link)| link).min_by(|a, b| pcie_data_rate(*a).0.total_cmp(&pcie_data_rate(*b).0));
        port.ceiling.map(|ceiling| Ceiling { pcie: slowest.or(ceiling.pcie), ..ceiling })
    }
}

/// In the order of their nodes, and then of their addresses.
pub fn take(nodes: &[Node], ports: &[FabricPort]) -> Vec<FabricGpu> {
    let mut likenesses = Numbering::new();
    let with_gpus = nodes.iter().positions(|node| node.facts.as_ref().is_some_and(|facts| !facts.gpus.is_empty()));
    let mut gpus = with_gpus.flat_map(|node| seat(NodeId::at(node), nodes, ports, &mut likenesses)).collect_vec();
    let slots = grouped(gpus.iter().map(|gpu| gpu.facts(nodes)).map(|gpu| (&gpu.id, &gpu.address)).zip(0..));
    for alike in slots.into_values() {
        let usual = usual(alike.iter().filter_map(|&at: &usize| Some(gpus[at].link.as_ref()?.slowest)), pcie_data_rate);
        alike.into_iter().for_each(|at| gpus[at].link_shortfall = shortfall(&gpus[at], ports, usual));
    }
    gpus
}

fn seat(
    node: NodeId,
    nodes: &[Node],
    ports: &[FabricPort],
    kinds: &mut Numbering<(String, Nearness)>,
) -> Vec<FabricGpu> {
    let Some(facts) = &nodes[node.index()].facts else { return Vec::new() };
    let own = ports.partition_point(|port| port.node < node)..ports.partition_point(|port| port.node <= node);
    let ways_of = |gpu| own.clone().map(|port| (port, Way::between(gpu, ports[port].facts(nodes).0))).collect_vec();
    let ways = facts.gpus.iter().map(ways_of).collect_vec();

    // GPUs that are as near to several ports spread over them. One whose own card is out must not displace another.
    let (mut users, mut chosen) = (HashMap::<usize, usize>::new(), vec![None; ways.len()]);
    for index in (0..ways.len()).sorted_by_key(|&index| ways[index].iter().map(|(_, way)| way.distance()).min()) {
        let best = ways[index].iter().min_by_key(|(port, way)| (way.distance(), users.get(port).copied()));
        chosen[index] = best.map(|(port, way)| (*port, way, users.get(port).copied().unwrap_or(0)));
        best.into_iter().for_each(|(port, _)| *users.entry(*port).or_default() += 1);
    }
    let on_link = chosen.iter().flatten().flat_map(|(_, way, _)| way.links()).counts_by(|(slot, _)| slot);
    let on_cable = chosen.iter().flatten().counts_by(|(port, ..)| ports[*port].cable);

    let describe = |(index, gpu): (usize, &GpuFacts)| {
        let is_reached =
            |port: usize| gpu.working().is_some_and(|it| !it.refusals.contains_key(&ports[port].name.device));
        let seat = chosen[index].map(|(port, way, turn)| {
            let share = |ceiling: Ceiling| {
                let links = way.links().map(|(slot, link)| ceiling.through(link) * (1.0 / on_link[slot] as f64));
                links
                    .fold(ceiling.link_rate() * (1.0 / on_cable[&ports[port].cable] as f64), Gbps::min)
                    .min(ceiling.rate())
            };
            let bridges = [&way.from_gpu, &way.from_card].into_iter().flat_map(|half| half.iter().skip(1).step_by(2));
            Seat {
                port,
                turn,
                nearness: way.nearness,
                ceiling: way.ceiling(&ports[port]),
                shared_ceiling: way.ceiling(&ports[port]).map(share),
                likeness: kinds.of((gpu.id.clone(), way.nearness)),
                bridges: (bridges.filter(|_| way.nearness.is_direct()))
                    .map(|bridge| (bridge.address.clone(), facts.acs.get(&bridge.address).copied()))
                    .collect(),
                is_usable: is_reached(port),
            }
        });
        let is_other =
            |port: usize| is_reached(port) && seat.as_ref().is_some_and(|own| ports[own.port].slot != ports[port].slot);
        let other = ways[index].iter().filter(|(port, _)| is_other(*port)).min_by_key(|(_, way)| way.distance());
        let link =
            PciePath::along(&chosen[index].map_or_else(|| gpu.path_under_load(), |(_, way, _)| way.from_gpu.clone()));
        FabricGpu { node, index, other_port: other.map(|(port, _)| *port), seat, link, link_shortfall: None }
    };
    facts.gpus.iter().enumerate().map(describe).collect()
}

/// As for a card: a link below what its ends support is a defect if it costs bandwidth or like GPUs do better, and one
/// below like GPUs if it costs bandwidth.
fn shortfall(gpu: &FabricGpu, ports: &[FabricPort], usual: Option<crate::units::PcieLink>) -> Option<PcieShortfall> {
    let path = gpu.link.clone()?;
    let is_missed = |wanted| pcie_data_rate(path.slowest) < pcie_data_rate(wanted);
    let card = gpu.seat.as_ref().filter(|seat| seat.nearness.is_direct()).and_then(|seat| ports[seat.port].ceiling);
    let limits_card = card.is_some_and(|card| card.through(path.slowest) < card.rate());
    let (wanted, by) = match usual.filter(|&usual| is_missed(usual)) {
        usual if is_missed(path.supported) && (limits_card || usual.is_some()) => (path.supported, Standard::Hardware),
        usual => (usual.filter(|_| limits_card)?, Standard::LikePorts),
    };
    Some(PcieShortfall { path, wanted, by })
}
