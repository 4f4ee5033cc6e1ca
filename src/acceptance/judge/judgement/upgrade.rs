//! Brings the findings of an earlier version up to date.

use std::collections::HashSet;

use itertools::Itertools;

use super::Judgement;
use crate::acceptance::judge::finding::{Check, Code, Finding};
use crate::acceptance::plan::Plan;
use crate::acceptance::record::masking::Mask;

impl Judgement {
    /// Masks the values that its findings quote, and gives parts to those that only named nodes and ports.
    pub fn upgrade(&mut self) {
        mask_findings(&self.plan, &mut self.findings);
        let from_before_parts = |finding: &&mut Finding| finding.code == Code::Unrecorded && finding.parts.is_empty();
        for finding in self.findings.iter_mut().filter(from_before_parts) {
            let (ports, nodes) = (std::mem::take(&mut finding.ports), finding.nodes.clone());
            let with_ports: HashSet<&String> = ports.iter().map(|port| &port.node).collect();
            let named =
                finding.clone().on_ports(&ports).on_nodes(nodes.iter().filter(|node| !with_ports.contains(node)));
            *finding = Finding { nodes, ..named };
        }
    }
}

/// An earlier version kept the values of variables in its plan, and may quote them.
fn mask_findings(plan: &Plan, findings: &mut [Finding]) {
    for job in plan.tests.iter().flat_map(|tests| &tests.jobs) {
        let values = job.env.variables().into_iter().flatten().map(|(name, value)| (name.into(), value.into()));
        let (mask, start) = (Mask::new(&values.collect_vec(), &[]), format!("{}: ", job.name()));
        for finding in findings.iter_mut().filter(|finding| finding.check == Check::Command) {
            if let Some(rest) = finding.message.strip_prefix(&start) {
                finding.message = format!("{start}{}", mask.apply(rest));
            }
        }
    }
}
