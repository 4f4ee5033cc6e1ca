//! Failures that lie between nodes, and blame none.

use itertools::Itertools;

use super::ports::RAISE_MTU;
use crate::diagnose::groups::Cut;
use crate::diagnose::{Cause, Diagnosis, Subject, Unit};
use crate::evidence::{Entry, FaultKind};
use crate::finding::{Check, Finding, Status};
use crate::tally::{grouped, median};
use crate::text::counted;

impl Diagnosis<'_> {
    pub(super) fn pair_findings(&self, subject: &Subject) -> Vec<Finding> {
        let kind = |entry: &Entry| entry.fault().map(|fault| fault.kind == FaultKind::LargeMessages);
        let paths = grouped(self.caused_by(Cause::Path).map(|entry| (kind(entry), entry))).into_values();
        let cuts = self.cuts.iter().map(|cut| self.cut(cut, subject));
        cuts.chain(paths.map(|entries| self.paths(&entries, subject))).collect()
    }

    /// What is wrong with these flows, which all went wrong in one way.
    fn symptom(&self, entries: &[&Entry], subject: &Subject) -> String {
        match entries[0].fault() {
            Some(fault) if fault.kind == FaultKind::LargeMessages => {
                "small messages pass and large ones are lost".into()
            }
            Some(fault) => format!("nothing gets through ({})", fault.text),
            None => {
                let bar = median(entries.iter().map(|entry| self.bar(entry.flow))).unwrap_or_default();
                let range = subject.unit.range(entries.iter().map(|entry| entry.best));
                format!("{range} alone, expected {}", subject.unit.at_least(bar))
            }
        }
    }

    fn failure(&self, check: Check, sample: &Entry, message: String, advice: &str, subject: &Subject) -> Finding {
        match (sample.fault(), &subject.unit) {
            (Some(fault), _) if fault.kind == FaultKind::LargeMessages => {
                Finding::new(Check::Mtu, Status::Fail, message).advise(RAISE_MTU)
            }
            // Every switch on the way adds its delay, so a longer path need not be a faulty one.
            (None, Unit::Delay) => Finding::new(Check::Latency, Status::Fail, message).advise(
                "allow for more switch hops and longer cables in expect.latency; then check the routes between them",
            ),
            _ => Finding::new(check, Status::Fail, message).advise(advice),
        }
    }

    fn cut(&self, cut: &Cut, subject: &Subject) -> Finding {
        let names = cut.groups.iter().map(|group| self.fold_nodes(group.iter().copied())).collect_vec();
        let between = match cut.directions[..] {
            [(from, to)] => format!("from {} to {}", names[from], names[to]),
            _ => format!("between {}", names.join(" and ")),
        };
        let entries = cut.solos.iter().filter_map(|&flow| self.ledger.get(flow)).collect_vec();
        let (name, symptom) = (self.name_network(cut.groups[0][0], subject), self.symptom(&entries, subject));
        let message = format!("{name} is fine inside each group, and not {between}: {symptom}");
        let advice =
            "check the links between these groups' switches with `shakedown fabric`; then reseat or swap those cables";
        self.failure(Check::Uplink, entries[0], message, advice, subject)
    }

    fn paths(&self, entries: &[&Entry], subject: &Subject) -> Finding {
        let (name, symptom) = (&subject.name, self.symptom(entries, subject));
        let pairs = self.list_pairs(entries.iter().map(|entry| entry.flow), subject);
        let is_all = self.caused_by(Cause::Good).next().is_none();
        let count = if is_all { "any pair".to_owned() } else { counted(entries.len(), "pair") };
        let mut message = format!("{name} falls short for {count} ({pairs}): {symptom}");
        if self.networks[self.ends[entries[0].flow.from].network].len() == 2 {
            message += "; a third node would tell which of the two is at fault, if either is";
        }
        let advice = match entries[0].fault() {
            Some(_) => {
                "check partitions, or addresses, VLANs and firewalls; then the subnet manager's log and the routes"
            }
            None => {
                "trace the routes with ibtracert and look for a link that they share; then check it with `shakedown fabric`"
            }
        };
        self.failure(Check::Path, entries[0], message, advice, subject)
    }
}
