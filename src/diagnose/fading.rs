//! A port that began well and then slowed down, as when it overheats. Its early figure would speak for it for good.

use itertools::Itertools;

use super::partners::WITNESSES;
use super::{Cause, Diagnosis};
use crate::evidence::{Attempt, EndId, Entry, Flow, Role, Score};

impl<'a> Diagnosis<'a> {
    /// The end that is in every slow path, with several partners, and the roles that it has there.
    fn common_end(&self) -> Option<(EndId, Vec<Role>)> {
        let flows = self.caused_by(Cause::Path).map(|entry| entry.flow).collect_vec();
        let ends = flows.iter().flat_map(|flow| flow.ends());
        let is_in_all = |&end: &EndId| flows.iter().all(|flow| flow.touches(end));
        let end = ends.clone().take(2).find(is_in_all).filter(|_| ends.unique().count() > WITNESSES)?;
        Some((end, Role::BOTH.into_iter().filter(|&role| flows.iter().any(|flow| flow.end(role) == end)).collect()))
    }

    fn flows_of(&self, end: EndId, roles: &[Role]) -> impl Iterator<Item = &'a Entry> {
        roles.iter().flat_map(move |&role| self.ledger.of(end, role)).filter(|entry| self.is_in_play(entry.flow))
    }

    fn is_slow_now(&self, entry: &Entry) -> bool {
        entry.solos > 0 && latest(entry) < self.bar(entry.flow)
    }

    /// All of its good flows, since one with a neighbour on its own switch would clear it.
    pub fn fading_questions(&self) -> Vec<Flow> {
        let Some((end, roles)) = self.common_end() else { return Vec::new() };
        self.flows_of(end, &roles).filter(|entry| entry.solos == 0).map(|entry| entry.flow).collect()
    }

    pub(super) fn explain_by_fading(&mut self) {
        let Some((end, roles)) = self.common_end() else { return };
        if self.flows_of(end, &roles).all(|entry| self.is_slow_now(entry) && latest(entry) > 0.0) {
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
