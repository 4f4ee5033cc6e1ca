//! Bad flows that no known element explains: groups that are fine inside and bad between them, leaves, and single paths.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::{Itertools, iproduct};

use super::cases::clears;
use super::{Blamed, Case, Culprit, Diagnosis, PROOFS, Questions, Symptom};
use crate::acceptance::judge::traffic::lapses::pin;
use crate::acceptance::judge::traffic::ledger::{Entry, Moment};
use crate::acceptance::model::{EndpointId, Flow, Site};
use crate::graph::Components;
use crate::stats::grouped;

/// Slow flows down to this share of the fastest among them are taken for one fault.
const ONE_FAULT: f64 = 0.8;
/// Only so many groups are each tried against all the others.
const MOST_GROUPS: usize = 32;

impl Diagnosis<'_> {
    pub(super) fn blame_groups(&mut self, cases: &mut Vec<Case>, questions: &mut Questions) {
        let mut above = f64::INFINITY;
        while let Some(top) = cases.iter().filter(|case| case.score < above).max_by(|a, b| a.score.total_cmp(&b.score))
        {
            let top = top.clone();
            above = top.score * ONE_FAULT;
            let is_at_level = |case: &Case| (above..=top.score).contains(&case.score);
            self.blame_groups_since(0, &top, &is_at_level, cases, questions);
            // If the fault began in mid-run, the good flows from before it still join all groups.
            let is_good_before =
                |case: &&Case| self.scene.ledger.entries[case.entry].attempts.iter().any(|one| clears(one, case));
            let first_bad = |case: &Case| {
                self.scene.ledger.entries[case.entry].attempts.iter().find(|one| !clears(one, case)).map(|one| one.at)
            };
            let left = cases.iter().filter(|case| is_at_level(case));
            if let Some(onset) = left
                .clone()
                .filter_map(first_bad)
                .min()
                .filter(|_| left.filter(|c| !is_good_before(c)).count() >= PROOFS)
            {
                self.blame_groups_since(onset, &top, &is_at_level, cases, questions);
            }
        }
    }

    /// `top` is the fastest of the cases for which `is_at_level` holds. Only flows from `since` on join a group.
    fn blame_groups_since(
        &mut self,
        since: Moment,
        top: &Case,
        is_at_level: &dyn Fn(&Case) -> bool,
        cases: &mut Vec<Case>,
        questions: &mut Questions,
    ) {
        let (field, ledger) = (self.scene.field, self.scene.ledger);
        let is_better = |entry: &&Entry| {
            let mut recent = entry.attempts.iter().filter(|attempt| attempt.at >= since);
            recent.any(|attempt| clears(attempt, top)) && (clears(entry.latest(), top) || !entry.latest().is_isolated)
        };
        let better =
            ledger.entries.iter().filter(|entry| field.can_pair(entry.flow)).filter(is_better).map(|entry| entry.flow);
        let bad = self
            .troubles
            .iter()
            .map(|&at| &ledger.entries[at])
            .filter(|entry| !is_better(entry))
            .map(|entry| entry.flow);
        let bad: HashSet<Flow> = bad.collect();
        // An uplink can be bad one way only, so a flow whose reverse is bad joins nothing.
        let joining = better.clone().filter(|flow| !bad.contains(&flow.reversed()));
        let components = Components::of(field.endpoints.len(), joining.map(|flow| (flow.from, flow.to)));
        let sides = |flow: Flow| (components.label(flow.from), components.label(flow.to));
        let size = |group: usize| components.members(group).len();
        let good_ways: HashSet<_> = better.map(sides).filter(|(from, to)| from != to).collect();
        let is_cut = |&(from, to): &(usize, usize)| {
            from != to && size(from) > 1 && size(to) > 1 && !good_ways.contains(&(from, to))
        };
        let at_level = cases.iter().filter(|case| is_at_level(case));
        let cuts = grouped(at_level.map(|case| (sides(case.flow), case.flow)).filter(|(sides, _)| is_cut(sides)));

        let measured: HashMap<_, _> = bad.iter().map(|&flow| sides(flow)).counts();
        let mut culprits = Vec::new();
        let involved: BTreeSet<usize> = cuts.keys().flat_map(|&(from, to)| [from, to]).collect();
        for groups in grouped(involved.into_iter().map(|group| (field.endpoints[group].network, group))).into_values() {
            let before = questions.together.len();
            for (&from, &to) in
                iproduct!(&groups, &groups).filter(|_| groups.len() <= MOST_GROUPS).filter(|(a, b)| is_cut(&(**a, **b)))
            {
                let missing = PROOFS.saturating_sub(measured.get(&(from, to)).copied().unwrap_or(0));
                questions.together.extend(
                    self.untried_between(components.members(from), components.members(to), since).take(missing),
                );
            }
            if questions.together.len() > before {
                continue;
            }
            // The largest group is the rest of the fabric. Of two that are as large, either may be.
            let largest = groups.iter().copied().max_set_by_key(|&group| size(group));
            let is_pair = groups.len() == 2 && largest.len() == 2;
            let suspects =
                groups.iter().filter(|group| largest != [**group]).take(if is_pair { 1 } else { usize::MAX });
            for &group in suspects {
                let own = cuts.iter().filter(|((from, to), _)| *from == group || *to == group);
                let bad_flows: usize = own.clone().map(|(sides, _)| measured.get(sides).copied().unwrap_or(0)).sum();
                let directions =
                    [own.clone().any(|((from, _), _)| *from == group), own.clone().any(|((_, to), _)| *to == group)];
                let meets_rest =
                    largest.len() > 1 || own.clone().any(|((from, to), _)| [*from, *to].contains(&largest[0]));
                if bad_flows >= PROOFS && meets_rest {
                    let others = own.flat_map(|(&(from, to), _)| [from, to]).filter(|&other| other != group).unique();
                    let rest = others.flat_map(|other| components.members(other)).copied().sorted().collect_vec();
                    let groups =
                        [components.members(group).to_vec()].into_iter().chain(is_pair.then(|| rest.clone())).collect();
                    culprits.push(Blamed::Groups { groups, rest, directions });
                }
            }
        }

        // A flow between two bad groups speaks for both.
        let mut explained = HashSet::new();
        for blamed in culprits {
            let mut culprit = Culprit { blamed, symptom: top.symptom, elements: Vec::new(), cases: Vec::new() };
            let own =
                cases.iter().filter(|case| is_at_level(case) && self.accounts_for(&culprit, case.flow, 0.0).is_some());
            culprit.cases = own.cloned().collect();
            explained.extend(culprit.cases.iter().map(|case| case.flow));
            self.culprits.push(culprit);
        }
        cases.retain(|case| !explained.contains(&case.flow));
    }

    /// Starts from the far end of one group, since the flows that are already there tend to join neighbours.
    fn untried_between(&self, from: &[EndpointId], to: &[EndpointId], since: Moment) -> impl Iterator<Item = Flow> {
        let diagonal = from.iter().zip(to.iter().rev());
        let flows = diagonal.chain(iproduct!(from, to)).map(|(&from, &to)| self.scene.field.flow(from, to)).unique();
        flows.filter(move |&flow| {
            self.is_in_play(flow) && !self.is_blocked(flow) && self.scene.ledger.tried_at(flow) < since.max(1)
        })
    }

    pub(super) fn blame_what_is_left(&mut self, mut cases: Vec<Case>) {
        let Some(symptom) = cases.first().map(|case| case.symptom) else { return };
        let mut blame = |blamed, cases| self.culprits.push(Culprit { blamed, symptom, elements: Vec::new(), cases });
        let (field, ledger) = (self.scene.field, self.scene.ledger);
        // A port that corrupts only now and then clears itself, but its flows are also clean at times.
        let comes_and_goes = |case: &Case| {
            ledger.entries[case.entry].attempts.iter().any(|one| one.at > case.since && clears(one, case))
        };
        if symptom == Symptom::Corrupts && cases.len() >= PROOFS && cases.iter().any(comes_and_goes) {
            for endpoint in pin(&cases.iter().map(|case| case.flow).collect_vec()) {
                blame(
                    Blamed::OneOf(vec![Site::Endpoint(endpoint)]),
                    cases.extract_if(.., |case| case.flow.touches(endpoint)).collect(),
                );
            }
        }
        for network in &self.networks {
            let is_own = |case: &&Case| network.binary_search(&case.flow.from).is_ok();
            let leaves = |case: &Case| field.leaf(case.flow.from).zip(field.leaf(case.flow.to)).filter(|(a, b)| a != b);
            let between = cases.iter().filter(is_own).filter_map(|case| Some((leaves(case)?, case.flow))).collect_vec();
            let in_all = |leaf: &&str| between.iter().all(|((from, to), _)| from == leaf || to == leaf);
            let shared = between.first().into_iter().flat_map(|&((from, to), _)| [from, to]).filter(in_all);
            let is_a_pattern =
                between.iter().map(|(_, flow)| flow.from).unique().count() > 1 && between.len() >= PROOFS;
            if let Ok(leaf) = shared.filter(|_| is_a_pattern).exactly_one() {
                let members = network.iter().copied().filter(|&id| field.leaf(id) == Some(leaf)).collect();
                let own = cases.extract_if(.., |case| is_own(&&*case) && leaves(case).is_some());
                blame(Blamed::Leaf(members), own.collect());
            }
        }
        if !cases.is_empty() {
            blame(Blamed::Paths, cases);
        }
    }
}
