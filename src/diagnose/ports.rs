//! Ports that are slow with partners that do well elsewhere, and sets of ports among which every pair is slow.

use std::collections::HashSet;

use itertools::Itertools;

use super::partners::{WITNESSES, far_apart, nearest};
use super::{Cause, Diagnosis};
use crate::evidence::{EndId, Entry, Flow, Role};
use crate::tally::grouped;

/// Attempts alone that a port gets before it is blamed.
const SOLOS: usize = 3;
/// Attempts alone before a whole set is blamed.
const SOLOS_PER_SET: usize = 8;
const NEIGHBOURS: usize = 16;
/// Two scores this close have the same cause.
const ALIKE: f64 = 0.9;

pub struct Suspect<'a> {
    pub end: EndId,
    pub role: Role,
    /// Its best flow with a partner that could have shown it to be sound.
    pub best: &'a Entry,
    /// The flow to run alone next. With none left, the port is to blame.
    pub question: Option<Flow>,
}

pub struct SlowSet {
    pub ends: Vec<EndId>,
}

impl<'a> Diagnosis<'a> {
    /// Ends that have taken part in a role, and not yet met their bar in it.
    pub(super) fn unproven(&self) -> impl Iterator<Item = (EndId, Role)> {
        let usable = self.networks.iter().flatten().copied().filter(|&end| self.is_usable(end));
        let roles = usable.cartesian_product(Role::BOTH);
        roles.filter(|&(end, role)| self.ledger.of(end, role).len() > 0 && !self.levels.has_met_bar(end, role))
    }

    /// An end's flows in one role, best first.
    fn ranked(&self, end: EndId, role: Role) -> Vec<&'a Entry> {
        let entries = self.ledger.of(end, role).filter(|entry| self.is_in_play(entry.flow));
        entries.sorted_by(|a, b| b.best.total_cmp(&a.best)).collect()
    }

    /// Whether the partner has done elsewhere what this flow asks, and that is more than the end has ever done.
    fn has_witness(&self, flow: Flow, role: Role) -> bool {
        let bar = self.bar(flow);
        bar > self.levels.proven(flow.end(role), role)
            && self.levels.proven(flow.end(role.other()), role.other()) >= bar
    }

    fn suspect(&self, end: EndId, role: Role) -> Option<Suspect<'a>> {
        let ranked = self.ranked(end, role);
        let witnessed = ranked.iter().filter(|entry| self.has_witness(entry.flow, role)).take(WITNESSES).collect_vec();
        let (&top, &&best) = (ranked.first()?, witnessed.first()?);
        if !self.is_slow(top) && best.best < top.best * ALIKE {
            // It does better with a weaker partner, so the limit lies between it and the stronger ones.
            return None;
        }
        // Its best flows count too: its only neighbour behind a slow uplink cannot be a witness until they have met.
        let telling = ranked.iter().take(2).chain(witnessed).unique_by(|entry| entry.flow).collect_vec();
        let solos: usize = telling.iter().map(|entry| entry.solos).sum();
        let untried = telling.iter().find(|entry| entry.solos == 0).map(|entry| entry.flow);
        Some(Suspect { end, role, best, question: untried.or((solos < SOLOS).then_some(best.flow)) })
    }

    pub(super) fn explain_by_ports(&mut self) {
        self.suspects = self.unproven().filter_map(|(end, role)| self.suspect(end, role)).collect();
        for (cause, is_settled) in [(Cause::SlowPort, true), (Cause::SuspectPort, false)] {
            let mut listed = vec![[false; 2]; self.ends.len()];
            for suspect in self.suspects.iter().filter(|suspect| suspect.question.is_none() == is_settled) {
                listed[suspect.end][suspect.role as usize] = true;
            }
            self.explain(cause, |flow| Role::BOTH.iter().any(|&role| listed[flow.end(role)][role as usize]));
        }
    }

    /// The ends that are to blame for being slow, each with the flow that shows it best.
    pub fn slow_ports(&self) -> impl Iterator<Item = (EndId, &'a Entry)> {
        self.suspects.iter().filter(|suspect| suspect.question.is_none()).map(|suspect| (suspect.end, suspect.best))
    }

    /// One flow that stands for a slow set.
    pub(super) fn best_of(&self, set: &SlowSet) -> Option<&'a Entry> {
        set.ends.iter().find_map(|&end| self.ranked(end, Role::Source).first().copied())
    }

    /// A flow for each port and set that is blamed for being slow.
    pub fn telling_flows(&self) -> impl Iterator<Item = &'a Entry> {
        self.slow_sets.iter().filter_map(|set| self.best_of(set)).chain(self.slow_ports().map(|(_, entry)| entry))
    }

    pub(super) fn explain_by_slow_sets(&mut self) {
        let suspected: HashSet<EndId> = self.suspects.iter().map(|suspect| suspect.end).collect();
        for network in self.networks.clone() {
            let ends =
                network.into_iter().filter(|&end| self.is_usable(end) && !suspected.contains(&end)).collect_vec();
            let classes = grouped(ends.iter().map(|&end| (self.ends[end].likeness, end)));
            // Of two like ports in a larger cluster, one may well be sound.
            if !self.blame_if_all_slow(ends, 2) {
                classes.into_values().for_each(|class| _ = self.blame_if_all_slow(class, 3));
            }
        }
    }

    fn blame_if_all_slow(&mut self, mut ends: Vec<EndId>, fewest_nodes: usize) -> bool {
        if ends.iter().any(|&end| Role::BOTH.iter().any(|&role| self.levels.has_met_bar(end, role))) {
            return false;
        }
        let is_member = |end: EndId| ends.binary_search(&end).is_ok();
        let outgoing = ends.iter().flat_map(|&end| self.ledger.of(end, Role::Source));
        let among = outgoing.filter(|entry| is_member(entry.flow.to)).collect_vec();
        let measured: HashSet<EndId> = among.iter().flat_map(|entry| entry.flow.ends()).collect();
        let solos: usize = among.iter().map(|entry| entry.solos).sum();
        let is_settled = among.iter().all(|entry| self.is_slow(entry))
            // Where nothing gets through at all, the fabric is at fault rather than every node.
            && among.iter().any(|entry| entry.best > 0.0)
            && solos >= SOLOS_PER_SET.min(2 * among.len())
            && measured.iter().map(|&end| self.ends[end].node).unique().count() >= fewest_nodes;
        if is_settled {
            self.explain(Cause::AllSlow, |flow| measured.contains(&flow.from) && measured.contains(&flow.to));
            ends.retain(|end| measured.contains(end));
            self.slow_sets.push(SlowSet { ends });
        }
        is_settled
    }

    /// Each unproven port's best flow, alone. It is the cheapest way to clear a port that was only crowded.
    pub fn first_port_questions(&self) -> Vec<Flow> {
        let has_sound_port =
            |network: &Vec<EndId>| network.iter().any(|&end| self.levels.has_met_bar(end, Role::Source));
        // Where no port has done well, a sample of pairs comes first.
        let is_worth_it = self.networks.iter().map(has_sound_port).collect_vec();
        let unproven = self.unproven().filter(|&(end, _)| is_worth_it[self.ends[end].network]);
        let best = unproven.filter_map(|(end, role)| self.ranked(end, role).first().copied());
        best.filter(|entry| entry.solos == 0 && self.is_slow(entry)).map(|entry| entry.flow).collect()
    }

    pub fn port_questions(&self) -> Vec<Flow> {
        self.suspects.iter().filter_map(|suspect| suspect.question).collect()
    }

    /// Pairs that the plan left out, without which a port could take the blame for its partners or its switch.
    pub fn further_pairs(&self) -> Vec<Flow> {
        let is_bad = |entry: &Entry| self.is_in_play(entry.flow) && (self.is_slow(entry) || entry.corrupt);
        let bad = self.ledger.entries.iter().filter(|entry| is_bad(entry));
        let troubled = bad.clone().flat_map(|entry| entry.flow.ends()).unique().sorted();
        let troubled = grouped(troubled.map(|end| (self.ends[end].network, end)));
        let is_still_unproven = |&(end, role): &(EndId, Role)| {
            self.ranked(end, role).first().is_none_or(|entry| entry.solos > 0 || !self.is_slow(entry))
        };
        let corrupted =
            bad.filter(|entry| entry.corrupt).flat_map(|entry| Role::BOTH.map(|role| (entry.flow.end(role), role)));

        let mut flows = Vec::new();
        for (end, role) in self.unproven().filter(is_still_unproven).chain(corrupted).unique() {
            let (network, is_proven) = (self.ends[end].network, self.levels.has_met_bar(end, role));
            let with = |partner| Flow::with(end, role, partner);
            let could_tell =
                |&flow: &Flow| self.is_in_play(flow) && (is_proven || self.bar(flow) > self.levels.proven(end, role));
            let troubled = troubled.get(&network).map_or(&[][..], Vec::as_slice);
            let quiet = far_apart(&self.networks[network], end).filter(|other| troubled.binary_search(other).is_err());
            // Routes go by destination, so one bad cable between switches can lie on every path from another leaf.
            let switch = self.ends[end].switch.as_ref();
            let same_leaf = nearest(&self.networks[network], end)
                .take_while(|_| switch.is_some())
                .filter(|&other| self.ends[other].switch.as_ref() == switch);
            flows.extend(same_leaf.map(with).filter(could_tell).take(WITNESSES));
            flows.extend(quiet.map(with).filter(could_tell).take(WITNESSES));
            flows.extend(nearest(troubled, end).map(with).filter(could_tell).take(NEIGHBOURS));
        }
        flows.retain(|&flow| self.ledger.get(flow).is_none());
        flows
    }
}
