//! Who is behind payloads that arrived changed. One such arrival is a failure, however well reruns go.

use itertools::Itertools;

use super::partners::WITNESSES;
use super::{Diagnosis, Subject};
use crate::evidence::{EndId, Entry, Role};
use crate::finding::{Check, Finding, Status};

impl Diagnosis<'_> {
    pub(super) fn integrity_findings(&self, subject: &Subject) -> Vec<Finding> {
        let corrupt = self.ledger.entries.iter().filter(|entry| entry.corrupt).collect_vec();
        let involves = |entry: &Entry, end: EndId| entry.flow.from == end || entry.flow.to == end;
        let involved = corrupt.iter().flat_map(|entry| [entry.flow.from, entry.flow.to]).unique();
        let is_culprit = |&end: &EndId| {
            let has_them_all = corrupt.iter().all(|entry| involves(entry, end));
            let partners = || corrupt.iter().flat_map(|entry| [entry.flow.from, entry.flow.to]).unique().count() - 1;
            Role::BOTH.iter().any(|&role| self.always_corrupts(end, role)) || (has_them_all && partners() >= WITNESSES)
        };
        let culprits = involved.filter(is_culprit).collect_vec();

        let mut findings = Vec::new();
        for &end in &culprits {
            let label = &self.ends[end].label;
            let message = format!("data crossing {label} arrives changed, with partners that are clean elsewhere");
            let advice =
                "take the node out of service; then reseat the card, test the node's memory, and swap the card";
            findings.push(self.blame(Finding::new(Check::Integrity, Status::Fail, message), end).advise(advice));
        }
        let rest = corrupt.iter().filter(|entry| !culprits.iter().any(|&end| involves(entry, end))).collect_vec();
        if !rest.is_empty() {
            let pairs = self.list_pairs(rest.iter().map(|entry| entry.flow), subject);
            let message = format!("{}: data arrived changed, and no one port explains it: {pairs}", subject.name);
            let advice = "trust no results from these nodes; test each with other partners, then check the switches between them";
            findings.push(Finding::new(Check::Integrity, Status::Fail, message).advise(advice));
        }
        findings
    }

    fn always_corrupts(&self, end: EndId, role: Role) -> bool {
        let mut entries = self.ledger.of(end, role).filter(|entry| entry.best > 0.0);
        let is_clean_elsewhere =
            |entry: &&Entry| self.ledger.of(entry.flow.end(role.other()), role.other()).any(is_clean);
        entries.clone().filter(is_clean_elsewhere).count() >= 2 && entries.all(|entry| entry.corrupt)
    }
}

fn is_clean(entry: &Entry) -> bool {
    entry.best > 0.0 && !entry.corrupt
}
