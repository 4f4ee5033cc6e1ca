//! A port that began well and then slowed down, as when it overheats. Its early figure would speak for it for good.

use itertools::Itertools;

use super::partners::WITNESSES;
use super::{Cause, Diagnosis};
use crate::evidence::{Attempt, EndId, Entry, Flow, Role, Score};

impl<'a> Diagnosis<'a> {
    /// The ends that are in every slow path, and the roles that they have there. A few paths point to an end only if it
    /// has met everyone, and so its neighbours.
    fn common_ends(&self) -> Vec<(EndId, Vec<Role>)> {
        let flows = self.caused_by(Cause::Path).map(|entry| entry.flow).collect_vec();
        let ends = flows.iter().flat_map(|flow| flow.ends());
        let has_several_partners = ends.clone().unique().count() > WITNESSES;
        let roles =
            |end| Role::BOTH.into_iter().filter(|&role| flows.iter().any(|flow| flow.end(role) == end)).collect_vec();
        let common = ends.take(2).filter(|&end| flows.iter().all(|flow| flow.touches(end)));
        let with_roles = common.map(|end| (end, roles(end)));
        with_roles.filter(|(end, roles)| has_several_partners || self.has_met_everyone(*end, roles[0])).collect()
    }

    fn has_met_everyone(&self, end: EndId, role: Role) -> bool {
        let possible = self.networks[self.ends[end].network].iter().map(|&partner| Flow::with(end, role, partner));
        let mut possible = possible.filter(|&flow| self.is_in_play(flow));
        possible.clone().count() >= WITNESSES && possible.all(|flow| self.ledger.get(flow).is_some())
    }

    fn flows_of(&self, end: EndId, roles: &[Role]) -> impl Iterator<Item = &'a Entry> {
        roles.iter().flat_map(move |&role| self.ledger.of(end, role)).filter(|entry| self.is_in_play(entry.flow))
    }

    fn is_slow_now(&self, entry: &Entry) -> bool {
        entry.solos > 0 && latest(entry) < self.bar(entry.flow)
    }

    /// One of its good flows. If that is now slow, all of them, since one with a neighbour on its own switch would clear it.
    pub fn fading_questions(&self) -> Vec<Flow> {
        let questions = |(end, roles): (EndId, Vec<Role>)| {
            let good = self.flows_of(end, &roles).filter(|entry| !self.is_slow(entry));
            let (untried, tried): (Vec<_>, Vec<_>) = good.partition(|entry| entry.solos == 0);
            let wanted = match tried[..] {
                [] => 1,
                _ if tried.iter().all(|entry| self.is_slow_now(entry)) => untried.len(),
                _ => 0,
            };
            untried.into_iter().take(wanted).map(|entry| entry.flow)
        };
        self.common_ends().into_iter().flat_map(questions).collect()
    }

    pub fn faded_port(&self) -> Option<EndId> {
        self.faded.as_ref().map(|faded| faded.end)
    }

    pub(super) fn explain_by_fading(&mut self) {
        let has_faded = |(end, roles): &(EndId, Vec<Role>)| {
            self.flows_of(*end, roles).all(|entry| self.is_slow_now(entry) && latest(entry) > 0.0)
        };
        if let Ok((end, roles)) = self.common_ends().into_iter().filter(has_faded).exactly_one() {
            let now = self.flows_of(end, &roles).map(latest).fold(0.0, f64::max);
            self.explain(Cause::SlowPort, |flow| flow.touches(end));
            self.faded = Some(Faded { end, role: roles[0], now });
        }
    }
}

pub struct Faded {
    pub end: EndId,
    pub role: Role,
    pub now: Score,
}

fn latest(entry: &Entry) -> Score {
    entry.judged().next_back().map_or(0.0, Attempt::score)
}
