//! Who is behind payloads that arrived changed. One such arrival is a failure, however well reruns go.

use std::cmp::Reverse;

use itertools::Itertools;

use super::partners::WITNESSES;
use super::{Diagnosis, Subject};
use crate::evidence::{EndId, Entry, Flow, Role};
use crate::finding::{Check, Finding, Status};

/// How many of the ends that are most often involved have their clean flows run again.
const SUSPECTS: usize = 8;

impl<'a> Diagnosis<'a> {
    /// The ends that are to blame, and the corrupt flows that none of them explains.
    fn corrupters(&self) -> (Vec<EndId>, Vec<&'a Entry>) {
        let mut rest = self.ledger.entries.iter().filter(|entry| entry.corrupt).collect_vec();
        let always = |&end: &EndId| Role::BOTH.iter().any(|&role| self.always_corrupts(end, role));
        let mut culprits = ends_of(&rest).unique().filter(always).collect_vec();
        rest.retain(|entry| !culprits.iter().any(|&end| entry.flow.touches(end)));
        // One that corrupts only now and then is known by being in every such flow, with several partners.
        let has_enough_partners = ends_of(&rest).unique().count() > WITNESSES;
        let common =
            ends_of(&rest).take(2).find(|&end| has_enough_partners && rest.iter().all(|entry| entry.flow.touches(end)));
        if let Some(end) = common {
            culprits.push(end);
            rest.clear();
        }
        (culprits, rest)
    }

    /// A port that began to corrupt in mid-run has clean flows from before, which speak for it until they are rerun.
    pub fn integrity_questions(&self) -> Vec<Flow> {
        let involved = ends_of(&self.corrupters().1).counts().into_iter();
        let suspects = involved.sorted_by_key(|&(end, count)| (Reverse(count), end)).take(SUSPECTS);
        let entries = suspects.cartesian_product(Role::BOTH).flat_map(|((end, _), role)| self.ledger.of(end, role));
        let once_clean = entries.filter(|entry| is_clean(entry) && entry.attempts.len() == 1);
        once_clean.map(|entry| entry.flow).filter(|&flow| self.is_in_play(flow)).collect()
    }

    pub(super) fn integrity_findings(&self, subject: &Subject) -> Vec<Finding> {
        let (culprits, rest) = self.corrupters();
        let mut findings = Vec::new();
        for &end in &culprits {
            let label = &self.ends[end].label;
            let message = format!("data crossing {label} arrives changed, with partners that are clean elsewhere");
            let advice =
                "take the node out of service; then reseat the card, test the node's memory, and swap the card";
            findings.push(self.blame(Finding::new(Check::Integrity, Status::Fail, message), end).advise(advice));
        }
        if !rest.is_empty() {
            let pairs = self.list_pairs(rest.iter().map(|entry| entry.flow), subject);
            let message = format!("{}: data arrived changed, and no one port explains it: {pairs}", subject.name);
            let advice = "trust no results from these nodes; test each with other partners, then check the switches between them";
            findings.push(Finding::new(Check::Integrity, Status::Fail, message).advise(advice));
        }
        findings
    }

    fn always_corrupts(&self, end: EndId, role: Role) -> bool {
        let mut entries =
            self.ledger.of(end, role).filter(|entry| entry.corrupt || (is_clean(entry) && self.is_in_play(entry.flow)));
        let is_clean_elsewhere =
            |entry: &&Entry| self.ledger.of(entry.flow.end(role.other()), role.other()).any(is_clean);
        entries.clone().filter(is_clean_elsewhere).count() >= 2 && entries.all(|entry| entry.corrupt)
    }
}

fn is_clean(entry: &Entry) -> bool {
    entry.best > 0.0 && !entry.corrupt
}

fn ends_of(entries: &[&Entry]) -> impl Iterator<Item = EndId> {
    entries.iter().flat_map(|entry| entry.flow.ends())
}
