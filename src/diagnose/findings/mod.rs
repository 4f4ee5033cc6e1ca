//! Puts a diagnosis into words.

mod doubts;
mod pairs;
mod ports;

use itertools::Itertools;

use super::{Cause, Diagnosis, Subject};
use crate::evidence::{EndId, Flow, Role, Score};
use crate::finding::{Finding, Status};
use crate::hostset;
use crate::text::counted;

const PAIRS_NAMED: usize = 12;

impl Diagnosis<'_> {
    /// `is_finished` is false when the run was cut short, so that reruns may be missing.
    pub fn findings(&self, subject: &Subject, is_finished: bool) -> Vec<Finding> {
        let mut findings = self.port_findings(subject);
        findings.extend(self.integrity_findings(subject));
        findings.extend(self.pair_findings(subject));
        findings.extend(self.doubts(subject, is_finished));
        if findings.iter().all(|finding| finding.status > Status::Inconclusive) {
            findings.extend(self.pass(subject));
        }
        findings
    }

    fn pass(&self, subject: &Subject) -> Option<Finding> {
        let judged = self.caused_by(Cause::Good).filter(|entry| self.mark(entry.flow).is_some()).collect_vec();
        judged.first()?;
        let (count, range) = (counted(judged.len(), "pair"), subject.unit.range(judged.iter().map(|entry| entry.best)));
        let message = format!("{}: {count} met the mark, with {range}", subject.name);
        Some(Finding::new(subject.check, Status::Pass, message))
    }

    /// That of the flow's weaker end, before any comparison with like ports.
    pub fn mark(&self, flow: Flow) -> Option<Score> {
        Some(self.ends[flow.from].mark.as_ref()?.fail_below.min(self.ends[flow.to].mark.as_ref()?.fail_below))
    }

    pub(super) fn blame(&self, finding: Finding, end: EndId) -> Finding {
        let end = &self.ends[end];
        if end.ports.is_empty() {
            finding.on_node(&end.node_name)
        } else {
            end.ports.iter().fold(finding, Finding::on_port)
        }
    }

    /// Such as "expected at least 180.0 Gb/s (the plan's 180 Gb/s)".
    fn expectation(&self, end: EndId, role: Role, subject: &Subject) -> String {
        let (unit, mark, below_peers) = (&subject.unit, self.ends[end].mark.as_ref(), self.ends[end].below_peers);
        let by_mark = |(mark, source)| format!("expected {} ({source})", unit.at_least(mark));
        let peers = self
            .levels
            .peers(end, role)
            .filter(|peers| self.levels.proven(end, role) < peers * (1.0 - below_peers.fraction()));
        let missed = mark.filter(|mark| peers.is_none() || self.levels.proven(end, role) < mark.fail_below);
        match (missed.map(|mark| (mark.fail_below, &mark.source)), peers) {
            (Some(mark), Some(peers)) => format!("{}; like ports give {}", by_mark(mark), unit.show(peers)),
            (Some(mark), None) => by_mark(mark),
            (None, Some(peers)) => {
                format!("more than {below_peers} below the {} of like ports", unit.show(peers))
            }
            (None, None) => "expected data to arrive".to_owned(),
        }
    }

    fn name_end(&self, end: EndId, subject: &Subject) -> String {
        let end = &self.ends[end];
        if subject.networks.is_empty() { end.node_name.to_string() } else { format!("{} {}", end.node_name, end.label) }
    }

    fn fold_nodes(&self, ends: impl IntoIterator<Item = EndId>) -> String {
        hostset::fold(ends.into_iter().map(|end| &*self.ends[end].node_name).unique())
    }

    /// Such as "RDMA write on rail 2".
    fn name_network(&self, end: EndId, subject: &Subject) -> String {
        match subject.networks.get(self.ends[end].network) {
            Some(rail) => format!("{} on {rail}", subject.name),
            None => subject.name.clone(),
        }
    }

    pub(super) fn list_pairs(&self, flows: impl Iterator<Item = Flow>, subject: &Subject) -> String {
        let flows = flows.sorted().collect_vec();
        let name =
            |flow: &Flow| format!("{} to {}", self.name_end(flow.from, subject), self.name_end(flow.to, subject));
        let named = flows.iter().take(PAIRS_NAMED).map(name).join(", ");
        match flows.len().saturating_sub(PAIRS_NAMED) {
            0 => named,
            more => format!("{named} and {more} more"),
        }
    }
}
