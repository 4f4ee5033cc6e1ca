//! Compares each link with links like it, and tells a stray from a generation that differs on purpose.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::generation;
use crate::acceptance::model::topology::{CableId, DeviceId, Kind, Tiers, Topology, description};
use crate::units::{Lanes, Link, Speed};

/// A link that carries less than it seems able to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shortfall {
    pub expected: Link,
    /// How many like links run at `expected`. With none, it is what the switches run on other ports.
    pub witnesses: usize,
    /// Whole switches or whole families of hosts run this way.
    pub looks_deliberate: bool,
}

/// Links are alike when the same kinds of hardware are at their ends.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Hardware {
    Switch(Option<Speed>),
    Adapter(Option<u32>),
}

/// Among like links, those that were probably installed together.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Family {
    Hosts(Option<String>),
    Trunks { height: usize },
}

/// How many cables run at each link.
#[derive(Default)]
struct LinkCounts(HashMap<Link, usize>);

impl LinkCounts {
    fn add(&mut self, link: Link) {
        *self.0.entry(link).or_default() += 1;
    }

    fn of(&self, link: Link) -> usize {
        self.0.get(&link).copied().unwrap_or(0)
    }

    fn total(&self) -> usize {
        self.0.values().sum()
    }

    fn is_uniform(&self) -> bool {
        self.0.len() == 1 && self.total() > 1
    }

    /// The most common of the links that are faster than `link`.
    fn usual_above(&self, link: Link) -> Option<Link> {
        let faster = self.0.iter().filter(|(other, _)| other.data_rate() > link.data_rate());
        faster.max_by_key(|&(&other, &cables)| (cables, other)).map(|(&other, _)| other)
    }

    fn is_outnumbered(&self, link: Link) -> bool {
        self.usual_above(link).is_some_and(|faster| self.of(faster) >= self.of(link))
    }
}

pub fn shortfalls(topology: &Topology) -> BTreeMap<CableId, Shortfall> {
    let (generations, tiers) = (generation::of_switches(topology), Tiers::of(topology));
    let hardware = |device: DeviceId| match topology[device].kind {
        Kind::Switch => Hardware::Switch(generations.get(&device).copied()),
        Kind::Adapter | Kind::Router => Hardware::Adapter(topology[device].model),
    };
    let members = topology.cables().filter_map(|(id, cable)| {
        let devices = cable.ends.map(|end| end.device);
        let family = match topology.is_trunk(id) {
            true => Family::Trunks { height: tiers.height(devices[0]).max(tiers.height(devices[1])) },
            false => Family::Hosts(topology[devices[0]].host().map(description::family)),
        };
        let mut ends = devices.map(hardware);
        ends.sort();
        Some((ends, Member { id, link: cable.link?, family, devices }))
    });
    let groups = members.into_group_map();
    groups.iter().flat_map(|(&ends, members)| Group::new(topology, ends, members).shortfalls(members)).collect()
}

struct Member {
    id: CableId,
    link: Link,
    family: Family,
    devices: [DeviceId; 2],
}

/// The links between two kinds of hardware.
struct Group<'t> {
    topology: &'t Topology,
    ends: [Hardware; 2],
    all: LinkCounts,
    by_family: HashMap<Family, LinkCounts>,
    by_switch: HashMap<DeviceId, LinkCounts>,
}

impl<'t> Group<'t> {
    fn new(topology: &'t Topology, ends: [Hardware; 2], members: &[Member]) -> Self {
        let mut group =
            Self { topology, ends, all: LinkCounts::default(), by_family: HashMap::new(), by_switch: HashMap::new() };
        for member in members {
            group.all.add(member.link);
            group.by_family.entry(member.family.clone()).or_default().add(member.link);
            for switch in member.devices.into_iter().filter(|&device| topology[device].is_switch()) {
                group.by_switch.entry(switch).or_default().add(member.link);
            }
        }
        group
    }

    fn shortfalls(&self, members: &[Member]) -> Vec<(CableId, Shortfall)> {
        members.iter().filter_map(|member| Some((member.id, self.shortfall(member)?))).collect()
    }

    fn shortfall(&self, member: &Member) -> Option<Shortfall> {
        let (link, family) = (member.link, &self.by_family[&member.family]);
        let peers = if family.total() > 1 { family } else { &self.all };
        let better = peers.usual_above(link).or(self.all.usual_above(link));
        let short_of =
            |expected, looks_deliberate| Shortfall { expected, witnesses: self.all.of(expected), looks_deliberate };
        if let Some(possible) = self.fell_back_from(member) {
            return Some(short_of(better.unwrap_or(possible), false));
        }
        match better {
            // A few faster hosts of another family, such as storage servers, say nothing about the rest.
            Some(_) if family.is_uniform() && !self.all.is_outnumbered(link) => None,
            Some(better) => Some(short_of(better, !peers.is_outnumbered(link) || self.is_widespread(member, peers))),
            None => {
                let [Hardware::Switch(Some(slower)), Hardware::Switch(_)] = self.ends else { return None };
                (link.speed < slower).then(|| short_of(Link { speed: slower, ..link }, self.all.of(link) > 1))
            }
        }
    }

    /// What the switches could do, if the link is in a state that only failed training leaves it in.
    fn fell_back_from(&self, member: &Member) -> Option<Link> {
        let link = member.link;
        let generations =
            self.ends.iter().filter_map(|end| if let Hardware::Switch(speed) = end { *speed } else { None });
        let far_faster = generations.min().filter(|&switch| match link.speed {
            Speed::Sdr => switch >= Speed::Qdr,
            Speed::Ddr => switch >= Speed::Edr,
            _ => false,
        });
        // Only XDR is split down to single lanes on purpose.
        let lanes = if link.lanes == Lanes(1) && link.speed < Speed::Xdr { Lanes(4) } else { link.lanes };
        Some(Link { lanes, speed: far_faster.unwrap_or(link.speed) }).filter(|&possible| possible != link)
    }

    fn is_widespread(&self, member: &Member, peers: &LinkCounts) -> bool {
        let fills_a_switch =
            member.devices.iter().filter_map(|device| self.by_switch.get(device)).any(LinkCounts::is_uniform);
        // With no device ids to go by, a large share is more likely older cards than bad cables.
        let card = &self.topology[member.devices[0]];
        let alike = peers.of(member.link);
        fills_a_switch || (!card.is_switch() && card.model.is_none() && alike >= 4 && alike * 4 >= peers.total())
    }
}
