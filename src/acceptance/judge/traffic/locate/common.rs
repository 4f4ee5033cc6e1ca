//! Faults that every endpoint of a rail, or of one kind, has in common. No flow among them can clear any other.

use itertools::Itertools;

use super::{Blamed, Case, Culprit, Diagnosis, Questions, State, Symptom};
use crate::acceptance::model::{EndpointId, Flow};
use crate::acceptance::record::evidence::Role;
use crate::stats::grouped;

/// Attempts alone before so many endpoints are blamed.
const ATTEMPTS: usize = 8;
/// Each endpoint meets this many neighbours on either side, so that two sound ones would find each other.
const SHIFTS: usize = 8;
/// Each round of flows that fail outright takes seconds.
const SHIFTS_WHEN_DEAD: usize = 2;

impl Diagnosis<'_> {
    /// Gives back the cases that have to wait for its questions.
    pub(super) fn blame_all_alike(&mut self, cases: &mut Vec<Case>, questions: &mut Questions) -> Vec<Case> {
        let mut waiting = Vec::new();
        for network in self.networks.clone() {
            let alike = grouped(network.iter().map(|&id| (self.scene.standards[id].likeness, id))).into_values();
            // Of two like ports in a larger cluster, one may well be sound.
            let kinds = alike.filter(|kind| kind.len() > 2 && kind.len() < network.len()).collect_vec();
            for members in [network].into_iter().chain(kinds) {
                let Some(mut open) = self.doubts_about_all(&members, cases) else { continue };
                if open.is_empty() {
                    let (symptom, blamed) = (cases[0].symptom, Blamed::All(members));
                    self.convict(Culprit { blamed, symptom, elements: Vec::new(), cases: Vec::new() }, cases);
                } else {
                    waiting.extend(cases.extract_if(.., |case| is_among(&members, case.flow)));
                    questions.append(&mut open);
                }
            }
        }
        waiting
    }

    /// What it would take to blame all of `members`. `None` if some have done well since the others went wrong.
    fn doubts_about_all(&self, members: &[EndpointId], cases: &[Case]) -> Option<Questions> {
        let (field, ledger) = (self.scene.field, self.scene.ledger);
        let among = cases.iter().filter(|case| is_among(members, case.flow)).collect_vec();
        let first = *among.first()?;
        let cleared_at = |(&endpoint, role): (&EndpointId, Role)| {
            let own = Case { bound: self.scene.thresholds.of(endpoint, role).best, suspects: Vec::new(), ..*first };
            let case = if first.symptom == Symptom::Slow { &own } else { first };
            self.cleared_at(field.element(endpoint, role), case)
        };
        let last_good = members.iter().cartesian_product(Role::BOTH).map(cleared_at).max()?;
        let recent = among.into_iter().filter(|case| case.since > last_good).collect_vec();
        recent.first()?;

        let mut questions = Questions::default();
        let untried = |shift: usize| {
            let pairs = (0..members.len()).map(move |at| (members[at], members[(at + shift) % members.len()]));
            let flows = pairs.flat_map(|(a, b)| [field.flow(a, b), field.flow(b, a)]);
            flows.filter(|&flow| self.is_in_play(flow) && ledger.tried_at(flow) <= last_good).collect_vec()
        };
        // The first ring usually finds a good flow, and ends the matter.
        let shifts = if first.symptom.is_outright() { SHIFTS_WHEN_DEAD } else { SHIFTS };
        let rings = (1..members.len()).take(shifts).map(untried).collect_vec();
        questions.together.extend(if rings[0].is_empty() { rings.concat() } else { rings[0].clone() });

        let attempts: usize = recent.iter().map(|case| case.attempts).sum();
        let crowded = self.entries(State::Crowded).filter(|entry| is_among(members, entry.flow)).collect_vec();
        let wanted = ATTEMPTS.min(2 * (recent.len() + crowded.len())).saturating_sub(attempts);
        if questions.is_empty() && first.symptom == Symptom::Slow {
            // The best of them are the likeliest to be good alone.
            let best_first =
                crowded.into_iter().sorted_by(|a, b| b.best().total_cmp(&a.best())).map(|entry| entry.flow);
            let again = recent.iter().sorted_by_key(|case| case.attempts).map(|case| case.flow);
            questions.isolated.extend(best_first.chain(again).take(wanted));
        }
        Some(questions)
    }
}

fn is_among(members: &[EndpointId], flow: Flow) -> bool {
    flow.ends().iter().all(|end| members.binary_search(end).is_ok())
}
