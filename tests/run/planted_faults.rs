//! Random clusters with up to three planted faults: each is found, and no innocent node is blamed.
//!
//! `PLANTED_CLUSTERS=1000 cargo test --release --test run planted` runs the full count.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::report::Report;
use crate::support::{self, Run};

const QUICK_SHARE: u64 = 24;
/// The quick share leaves out larger clusters, which take most of the time.
const QUICK_NODES: usize = 50;
const HEALTHY_GBPS: f64 = 196.6;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// With the key that sets the rate: both directions, or one.
    Port(usize, &'static str),
    Uplink(usize),
    Path(usize, usize),
}

#[derive(Debug)]
struct Cluster {
    nodes: usize,
    per_leaf: usize,
    faults: Vec<(Fault, f64)>,
}

fn name(node: usize) -> String {
    format!("n{node:03}")
}

impl Cluster {
    fn random(random: &mut Rng) -> Self {
        // Small clusters have the least evidence, so they get the larger share.
        let nodes = (4.0 * 50.2_f64.powf(random.f64())) as usize;
        loop {
            let per_leaf = random.usize(2..=nodes.min(32));
            let fault = |random: &mut Rng| match random.u8(..4) {
                0 => Fault::Port(random.usize(..nodes), "rate"),
                1 => Fault::Port(random.usize(..nodes), ["send_rate", "receive_rate"][random.usize(..2)]),
                2 => Fault::Uplink(random.usize(..nodes) / per_leaf),
                _ => Fault::Path(random.usize(..nodes), random.usize(..nodes)),
            };
            // Half are barely 15% down, where noise matters most.
            let share = |random: &mut Rng| if random.bool() { 0.85 } else { 0.02 + 0.83 * random.f64() };
            let faults = (0..random.usize(..=3)).map(|_| (fault(random), HEALTHY_GBPS * share(random))).collect();
            let cluster = Self { nodes, per_leaf, faults };
            if cluster.is_fair() {
                return cluster;
            }
        }
    }

    fn leaf(&self, leaf: usize) -> std::ops::Range<usize> {
        leaf * self.per_leaf..((leaf + 1) * self.per_leaf).min(self.nodes)
    }

    /// A healthy majority, and two good nodes on each leaf.
    fn is_fair(&self) -> bool {
        let touched = self.faults.iter().flat_map(|(fault, _)| match *fault {
            Fault::Port(node, _) => vec![node],
            Fault::Path(from, to) => vec![from, to],
            Fault::Uplink(_) => vec![],
        });
        let touched: BTreeSet<usize> = touched.collect();
        let leaves = self.nodes.div_ceil(self.per_leaf);
        let is_possible = |(fault, _): &(Fault, f64)| match *fault {
            Fault::Path(from, to) => from != to,
            Fault::Uplink(_) => leaves > 1,
            Fault::Port(..) => true,
        };
        2 * self.bad_ports().len() < self.nodes
            && self.faults.iter().all(is_possible)
            && (0..leaves).all(|leaf| self.leaf(leaf).filter(|node| !touched.contains(node)).count() >= 2)
    }

    fn bad_ports(&self) -> BTreeSet<usize> {
        self.faults
            .iter()
            .filter_map(|(fault, _)| if let Fault::Port(node, _) = fault { Some(*node) } else { None })
            .collect()
    }

    fn plan(&self, seed: u64) -> String {
        let fault = |&(fault, gbps): &(Fault, f64)| match fault {
            Fault::Port(node, key) => format!("{{nodes: {}, {key}: {gbps:.1} Gb/s}}", name(node)),
            Fault::Uplink(leaf) => format!("{{nodes: {}, uplink: {gbps:.1} Gb/s}}", name(self.leaf(leaf).start)),
            Fault::Path(from, to) => format!("{{nodes: {}, to: {}, rate: {gbps:.1} Gb/s}}", name(from), name(to)),
        };
        let faults: Vec<String> = self.faults.iter().map(fault).collect();
        let (last, per_leaf, faults) = (self.nodes - 1, self.per_leaf, faults.join(", "));
        format!(
            "nodes: n[000-{last:03}]\nsimulate: {{seed: {seed}, noise: 2%, nodes_per_leaf: {per_leaf}, faults: [{faults}]}}"
        )
    }

    /// Whether a path runs through a slow port or uplink, whose finding then covers it.
    fn is_masked(&self, from: usize, to: usize) -> bool {
        let (from_leaf, to_leaf) = (from / self.per_leaf, to / self.per_leaf);
        self.faults.iter().any(|(fault, _)| match *fault {
            Fault::Port(node, key) => (node == from && key != "receive_rate") || (node == to && key != "send_rate"),
            Fault::Uplink(leaf) => from_leaf != to_leaf && [from_leaf, to_leaf].contains(&leaf),
            Fault::Path(..) => false,
        })
    }

    fn is_found(&self, fault: Fault, report: &Report) -> bool {
        let mut failures = report.findings.iter().filter(|finding| finding.status == "fail");
        match fault {
            Fault::Port(node, _) => report.culprits().contains(&format!("{} bandwidth", name(node))),
            Fault::Path(from, to) if self.is_masked(from, to) => true,
            Fault::Path(from, to) => {
                let pair = format!("{} to {}", name(from), name(to));
                failures.any(|finding| finding.check == "path" && finding.message.contains(&pair))
            }
            Fault::Uplink(leaf) => {
                let members: BTreeSet<String> = self.leaf(leaf).map(name).collect();
                let uplinks = failures.filter(|finding| finding.check == "uplink");
                let lists =
                    uplinks.flat_map(|finding| finding.message.split([' ', ':']).filter(|word| word.starts_with("n[")));
                lists.map(expand).any(|group| group.len() >= 2 && group.is_subset(&members))
            }
        }
    }
}

fn expand(hostlist: &str) -> BTreeSet<String> {
    let names = support::shakedown().args(["hosts", "--expand", hostlist]).finish().expect_code(0).stdout;
    names.split_whitespace().map(String::from).collect()
}

fn mistakes(cluster: &Cluster, report: &Report) -> Vec<String> {
    let guilty: BTreeSet<String> = cluster.bad_ports().into_iter().map(name).collect();
    let named = report.findings.iter().filter(|finding| finding.status == "fail").flat_map(|finding| &finding.nodes);
    let mut mistakes: Vec<String> =
        named.filter(|node| !guilty.contains(*node)).map(|node| format!("blamed {node}")).collect();
    let missed = cluster.faults.iter().filter(|(fault, _)| !cluster.is_found(*fault, report));
    mistakes.extend(missed.map(|fault| format!("missed {fault:?}")));
    if (report.verdict == "pass") != cluster.faults.is_empty() {
        mistakes.push(format!("the verdict is {}", report.verdict));
    }
    mistakes
}

#[test]
fn every_planted_fault_is_found_and_no_innocent_node_is_blamed() {
    let count = std::env::var("PLANTED_CLUSTERS").map_or(QUICK_SHARE, |count| count.parse().unwrap());
    let mut wrong = Vec::new();
    for seed in 0..count {
        let cluster = Cluster::random(&mut Rng::with_seed(seed));
        if count == QUICK_SHARE && cluster.nodes > QUICK_NODES {
            continue;
        }
        let report = Report::simulate(&cluster.plan(seed));
        let mistakes = mistakes(&cluster, &report);
        if !mistakes.is_empty() {
            let messages: Vec<_> = report.troubles().into_iter().map(|finding| &finding.message).collect();
            wrong.push(format!("{}\n{mistakes:?}\n{messages:#?}", cluster.plan(seed)));
        }
    }
    assert!(wrong.is_empty(), "{} of {count} clusters:\n{}", wrong.len(), wrong.join("\n\n"));
}
