//! Warnings, and what the evidence did not settle.

use itertools::Itertools;

use crate::diagnose::{Cause, Diagnosis, Subject};
use crate::evidence::{Attempt, EndId, Entry, Role};
use crate::finding::{Check, Finding, Status};
use crate::text::counted;

/// Timing is good to well within this.
const BEYOND_ERROR: f64 = 1.02;

impl Diagnosis<'_> {
    pub(super) fn doubts(&self, subject: &Subject, is_finished: bool) -> Vec<Finding> {
        let (cleared, unsettled) = self.split_not_rerun(is_finished);
        let doubts = [
            self.unsettled(&unsettled, subject),
            self.congestion(cleared.len(), subject),
            self.unstable(subject),
            self.below_the_usual(subject),
            self.too_fast(subject),
            self.without_equal(subject),
            self.unjudged(subject),
        ];
        doubts.into_iter().flatten().collect()
    }

    /// Flows that were not rerun pass for congestion only if every rerun recovered, and both ports have done well.
    fn split_not_rerun(&self, is_finished: bool) -> (Vec<&Entry>, Vec<&Entry>) {
        let all_recovered =
            is_finished && !self.causes.iter().any(|cause| matches!(cause, Cause::Path | Cause::Uplink));
        let (cleared, mut unsettled): (Vec<_>, Vec<_>) = self.caused_by(Cause::NotRerun).partition(|entry| {
            let can_do_it = |&role: &Role| self.levels.proven(entry.flow.end(role), role) >= self.bar(entry.flow);
            all_recovered && entry.best > 0.0 && Role::BOTH.iter().all(can_do_it)
        });
        unsettled.extend(self.caused_by(Cause::SuspectPort));
        (cleared, unsettled)
    }

    fn unsettled(&self, entries: &[&Entry], subject: &Subject) -> Option<Finding> {
        entries.first()?;
        let (count, pairs) = (counted(entries.len(), "pair"), self.list_pairs(entries.iter().map(|e| e.flow), subject));
        let message = format!("{}: {count} missed the mark, with too few reruns to say why: {pairs}", subject.name);
        let advice = "run again, with a longer tests.rerun_budget if the run was not interrupted";
        Some(Finding::new(subject.check, Status::Inconclusive, message).advise(advice))
    }

    /// Flows that are good at best, with an attempt that was not and that `fits`.
    fn recovered(&self, fits: impl Fn(&Attempt) -> bool) -> Vec<&Entry> {
        let had_lapse =
            |entry: &&Entry| entry.judged().any(|attempt| attempt.score() < self.bar(entry.flow) && fits(attempt));
        let has_faded = |end| self.faded_port() == Some(end);
        let is_open =
            |&&Entry { flow, .. }: &&Entry| self.is_in_play(flow) && !has_faded(flow.from) && !has_faded(flow.to);
        self.caused_by(Cause::Good).filter(is_open).filter(had_lapse).collect()
    }

    fn congestion(&self, not_rerun: usize, subject: &Subject) -> Option<Finding> {
        let recovered = self.recovered(|attempt| attempt.crowd > 1 && attempt.score() > 0.0);
        if recovered.is_empty() && not_rerun == 0 {
            return None;
        }
        let worst = recovered.iter().flat_map(|entry| entry.judged().map(Attempt::score)).filter(|&score| score > 0.0);
        let worst = subject.unit.show(worst.reduce(f64::min).unwrap_or(0.0));
        let (name, count) = (&subject.name, counted(recovered.len(), "pair"));
        let mut message =
            format!("{name}: {count} slowed to as little as {worst} among other flows, and recovered with fewer");
        if not_rerun > 0 {
            message += &format!("; {not_rerun} more were slow too, and were not rerun");
        }
        let advice =
            "expected on an oversubscribed fabric or with static routes; set expect.bisection to judge it under load";
        Some(Finding::new(Check::Congestion, Status::Warn, message).advise(advice))
    }

    fn unstable(&self, subject: &Subject) -> Option<Finding> {
        let entries = self.recovered(|attempt| attempt.crowd == 1 || attempt.score() == 0.0);
        let first = entries.first()?.flow;
        let is_in_all = |&end: &EndId| entries.iter().all(|entry| entry.flow.touches(end));
        let pairs = self.list_pairs(entries.iter().map(|entry| entry.flow), subject);
        let warn = |who: &str| {
            let message = format!(
                "{}: {who} is unstable: slow or failing on some attempts, fine on others: {pairs}",
                subject.name
            );
            Finding::new(subject.check, Status::Warn, message)
                .advise("check that the nodes are idle; then run a soak test and watch the error counters")
        };
        Some(match first.ends().into_iter().filter(is_in_all).exactly_one() {
            Ok(end) => self.blame(warn(&self.ends[end].label), end),
            Err(_) => warn("a port or its path"),
        })
    }

    fn below_the_usual(&self, subject: &Subject) -> Option<Finding> {
        let usual = |end: EndId| self.ends[end].mark.as_ref()?.warn_below;
        let is_low = |&(end, role): &(EndId, Role)| {
            let below = |score| usual(end).is_some_and(|usual| score < usual);
            let has_able_partner = || {
                let mut partners = self.ledger.of(end, role).map(|entry| entry.flow.end(role.other()));
                partners.any(|partner| self.levels.has_met_bar(partner, role.other()) && usual(partner) >= usual(end))
            };
            self.levels.has_met_bar(end, role) && below(self.levels.proven(end, role)) && has_able_partner()
        };
        let usable = (0..self.ends.len()).filter(|&end| self.is_usable(end));
        let low = usable.cartesian_product(Role::BOTH).filter(is_low).collect_vec();
        let usual = subject.unit.show(usual(low.first()?.0)?);
        let range = subject.unit.range(low.iter().map(|&(end, role)| self.levels.proven(end, role)));
        let message =
            format!("{}: {range} at best passes, but healthy links of this kind give {usual} or more", subject.name);
        let finding = Finding::new(subject.check, Status::Warn, message).advise(subject.advice.all_slow);
        Some(low.iter().fold(finding, |finding, &(end, _)| self.blame(finding, end)))
    }

    fn too_fast(&self, subject: &Subject) -> Option<Finding> {
        let is_impossible = |entry: &&Entry| {
            let mut limits = Role::BOTH.into_iter().filter_map(|role| self.ends[entry.flow.end(role)].possible);
            limits.any(|possible| entry.best > possible * BEYOND_ERROR)
        };
        let entries = self.ledger.entries.iter().filter(is_impossible).collect_vec();
        entries.first()?;
        let range = subject.unit.range(entries.iter().map(|entry| entry.best));
        let pairs = self.list_pairs(entries.iter().map(|entry| entry.flow), subject);
        let message = format!(
            "{}: {range} is more than the link and PCIe that the nodes report can carry: {pairs}",
            subject.name
        );
        let advice =
            "check that the names are different machines; a virtual function may also report one plane of its link";
        Some(Finding::new(subject.check, Status::Warn, message).advise(advice))
    }

    /// Ports that no usable partner could push to their own mark.
    fn without_equal(&self, subject: &Subject) -> Option<Finding> {
        let has_only_good_flows = |&(end, role): &(EndId, Role)| {
            self.ledger.of(end, role).filter(|entry| self.is_in_play(entry.flow)).all(|entry| !self.is_slow(entry))
        };
        let (held_back, unmeasured): (Vec<_>, Vec<_>) =
            self.unproven().filter(has_only_good_flows).partition(|&(end, role)| self.levels.proven(end, role) > 0.0);
        let (status, ends, what) = match (held_back, unmeasured) {
            (_, ends) if !ends.is_empty() => (Status::Inconclusive, ends, "no working partner, and went unmeasured"),
            (ends, _) if !ends.is_empty() => {
                (Status::Warn, ends, "no partner as fast, and could be tested only to a lower mark")
            }
            _ => return None,
        };
        let nodes = self.fold_nodes(ends.into_iter().map(|(end, _)| end));
        let finding = Finding::new(subject.check, status, format!("{}: {nodes} had {what}", subject.name));
        Some(finding.advise("test together with another node of the same kind"))
    }

    fn unjudged(&self, subject: &Subject) -> Option<Finding> {
        let entries = self.caused_by(Cause::Good).filter(|entry| self.mark(entry.flow).is_none()).collect_vec();
        entries.first()?;
        let (count, range) =
            (counted(entries.len(), "pair"), subject.unit.range(entries.iter().map(|entry| entry.best)));
        let message = format!("{}: {count} gave {range}, and nothing judged that", subject.name);
        Some(Finding::new(subject.check, subject.unjudged, message).advise(subject.advice.unjudged))
    }
}
