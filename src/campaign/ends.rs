//! What each end of a test is, and what it is held to.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::field::Attachment;
use super::suite::{Kind, Test};
use super::testbed::{Roster, Testbed};
use crate::ceiling::Marks;
use crate::diagnose::{End, Mark};
use crate::evidence::TestName;
use crate::inventory::FabricPort;
use crate::node::NodeId;
use crate::protocol::measure::Address;
use crate::tally::grouped;
use crate::units::{Bytes, Gbps, Percent, RateMark, Span};

/// Below this size the card's or the CPU's message rate is the limit, which no ceiling predicts.
pub const SMALLEST_JUDGED: Bytes = Bytes::kib(16);
/// Healthy ports lie within about 3% of each other.
const BELOW_PEERS: Percent = Percent(7.0);
/// A message rate also depends on the CPU.
const SMALL_BELOW_PEERS: Percent = Percent(50.0);
/// Both directions carry acknowledgements and PCIe requests for the other, so they give less than double.
pub const BOTH_WAYS: f64 = 1.8;

/// An end, what it sends through, and its rail if it has just one.
pub type Member = (End, Attachment, Option<usize>);

fn bare_end(testbed: &Testbed, node: NodeId, label: &str) -> End {
    End {
        node,
        node_name: Arc::from(testbed.nodes[node.index()].name.as_str()),
        label: label.into(),
        ports: Vec::new(),
        network: 0,
        switch: None,
        ceiling: None,
        possible: None,
        likeness: None,
        below_peers: BELOW_PEERS,
        mark: None,
    }
}

fn mark(marks: &Marks) -> Mark {
    Mark {
        fail_below: marks.fail_below.0,
        warn_below: marks.warn_below.map(|rate| rate.0),
        source: marks.source.clone(),
    }
}

pub fn port_end(testbed: &Testbed, test: &Test, port: &FabricPort, rail: usize) -> End {
    let expect = &testbed.wanted[port.node.index()].expect;
    let is_across = matches!(test.kind, Kind::Matrix { across_rails: true, .. });
    let unmarked = End {
        ports: vec![port.name.clone()],
        network: if is_across { 0 } else { rail },
        ..bare_end(testbed, port.node, &port.name.local().to_string())
    };
    let scaled = |factor: f64, marks: Option<&Marks>, source: &str| End {
        ceiling: port.ceiling.map(|ceiling| ceiling.rate().0 * factor.ceil()),
        possible: port.ceiling.map(|ceiling| ceiling.possible().0 * factor.ceil()),
        likeness: port.likeness,
        mark: marks.map(|marks| Mark {
            fail_below: marks.fail_below.0 * factor,
            // What is usual is known only for writes in one direction.
            warn_below: mark(marks).warn_below.filter(|_| test.name == TestName::Bandwidth),
            source: format!("{source}{}", marks.source),
        }),
        ..unmarked.clone()
    };
    match test.name {
        TestName::Latency => {
            let mark = |most: Span| Mark {
                fail_below: 1e-6 / most.0.as_secs_f64(),
                warn_below: None,
                source: format!("the plan's {most}"),
            };
            End { mark: expect.latency.map(mark), ..unmarked }
        }
        TestName::Bisection if expect.bisection.is_some() => {
            scaled(1.0, Marks::new(expect.bisection.as_ref(), port.ceiling.as_ref()).as_ref(), "")
        }
        _ if test.traffic.size < SMALLEST_JUDGED => {
            // A rate in the plan is meant for the plan's first test, and not for a message rate test beside it.
            let is_first = testbed.tests.first().is_some_and(|first| first.name == test.name);
            let marks = port.marks.as_ref().filter(|_| is_first && matches!(expect.bandwidth, Some(RateMark::Rate(_))));
            End { below_peers: SMALL_BELOW_PEERS, ..scaled(1.0, marks, "") }
        }
        TestName::Bidirectional => scaled(BOTH_WAYS, port.marks.as_ref(), &format!("{BOTH_WAYS} times ")),
        _ => scaled(1.0, port.marks.as_ref(), ""),
    }
}

/// Each node with all of its ports. Only nodes that have the same rails can be paired.
pub fn node_ends(testbed: &Testbed, roster: &Roster, ports: impl Iterator<Item = usize>) -> Vec<Member> {
    let (mut networks, mut likenesses) = (HashMap::new(), HashMap::new());
    let member = |(node, mut positions): (NodeId, Vec<usize>)| {
        positions.sort_by_key(|&port| roster.rails[port]);
        let ports = positions.iter().map(|&port| &testbed.inventory.ports[port]).collect_vec();
        let ceiling = ports.iter().map(|port| port.shared_ceiling).sum::<Option<Gbps>>();
        let (rails, likeness): (Vec<_>, Vec<_>) =
            positions.iter().zip(&ports).map(|(&position, port)| (roster.rails[position], port.likeness)).unzip();
        let (next_network, next_likeness) = (networks.len(), likenesses.len());
        let end = End {
            ports: ports.iter().map(|port| port.name.clone()).collect(),
            network: *networks.entry(rails).or_insert(next_network),
            ceiling: ceiling.map(|rate| rate.0),
            likeness: ceiling.map(|rate| *likenesses.entry((likeness, rate.0.to_bits())).or_insert(next_likeness)),
            mark: combined_mark(&ports, ceiling),
            ..bare_end(testbed, node, "every rail together")
        };
        (end, Attachment::Ports(positions), None)
    };
    grouped(ports.map(|port| (testbed.inventory.ports[port].node, port))).into_iter().map(member).collect()
}

/// Each port's mark, less what it gives up to the ports that share its slot or cable.
fn combined_mark(ports: &[&FabricPort], together: Option<Gbps>) -> Option<Mark> {
    let share =
        |port: &FabricPort| port.shared_ceiling.zip(port.ceiling).map_or(1.0, |(shared, own)| shared / own.rate());
    let total: Gbps =
        ports.iter().map(|port| Some(port.marks.as_ref()?.fail_below * share(port))).sum::<Option<_>>()?;
    let source = match together.filter(|_| ports.iter().any(|port| share(port) < 1.0)) {
        Some(together) => {
            format!("the ports' marks cut to the {together} that the slot or cable which they share can carry")
        }
        None => "the sum of the ports' marks".to_owned(),
    };
    Some(Mark { fail_below: total.0, warn_below: None, source })
}

pub fn tcp_ends(testbed: &Testbed, roster: &Roster) -> Vec<Member> {
    let settings = testbed.plan.tests.as_ref().and_then(|tests| tests.tcp.settings());
    let named = settings.and_then(|tcp| tcp.interface.as_deref());
    let marks = settings.and_then(|tcp| Marks::new(Some(&RateMark::Rate(tcp.expect.clone()?)), None));
    let reached = (0..testbed.nodes.len()).filter(|&node| testbed.nodes[node].facts.is_some() && !roster.is_lost[node]);
    let reached = reached.map(NodeId::at).collect_vec();
    // All nodes have to use one network, so the fabric's serves only if each has an address on it.
    let has_fabric =
        reached.iter().all(|&node| address(testbed, node, |found| is_fabric(testbed, node, found)).is_some());
    let member = |&node: &NodeId| {
        let chosen = address(testbed, node, |found| match named {
            Some(name) => found.interface == name,
            None if has_fabric => is_fabric(testbed, node, found),
            None => found.is_login,
        });
        let (label, host) = match chosen {
            Some(address) => (address.interface.as_str(), address.ip.to_string()),
            None if named.is_some() => return None,
            None => ("its host name", testbed.nodes[node.index()].facts.as_ref()?.host_name.clone()),
        };
        Some((End { mark: marks.as_ref().map(mark), ..bare_end(testbed, node, label) }, Attachment::Host(host), None))
    };
    reached.iter().filter_map(member).collect()
}

fn address(testbed: &Testbed, node: NodeId, fits: impl Fn(&Address) -> bool) -> Option<&Address> {
    let addresses = testbed.addresses.get(node.index())?.iter().filter(|address| fits(address));
    addresses.min_by_key(|address| (address.ip.is_ipv6(), &address.interface))
}

/// RoCE names its interface in the GID table. IP over InfiniBand's are named `ib` by the kernel and by udev.
fn is_fabric(testbed: &Testbed, node: NodeId, address: &Address) -> bool {
    let mut gids = testbed.inventory.ports_of(node).flat_map(|port| &port.facts(&testbed.nodes).1.gids);
    address.interface.starts_with("ib") || gids.any(|gid| gid.netdev.as_ref() == Some(&address.interface))
}
