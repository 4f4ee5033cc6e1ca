//! Whether each node has its GPUs, and whether its cards can reach their memory.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::{Cluster, Notes, distinct};
use crate::acceptance::judge::finding::{Bound, Code, Finding, Part, Status};
use crate::acceptance::model::facts::{GpuFacts, GpuTrial, GpuVendor, NodeFacts};
use crate::acceptance::model::inventory::{FabricGpu, PcieShortfall, Standard};
use crate::acceptance::plan::Switch;
use crate::acceptance::plan::workload::planned_tests;
use crate::hosts::node::NodeId;
use crate::stats::{Tally, commonest, grouped};
use crate::text::{counted, some_of};

pub(super) fn check(cluster: &Cluster, notes: &mut Notes) {
    let is_off = cluster.plan.tests.as_ref().is_some_and(|tests| tests.gpu == Switch::Off);
    counts(cluster, is_off, notes);
    let gpus = &cluster.inventory.gpus;
    if gpus.is_empty() || is_off {
        return;
    }
    let facts = || gpus.iter().map(|gpu| gpu.facts(cluster.nodes));
    let driven: HashSet<_> = facts().filter(|gpu| missing_driver(gpu).is_none()).map(|gpu| &gpu.id).collect();
    let direct: HashSet<_> =
        facts().filter(|gpu| gpu.working().is_some_and(|it| it.gpudirect.is_some())).map(|gpu| &gpu.id).collect();
    let has_traffic = planned_tests(cluster.plan).iter().any(|test| !test.traffic.memory.is_host());
    for own in gpus.chunk_by(|a, b| a.node == b.node) {
        let host = Host { cluster, name: &cluster.nodes[own[0].node.index()].name, gpus: own };
        let findings = host.no_driver(&driven).into_iter().chain(host.no_gpudirect(&direct));
        let of_each = own.iter().flat_map(|gpu| [host.failed(gpu), host.link(gpu)]).flatten();
        findings.chain(of_each).chain(host.acs().filter(|_| !has_traffic)).for_each(|finding| notes.add(finding));
    }
    driver_versions(cluster, notes);
    let ways = distinct(facts().filter_map(|gpu| gpu.working()?.gpudirect));
    let ways = if ways.is_empty() { ways } else { format!(", with GPUDirect by {ways}") };
    let nodes = gpus.iter().map(|gpu| gpu.node).dedup().count();
    notes.held(Code::GpuHeld, format!("{} on {}{ways}", counted(gpus.len(), "GPU"), counted(nodes, "node")));
}

/// A GPU that leaves the bus may renumber the cards, so nodes are alike by their cards' places or by their GPUs' model.
fn counts(cluster: &Cluster, only_planned: bool, notes: &mut Notes) {
    let planned = |node: NodeId| cluster.wanted[node.index()].expect.gpus;
    let mut alike = HashMap::<_, Vec<_>>::new();
    for (node, _, facts) in cluster.reached().filter(|&(node, ..)| planned(node).is_none() && !only_planned) {
        let ports = cluster.inventory.counts[node.index()];
        let by_places = cluster.needs_rdma(node).then_some((ports.family, None));
        let by_model = facts.gpus.first().map(|gpu| (Some(ports.wanted), Some(&gpu.id)));
        by_places.into_iter().chain(by_model).for_each(|kind| alike.entry(kind).or_default().push((node, facts)));
    }
    // For each node, what most of its like have, and the like node that has the most.
    let mut standards = HashMap::<NodeId, (usize, &NodeFacts)>::new();
    for members in alike.into_iter().sorted_by_key(|(kind, _)| *kind).map(|(_, members)| members) {
        let with_gpus = members.iter().map(|(_, facts)| *facts).filter(|facts| !facts.gpus.is_empty()).collect_vec();
        let Some(&fullest) = with_gpus.iter().max_by_key(|facts| facts.gpus.len()) else { continue };
        let usual = commonest(with_gpus.iter().map(|facts| facts.gpus.len())).unwrap_or(0);
        // Where half have none, those were built that way.
        let judged = members.iter().filter(|(_, facts)| !facts.gpus.is_empty() || 2 * with_gpus.len() > members.len());
        for (node, _) in judged {
            let standard = standards.entry(*node).or_insert((usual, fullest));
            *standard = (standard.0.max(usual), std::cmp::max_by_key(standard.1, fullest, |facts| facts.gpus.len()));
        }
    }
    for (node, name, facts) in cluster.reached() {
        let (has, standard) = (facts.gpus.len(), standards.get(&node));
        let (code, status, whose, wanted) = match (planned(node), standard) {
            (Some(planned), _) => (Code::GpuMissing, Status::Fail, "the plan expects", planned),
            (None, Some(&(usual, _))) if has < usual => (Code::GpuMissing, Status::Fail, "like nodes have", usual),
            (None, Some((_, fullest))) => {
                (Code::GpusUneven, Status::Inconclusive, "some like nodes have", fullest.gpus.len())
            }
            (None, None) => continue,
        };
        let places = standard.iter().flat_map(|(_, fullest)| &fullest.gpus).map(|gpu| &gpu.address);
        let empty = places.filter(|&address| facts.gpus.iter().all(|gpu| gpu.address != *address)).collect_vec();
        if has < wanted {
            let places =
                if empty.len() == wanted - has { format!(", also at {}", some_of(empty)) } else { String::new() };
            let finding = Finding::of(code, status, format!("has {}; {whose} {wanted}{places}", counted(has, "GPU")));
            notes.add(finding.with_numbers(has as f64, Bound::AtLeast, wanted as f64, "GPUs").on_node(name));
        }
    }
}

fn driver_versions(cluster: &Cluster, notes: &mut Notes) {
    let versions = cluster.reached().filter_map(|(_, name, facts)| {
        let gpu = facts.gpus.first()?;
        Some((&gpu.id, (gpu.driver.as_ref().filter(|version| !version.is_empty())?, name)))
    });
    for Tally(versions) in grouped(versions).into_values().map(Tally::from_iter) {
        for (version, names) in &versions[1..] {
            let message = format!("has GPU driver {version}; like nodes have {}", versions[0].0);
            let finding = Finding::of(Code::GpuDriverDiffers, Status::Warn, message);
            notes.add(finding.with_names(version, Bound::Equal, versions[0].0).on_nodes(names));
        }
    }
}

fn missing_driver(gpu: &GpuFacts) -> Option<String> {
    match (&gpu.driver, &gpu.trial) {
        (None, _) => Some(format!("the {} module is not loaded", gpu.vendor.module())),
        (_, Some(GpuTrial::NoLibrary(why))) => Some(why.clone()),
        _ => None,
    }
}

/// A node that has GPUs.
struct Host<'a> {
    cluster: &'a Cluster<'a>,
    name: &'a str,
    gpus: &'a [FabricGpu],
}

impl Host<'_> {
    fn facts(&self, gpu: &FabricGpu) -> &GpuFacts {
        gpu.facts(self.cluster.nodes)
    }

    /// `driven` holds the models that have a driver on some node.
    fn no_driver(&self, driven: &HashSet<&String>) -> Option<Finding> {
        let mut expected = self.gpus.iter().map(|gpu| self.facts(gpu)).filter(|gpu| driven.contains(&gpu.id));
        let (gpu, why) = expected.find_map(|gpu| Some((gpu, missing_driver(gpu)?)))?;
        let finding =
            Finding::of(Code::GpuNoDriver, Status::Fail, format!("has no GPU driver, unlike like nodes: {why}"));
        let advice =
            format!("run `modprobe {}` and read dmesg; then install the driver as on like nodes", gpu.vendor.module());
        Some(finding.advise(advice).on_node(self.name))
    }

    /// `direct` holds the models that have GPUDirect on some node.
    fn no_gpudirect(&self, direct: &HashSet<&String>) -> Vec<Finding> {
        let working =
            self.gpus.iter().filter_map(|gpu| Some((self.facts(gpu), self.facts(gpu).working()?, gpu.seat.as_ref()?)));
        let is_whole_node = working.clone().all(|(_, working, _)| working.gpudirect.is_none());
        let refused = working.filter_map(|(gpu, working, seat)| {
            let card = &self.cluster.inventory.ports[seat.port].name.device;
            let why = working.refusals.get(card)?;
            // NCCL does not use GPUDirect across the CPU, so a cluster that is built that way may do without it.
            let status = if seat.nearness.is_direct() || direct.contains(&gpu.id) { Status::Fail } else { Status::Warn };
            if !is_whole_node {
                let message = format!("{card} cannot reach the memory of GPU {}, although GPUDirect works elsewhere on the node ({why})", gpu.address);
                let parts = [Part::gpu(self.name, &gpu.address), Part::port(&self.cluster.inventory.ports[seat.port].name)];
                let finding = Finding::of(Code::GpuUnreachable, status, message);
                let is_gpu = working.gpudirect.is_none();
                return Some(Finding { one_of: !is_gpu, ..finding.on_parts(parts.into_iter().take(if is_gpu { 1 } else { 2 })) });
            }
            let message = format!("has no GPUDirect, so jobs copy through host memory ({why})");
            let finding = Finding::of(Code::GpuNoDirect, status, message).on_node(self.name);
            Some(match gpu.vendor {
                GpuVendor::Nvidia => finding,
                GpuVendor::Amd => finding.advise("install amdgpu-dkms after the RDMA stack, which gives peermem, or a kernel with CONFIG_PCI_P2PDMA and CONFIG_DMABUF_MOVE_NOTIFY for dma-buf"),
            })
        });
        refused.take(if is_whole_node { 1 } else { usize::MAX }).collect()
    }

    fn failed(&self, gpu: &FabricGpu) -> Option<Finding> {
        let GpuFacts { address, trial: Some(GpuTrial::Failed(why)), .. } = self.facts(gpu) else { return None };
        let finding = Finding::of(Code::GpuDriverFailed, Status::Fail, format!("GPU {address}: {why}"));
        Some(finding.on_parts([Part::gpu(self.name, address)]))
    }

    fn link(&self, gpu: &FabricGpu) -> Option<Finding> {
        let (PcieShortfall { path, wanted, by }, address) = (gpu.link_shortfall.as_ref()?, &self.facts(gpu).address);
        let place = path.bridge.as_ref().map(|bridge| format!(" above the bridge at {bridge}")).unwrap_or_default();
        let standard = if *by == Standard::Hardware { "both its ends support" } else { "like GPUs have" };
        let message = format!("GPU {address}: PCIe{place} trained at {}; {standard} {wanted}", path.slowest);
        let finding =
            Finding::of(Code::GpuLinkDegraded, Status::Fail, message).with_names(path.slowest, Bound::AtLeast, wanted);
        Some(finding.on_parts([Part::pcie(self.name, path.bridge.as_ref().unwrap_or(address))]))
    }

    /// Only traffic can tell whether it does harm.
    fn acs(&self) -> Option<Finding> {
        let bridges = self.gpus.iter().flat_map(|gpu| &gpu.seat).flat_map(|seat| &seat.bridges);
        let bridges =
            bridges.filter(|(_, redirects)| *redirects == Some(true)).map(|(bridge, _)| bridge).unique().collect_vec();
        let message = format!("ACS sends traffic between GPUs and cards through the CPU, at {}", some_of(&bridges));
        (!bridges.is_empty()).then(|| Finding::of(Code::GpuAcsOn, Status::Warn, message).on_node(self.name))
    }
}
