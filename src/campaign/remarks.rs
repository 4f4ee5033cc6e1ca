//! Findings that belong to one test, and come from the nodes' facts or from another test rather than from its flows.

use itertools::Itertools;

use super::testbed::Testbed;
use crate::evidence::TestName;
use crate::finding::{Check, Finding, Status};
use crate::judgement::Measurement;
use crate::tally::median;
use crate::units::Gbps;

pub fn add(test: TestName, findings: &mut Vec<Finding>, testbed: &Testbed, earlier: &[Measurement]) {
    match test {
        TestName::AllRails => findings.extend(shared_capacity(testbed)),
        TestName::Tcp => {
            findings
                .iter_mut()
                .filter(|finding| finding.status != Status::Inconclusive)
                .for_each(|f| compare_with_rdma(f, earlier));
            findings.extend(missing_interfaces(testbed));
        }
        _ => {}
    }
}

fn shared_capacity(testbed: &Testbed) -> impl Iterator<Item = Finding> {
    testbed.inventory.ports.chunk_by(|a, b| a.node == b.node).filter_map(|ports| {
        let apart: Gbps = ports.iter().map(|port| Some(port.ceiling?.rate())).sum::<Option<_>>()?;
        let together: Gbps = ports.iter().map(|port| port.shared_ceiling).sum::<Option<_>>()?;
        let what = if ports.iter().map(|port| port.cable).all_unique() { "PCIe link" } else { "cable" };
        let message = format!("ports share a {what}, so a node's rails can carry {together} at once, not {apart}");
        (together < apart)
            .then(|| Finding::new(Check::Pcie, Status::Pass, message).advise("do not expect double from two"))
    })
}

fn missing_interfaces(testbed: &Testbed) -> Option<Finding> {
    let name = testbed.plan.tests.as_ref()?.tcp.settings()?.interface.as_ref()?;
    let reached = testbed.nodes.iter().zip(&testbed.addresses).filter(|(node, _)| node.facts.is_some());
    let lacking = reached.clone().filter(|(_, addresses)| addresses.iter().all(|address| address.interface != *name));
    let lacking = lacking.map(|(node, _)| &node.name).collect_vec();
    let message = format!("there is no interface {name} with an address, so TCP was not tested");
    let finding = match lacking.len() {
        0 => return None,
        // The plan is likelier to be wrong than every node.
        count if count == reached.count() => Finding::new(Check::Plan, Status::Fail, message),
        _ => Finding::new(Check::Device, Status::Fail, message).on_nodes(lacking),
    };
    Some(finding.advise("check tests.tcp.interface against `ip address` on the node"))
}

/// The RDMA figure beside a TCP one tells whether the link is at fault.
fn compare_with_rdma(finding: &mut Finding, earlier: &[Measurement]) {
    let is_about = |node: &str| finding.nodes.is_empty() || finding.nodes.iter().any(|named| named == node);
    let rdma = earlier.iter().filter(|m| m.test == TestName::Bandwidth && (is_about(&m.from) || is_about(&m.to)));
    let is_sound = rdma.clone().all(|measurement| measurement.status == Status::Pass);
    if let Some(typical) = median(rdma.filter_map(|measurement| Some(measurement.gbps?.0))) {
        let conclusion = if is_sound { ", so the RDMA link is not at fault" } else { "" };
        finding.message += &format!("; RDMA write gives {}{conclusion}", Gbps(typical));
    }
}
