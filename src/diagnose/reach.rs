//! Ends that no good partner can reach, and those that are left without a partner.

use itertools::Itertools;

use super::Diagnosis;
use super::partners::{WITNESSES, far_apart, nearest};
use crate::evidence::{EndId, Flow, Reach, Role};

/// An end that is cut off together with its neighbours reaches them, and is not to blame.
const NEIGHBOURS: usize = 6;
/// Each failure takes seconds.
const LONGEST_STREAK: usize = 16;

impl Diagnosis<'_> {
    pub(super) fn is_unreachable(&self, end: EndId) -> bool {
        let streak = &self.ledger.reach[end].streak;
        if streak.is_empty() || !self.ledger.is_present(end) {
            return false;
        }
        let is_alive = |other: &&EndId| {
            let reach = &self.ledger.reach[**other];
            self.can_pair(end, **other) && reach.last_reached.is_some() && reach.streak.is_empty()
        };
        let available = self.networks[self.ends[end].network].iter().filter(is_alive).take(WITNESSES).count();
        available > 0 && streak.iter().filter(is_alive).count() >= available && self.partners_to_try(end).is_empty()
    }

    /// Flows that tell, for each end whose latest flow failed, whether it can reach anyone.
    pub fn reach_questions(&self) -> Vec<Flow> {
        let failing = self.networks.iter().flatten().filter(|&&end| !self.ledger.reach[end].streak.is_empty());
        failing.flat_map(|&from| self.partners_to_try(from).into_iter().map(move |to| Flow { from, to })).collect()
    }

    /// A flow with another partner for each end that has yet to send, or to receive, since its planned ones are out.
    pub fn stand_ins(&self, unmeasured: impl Iterator<Item = Flow>) -> Vec<Flow> {
        let roles = unmeasured.flat_map(|flow| Role::BOTH.map(|role| (flow.end(role), role)));
        let untested = roles.filter(|&(end, role)| self.is_usable(end) && self.ledger.of(end, role).len() == 0);
        let stand_in = |(end, role): (EndId, Role)| {
            let partners = nearest(&self.networks[self.ends[end].network], end);
            let mut flows = partners.map(|partner| Flow::with(end, role, partner));
            flows.find(|&flow| self.is_in_play(flow) && !flow.ends().iter().any(|&end| self.ledger.is_dropped(end)))
        };
        untested.unique().filter_map(stand_in).collect()
    }

    fn partners_to_try(&self, end: EndId) -> Vec<EndId> {
        let (ledger, reach) = (self.ledger, &self.ledger.reach[end]);
        let is_untried =
            |&other: &EndId| ledger.is_present(other) && self.can_pair(end, other) && !reach.streak.contains(&other);
        if let Some(partner) = reach.last_reached.filter(is_untried) {
            return vec![partner];
        }
        if reach.streak.len() >= LONGEST_STREAK {
            return Vec::new();
        }
        let network = &self.networks[self.ends[end].network];
        let is_good = |&other: &EndId| {
            let reach = &ledger.reach[other];
            ledger.is_present(other) && reach.last_reached.is_some() && reach.streak.len() < Reach::TELLING_STREAK
        };
        let missing = WITNESSES.saturating_sub(reach.streak.iter().filter(|other| is_good(other)).count());
        let mut partners: Vec<EndId> =
            far_apart(network, end).filter(is_good).filter(is_untried).take(missing).collect();

        let has_reached_nobody = |&other: &EndId| ledger.reach[other].last_reached.is_none();
        let has_failed_elsewhere = |&other: &EndId| {
            let mut entries = Role::BOTH.into_iter().flat_map(|role| ledger.of(other, role));
            entries.any(|entry| entry.best == 0.0 && !entry.flow.touches(end))
        };
        let silent = nearest(network, end).filter(has_reached_nobody).take(NEIGHBOURS);
        let troubled = nearest(network, end).filter(has_failed_elsewhere).take(NEIGHBOURS);
        partners.extend(silent.chain(troubled).filter(is_untried));
        partners
    }
}
