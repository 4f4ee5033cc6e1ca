//! The ends that take part in one test, and how flows between them are chosen and addressed.

use std::sync::Arc;

use itertools::Itertools;

use super::Transfer;
use super::ends::{Member, node_ends, port_end, tcp_ends};
use super::suite::{Kind, LANES_BY_LINK, Test};
use super::testbed::{Roster, Testbed};
use crate::addressing;
use crate::diagnose::End;
use crate::evidence::{EndId, Fault, FaultKind, Flow, TestName};
use crate::finding::Status;
use crate::inventory::FabricPort;
use crate::judgement::Measurement;
use crate::plan::{Pairs, Rotation};
use crate::protocol::measure::{RdmaPath, Route, Traffic};
use crate::schedule;
use crate::tally::grouped;
use crate::topology::Switches;
use crate::units::Gbps;

/// One queue pair gives only 89 to 97% of a 400 Gb/s link.
const FOUR_LANES_ABOVE: Gbps = Gbps(250.0);

/// What an end sends and receives through.
pub enum Attachment {
    /// Positions in the inventory, by rail.
    Ports(Vec<usize>),
    /// An IP address or a host name.
    Host(String),
}

pub struct Field {
    pub ends: Vec<End>,
    pub attachments: Vec<Attachment>,
    /// Each end's rail, where it has just one.
    pub rails: Vec<Option<usize>>,
    pub both_ways: bool,
    /// The most flows that the plan allows in a window.
    pub largest_crowd: usize,
    pub switches: Arc<Switches>,
}

impl Field {
    pub fn new(testbed: &Testbed, roster: &Roster, test: &Test) -> Self {
        let is_load = matches!(test.kind, Kind::Soak { .. } | Kind::Incast { .. } | Kind::Bisection)
            || test.name == TestName::AllRails;
        let takes_part = |&port: &usize| !(roster.is_out[port] || is_load && roster.is_slow[port]);
        let ports = (0..testbed.inventory.ports.len()).filter(takes_part);
        let members: Vec<Member> = match test.name {
            TestName::Tcp => tcp_ends(testbed, roster),
            TestName::AllRails => node_ends(testbed, roster, ports),
            _ => {
                let member = |port| {
                    let rail = roster.rails[port];
                    let switch = testbed.switches.leaf(port).map(Arc::from);
                    (
                        End { switch, ..port_end(testbed, test, &testbed.inventory.ports[port], rail) },
                        Attachment::Ports(vec![port]),
                        Some(rail),
                    )
                };
                ports.map(member).collect()
            }
        };
        let (ends, attachments, rails) = members.into_iter().multiunzip();
        Self {
            ends,
            attachments,
            rails,
            both_ways: test.name == TestName::Bidirectional,
            largest_crowd: testbed.plan.limits.flows_at_once.map_or(usize::MAX, |most| most.0 as usize),
            switches: testbed.switches.clone(),
        }
    }

    pub fn ports(&self, end: EndId) -> &[usize] {
        match &self.attachments[end] {
            Attachment::Ports(ports) => ports,
            Attachment::Host(_) => &[],
        }
    }

    pub fn is_listed(&self, end: EndId, roster: &Roster) -> bool {
        !roster.is_lost[self.ends[end].node.index()] && !self.ports(end).iter().any(|&port| roster.is_out[port])
    }

    pub fn networks(&self) -> Vec<Vec<EndId>> {
        grouped(self.ends.iter().map(|end| end.network).zip(0..)).into_values().collect()
    }

    pub fn flows(&self, pairs: &Pairs) -> Vec<Flow> {
        let mut flows = Vec::new();
        for mut ends in self.networks() {
            // Where rails are mixed, neighbours in a ring differ in both node and rail.
            let rails = ends.iter().map(|&end| self.rails[end]).unique().count();
            ends.sort_by_key(|&end| (self.rails[end].unwrap_or(0) + self.ends[end].node.index()) % rails);
            match pairs {
                Pairs::All => flows.extend(schedule::all_pairs(&ends)),
                Pairs::Ring => flows.extend(schedule::ring(&ends, 1)),
                Pairs::Cover => flows.extend(self.covering_flows(&ends)),
                Pairs::Sample(sample) => flows.extend(schedule::sample(&ends, sample.sample.0 as usize, sample.seed)),
                Pairs::Rotation(Rotation { rings, turn }) => {
                    flows.extend(schedule::rotation(&ends, rings.0 as usize, *turn))
                }
                Pairs::List(listed) => {
                    let by_node = grouped(ends.iter().map(|&end| (&*self.ends[end].node_name, end)));
                    let of = |node: &String| by_node.get(node.as_str()).into_iter().flatten().copied();
                    let joined = listed.iter().unique().flat_map(|(from, to)| of(from).cartesian_product(of(to)));
                    flows.extend(joined.map(|(from, to)| Flow { from, to }));
                }
            }
        }
        flows.retain(|flow| self.ends[flow.from].node != self.ends[flow.to].node);
        if self.both_ways {
            schedule::unordered(&mut flows);
        }
        flows
    }

    pub fn measurement(&self, test: TestName, flow: Flow, status: Status) -> Measurement {
        let (from, to) = (&self.ends[flow.from], &self.ends[flow.to]);
        Measurement {
            from_port: from.label.clone(),
            to_port: to.label.clone(),
            rail: self.rails[flow.from].filter(|&rail| self.rails[flow.to] == Some(rail)).map(|rail| rail as u32),
            ..Measurement::new(test, from.node_name.clone(), to.node_name.clone(), status)
        }
    }

    pub fn transfers(&self, testbed: &Testbed, flow: Flow, traffic: Traffic) -> Vec<Result<Transfer, Fault>> {
        if let Attachment::Host(host) = &self.attachments[flow.to] {
            let nodes = flow.ends().map(|end| self.ends[end].node);
            return vec![Ok(Transfer { nodes, routes: [(); 2].map(|()| Route::Tcp(host.clone())), traffic })];
        }
        let cables = self.ports(flow.from).iter().zip(self.ports(flow.to));
        let directions =
            cables.flat_map(|(&from, &to)| [[from, to]].into_iter().chain(self.both_ways.then_some([to, from])));
        directions
            .map(|ports| rdma_transfer(testbed, ports.map(|port| &testbed.inventory.ports[port]), traffic))
            .collect()
    }
}

fn rdma_transfer(testbed: &Testbed, ports: [&FabricPort; 2], mut traffic: Traffic) -> Result<Transfer, Fault> {
    let (rdma, [from, to]) = (&testbed.plan.rdma, ports.map(|port| port.facts(&testbed.nodes).1));
    let route = addressing::route(from, to, rdma)
        .map_err(|error| Fault::new(FaultKind::Unreachable, format!("{error}; {}", error.advice())))?;
    let path = |own: usize| {
        let (here, there) = (route.ends[own], route.ends[1 - own]);
        Route::Rdma(RdmaPath {
            port: ports[own].name.local(),
            peer_lid: there.lid,
            global: route.global.then_some((here.gid_index, there.gid)),
            pkey_index: here.pkey_index,
            mtu: route.mtu,
            service_level: rdma.service_level.unwrap_or(0),
            traffic_class: rdma.traffic_class.unwrap_or(0),
        })
    };
    if traffic.lanes == LANES_BY_LINK {
        let is_fast = |port: &FabricPort| port.ceiling.is_some_and(|ceiling| ceiling.rate() > FOUR_LANES_ABOVE);
        traffic.lanes = if ports.into_iter().all(is_fast) { 4 } else { 2 };
    }
    Ok(Transfer { nodes: ports.map(|port| port.node), routes: [path(0), path(1)], traffic })
}
