//! Findings that blame nodes.

use itertools::Itertools;

use crate::diagnose::fading::Faded;
use crate::diagnose::ports::{SlowSet, Suspect};
use crate::diagnose::{Diagnosis, Subject};
use crate::evidence::{Attempt, EndId, Entry, Fault, FaultKind, Role};
use crate::finding::{Check, Finding, Status};
use crate::tally::grouped;

/// More than noise could make.
const CLEARLY_BETTER: f64 = 1.1;

pub const RAISE_MTU: &str =
    "make the MTU the same on the ports and on every switch between them, or lower it with rdma.mtu in the plan";

impl Diagnosis<'_> {
    pub(super) fn port_findings(&self, subject: &Subject) -> Vec<Finding> {
        let ends = 0..self.ends.len();
        let broken = ends.clone().filter_map(|end| Some(self.broken_end(end, self.ledger.broken[end].as_ref()?)));
        let unreachable = ends.filter(|&end| self.unreachable[end]);
        let unreachable = unreachable
            .filter_map(|end| Some(self.unreachable_end(end, self.ledger.reach[end].last_fault.as_ref()?, subject)));
        let settled = self.suspects.iter().filter(|suspect| suspect.question.is_none());
        let slow = grouped(settled.map(|suspect| (suspect.end, suspect))).into_values();
        let slow = slow.map(|roles| self.slow_end(&roles, subject));
        let slow_sets = self.slow_sets.iter().map(|set| self.slow_set(set, subject));
        let faded = self.faded.iter().map(|faded| self.faded_end(faded, subject));
        broken.chain(unreachable).chain(slow).chain(slow_sets).chain(faded).collect()
    }

    fn broken_end(&self, end: EndId, fault: &Fault) -> Finding {
        let (check, advice) = match fault.kind {
            FaultKind::Memlock => {
                (Check::Memlock, "raise memlock in /etc/security/limits.conf, with UsePAM yes in sshd_config")
            }
            _ => (Check::Device, "read the node's dmesg; then reload the driver, or reboot"),
        };
        let message = format!("{} could not be tested: {}", self.ends[end].label, fault.text);
        self.blame(Finding::new(check, Status::Fail, message), end).advise(advice)
    }

    fn unreachable_end(&self, end: EndId, fault: &Fault, subject: &Subject) -> Finding {
        let (name, label) = (&subject.name, &self.ends[end].label);
        let finding = if fault.kind == FaultKind::LargeMessages {
            let message = format!("{label} passes small messages and loses large ones, so its path has a smaller MTU");
            Finding::new(Check::Mtu, Status::Fail, message).advise(RAISE_MTU)
        } else {
            let message = format!("{name}: {label} cannot reach partners that reach each other: {}", fault.text);
            Finding::new(Check::Path, Status::Fail, message).advise(
                "check its partition, or its address, VLAN and firewall; then its switch port and routes; then swap the cable",
            )
        };
        self.blame(finding, end)
    }

    fn slow_end(&self, roles: &[&Suspect<'_>], subject: &Subject) -> Finding {
        let Suspect { end, role, best, .. } = *roles[0];
        if let Some(fault) = roles.iter().find_map(|suspect| suspect.best.fault()) {
            return self.unreachable_end(end, fault, subject);
        }
        let figure = |role| subject.unit.show(self.levels.proven(end, role));
        let verb = |role| if role == Role::Source { "sends" } else { "receives" };
        let figures = match roles {
            _ if subject.is_symmetric => format!("gives {}", figure(role)),
            _ => roles.iter().map(|suspect| format!("{} {}", verb(suspect.role), figure(suspect.role))).join(" and "),
        };
        let (name, label, expectation) = (&subject.name, &self.ends[end].label, self.expectation(end, role, subject));
        let message = format!("{name}: {label} {figures} at best, with partners that do well elsewhere; {expectation}");
        let finding = Finding::new(subject.check, Status::Fail, message).advise(subject.advice.one_slow);
        self.blame(with_strict_ordering(finding, best, subject), end)
    }

    fn faded_end(&self, &Faded { end, role, now }: &Faded, subject: &Subject) -> Finding {
        let (name, label, unit) = (&subject.name, &self.ends[end].label, &subject.unit);
        let (was, now, bar) = (unit.show(self.levels.proven(end, role)), unit.show(now), self.levels.bar(end, role));
        let message =
            format!("{name}: {label} fell from {was} to {now} during the run; expected {}", unit.at_least(bar));
        let advice =
            "check that no job started on the node; then the card's temperature and the node's airflow, and dmesg";
        self.blame(Finding::new(subject.check, Status::Fail, message), end).advise(advice)
    }

    fn slow_set(&self, set: &SlowSet, subject: &Subject) -> Finding {
        let proven = set.ends.iter().flat_map(|&end| Role::BOTH.map(|role| self.levels.proven(end, role)));
        let range = subject.unit.range(proven.filter(|&score| score > 0.0));
        let weakest = set
            .ends
            .iter()
            .copied()
            .min_by(|&a, &b| self.levels.bar(a, Role::Source).total_cmp(&self.levels.bar(b, Role::Source)));
        let weakest = weakest.unwrap_or_default();
        let (name, expectation) =
            (self.name_network(weakest, subject), self.expectation(weakest, Role::Source, subject));
        let mut message =
            format!("{name}: every pair of these nodes is slow, alone too: {range} at best; {expectation}");
        if set.ends.iter().map(|&end| self.ends[end].node).unique().count() == 2 {
            message += "; a third node would tell which of the two is at fault";
        }
        let finding = Finding::new(subject.check, Status::Fail, message).advise(subject.advice.all_slow);
        let finding =
            self.best_of(set).into_iter().fold(finding, |finding, best| with_strict_ordering(finding, best, subject));
        set.ends.iter().fold(finding, |finding, &end| self.blame(finding, end))
    }
}

/// Adds what the flow gave with relaxed ordering off, if that was tried.
fn with_strict_ordering(mut finding: Finding, entry: &Entry, subject: &Subject) -> Finding {
    let Some(strict) = entry.attempts.iter().find(|attempt| attempt.strict_ordering).map(Attempt::score) else {
        return finding;
    };
    finding.message += &format!("; with relaxed ordering off it gives {}", subject.unit.show(strict));
    if strict <= entry.best * CLEARLY_BETTER {
        return finding;
    }
    finding.advise("the root port is slow with relaxed ordering: turn that off in the BIOS, or in the card's firmware")
}
