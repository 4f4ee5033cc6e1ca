//! Feeds a record's rounds to a test's inquiry, and decides what still counts after a resume or a retest.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::ledger::{Attempt, score};
use super::{Inquiry, Pass, State};
use crate::acceptance::judge::finding::Part;
use crate::acceptance::model::facts::NodeFacts;
use crate::acceptance::model::{EndpointId, Flow};
use crate::acceptance::plan::workload::{Between, Shape};
use crate::acceptance::record::evidence::{Outcome, Reading, Role};
use crate::acceptance::record::{Occasion, Purpose, Round, Segment};

/// The endpoint that each of a segment's ports, or nodes, belongs to.
pub struct Terminals(Vec<Option<EndpointId>>);

impl Inquiry<'_> {
    /// Takes all rounds of this test from `segments`, of which the last may still be under way.
    pub fn replay(&mut self, segments: &[Segment]) {
        for segment in segments {
            if self.now > 0 {
                self.carry_into(segment);
            }
            let same = |test: &crate::acceptance::plan::workload::Test| {
                (test.name, test.traffic) == (self.test.name, self.test.traffic)
            };
            if segment.workload().is_some_and(|(workload, _)| workload.tests.iter().any(same)) {
                let terminals = self.terminals(segment);
                let rounds = segment.rounds().filter(|round| round.test == self.test.name).collect_vec();
                if matches!(self.test.shape, Shape::Pairs(_)) {
                    self.ledger.reserve(rounds.iter().map(|round| round.transfer_count()).sum());
                }
                rounds.into_iter().for_each(|round| self.add(round, &terminals));
            }
        }
    }

    /// A node whose hardware has changed since the segment has no endpoints in it.
    pub fn terminals(&self, segment: &Segment) -> Terminals {
        let then = segment.opening.nodes.iter().zip(segment.probes().next().map_or(&[][..], |(_, facts)| facts));
        let then: HashMap<&str, &NodeFacts> =
            then.filter_map(|(name, facts)| Some((&**name, facts.as_ref()?))).collect();
        let unchanged = self.field.endpoints.iter().zip(0..).filter(|(endpoint, _)| {
            let now = self.cluster.nodes[endpoint.node.index()].facts.as_ref();
            now.zip(then.get(&*endpoint.node_name)).is_some_and(|(now, then)| {
                now.boot_id == then.boot_id
                    && endpoint.port_names.iter().all(|port| is_same_port(&port.local(), now, then))
            })
        });
        Terminals(if matches!(self.test.between, Between::Addresses { .. }) {
            let by_node: HashMap<&str, EndpointId> =
                unchanged.map(|(endpoint, id)| (&*endpoint.node_name, id)).collect();
            segment.opening.nodes.iter().map(|name| by_node.get(name.as_str()).copied()).collect()
        } else if !self.test.traffic.memory.is_host() {
            self.gpu_terminals(segment, &then, unchanged)
        } else {
            let ports = unchanged.flat_map(|(endpoint, id)| endpoint.port_names.iter().map(move |port| (port, id)));
            let by_port: HashMap<_, EndpointId> = ports.collect();
            segment.workload().iter().flat_map(|(_, ports)| *ports).map(|port| by_port.get(port).copied()).collect()
        })
    }

    pub fn add(&mut self, round: &Round, terminals: &Terminals) {
        (self.now, self.rounds, self.took) = (self.now + 1, self.rounds + 1, self.took + round.took);
        let endpoint = |terminal: usize| terminals.0.get(terminal).copied().flatten();
        let transfers = round.transfers().map(|([from, to], outcome)| {
            let ends = endpoint(from).zip(endpoint(to));
            (ends.map(|(from, to)| self.field.flow(from, to)), ends.map(|(from, _)| from), outcome)
        });
        let (mut outcomes, mut concurrency) = (Vec::new(), 0);
        for (flow, own) in &transfers.chunk_by(|(flow, ..)| *flow) {
            let own = own.map(|(_, from, outcome)| as_seen_from(from == flow.map(|flow| flow.from), outcome));
            let own: smallvec::SmallVec<[_; 1]> = own.collect();
            concurrency += if flow.is_some() { 1 } else { own.len() as u32 };
            let whole = flow.filter(|&flow| own.len() == self.field.port_pairs(flow).count().max(1));
            outcomes.extend(whole.zip(own.into_iter().reduce(combine)));
        }
        let is_planned = round.purpose == Purpose::Planned;
        if is_planned && !matches!(self.test.shape, Shape::Pairs(_)) {
            let missed = round.missed.iter().filter_map(|&([from, _], share)| Some((endpoint(from)?, share))).collect();
            self.passes.push(Pass { size: round.size, outcomes: outcomes.clone(), missed });
        }
        if self.is_delay() {
            outcomes.iter().for_each(|(flow, _)| _ = self.contended.remove(flow));
            let contended = round.missed.iter().filter_map(|&([from, to], _)| endpoint(from).zip(endpoint(to)));
            self.contended.extend(contended.map(|(from, to)| self.field.flow(from, to)));
        }
        for (flow, outcome) in outcomes {
            match round.purpose {
                Purpose::StrictOrdering => _ = self.strict.insert(flow, score(&outcome)),
                Purpose::Contrast => _ = self.contrasts.insert(flow, outcome),
                Purpose::FindRail if score(&outcome) > 0.0 => self.move_to_rail_of(flow),
                Purpose::FindRail => {}
                Purpose::Planned | Purpose::Question | Purpose::Isolated => {
                    let is_isolated =
                        concurrency == 1 || round.purpose == Purpose::Isolated && self.field.is_path_certain(flow);
                    self.ledger.add(
                        &self.field,
                        flow,
                        Attempt::new(outcome, self.now, concurrency, is_isolated, is_planned),
                    );
                    flow.ends().into_iter().for_each(|end| self.present[end] &= self.ledger.broken[end].is_none());
                }
            }
        }
    }

    /// A resume keeps every attempt. After a repair only clean flows count, and none through what was blamed.
    /// A pass of many flows counts only as a whole, so it is always run again.
    fn carry_into(&mut self, segment: &Segment) {
        self.carried_until = self.now;
        let keeps_passes = matches!(self.test.shape, Shape::Soak { .. });
        let Occasion::Retest { renewed, .. } = &segment.opening.occasion else {
            return self.passes.retain(|_| keeps_passes);
        };
        let renewed: HashSet<&Part> = renewed.iter().collect();
        let is_renewed = |flow: Flow| {
            let ends = flow.ends().map(|end| &self.field.endpoints[end]);
            let ports =
                ends.iter().flat_map(|end| end.port_names.iter().map(Part::port).chain([Part::node(&end.node_name)]));
            let map = self.field.routed_map().filter(|_| renewed.iter().any(|part| part.owner().is_none()));
            let cables = map
                .into_iter()
                .flat_map(|map| self.field.hops(flow).into_iter().map(|hop| map.topology.cable_part(hop.cable())));
            ports.chain(cables).any(|part| renewed.contains(&part))
        };
        let thresholds = self.thresholds();
        let diagnosis = self.diagnose(&thresholds);
        let (lapsed, usual) = (self.lapses(&diagnosis).flows, self.usual_thresholds());
        let is_kept = self.ledger.entries.iter().zip(&diagnosis.states).map(|(entry, &state)| {
            state == State::Good
                && (keeps_passes || matches!(self.test.shape, Shape::Pairs(_)))
                && usual.as_ref().is_none_or(|usual| entry.latest().score() >= usual.of_flow(entry.flow))
                && !(entry.is_corrupt() || lapsed.contains(&entry.flow))
                && !(diagnosis.crosses_culprit(entry.flow) || is_renewed(entry.flow))
        });
        let is_kept = is_kept.collect_vec();
        for (is_present, broken) in self.present.iter_mut().zip(&self.ledger.broken) {
            *is_present |= broken.is_some();
        }
        self.ledger =
            std::mem::replace(&mut self.ledger, super::Ledger::new(&self.field)).keeping(&self.field, &is_kept);
        self.passes.iter_mut().for_each(|pass| pass.outcomes.retain(|(flow, _)| self.ledger.get(*flow).is_some()));
        self.passes.retain(|pass| !pass.outcomes.is_empty());
        self.strict.clear();
        self.contrasts.clear();
        self.move_back();
    }
}

fn is_same_port(port: &crate::hosts::node::LocalPort, now: &NodeFacts, then: &NodeFacts) -> bool {
    let traits = |facts: &'_ NodeFacts| {
        let (device, port) = facts.port(port)?;
        Some((
            device.node_guid,
            crate::acceptance::model::ceiling::PciePath::of(device),
            device.firmware.clone(),
            port.trained_link(),
            port.mtu,
        ))
    };
    traits(now) == traits(then)
}

/// A transfer that ran against its flow has its ends the other way round.
fn as_seen_from(is_forward: bool, outcome: Outcome) -> Outcome {
    match outcome {
        Outcome::Failed { at, fault } if !is_forward => Outcome::Failed { at: Role::other(at), fault },
        outcome => outcome,
    }
}

/// The outcome of two transfers of one flow.
fn combine(a: Outcome, b: Outcome) -> Outcome {
    match (a, b) {
        (Outcome::Void, _) | (_, Outcome::Void) => Outcome::Void,
        (
            Outcome::Read { reading: Reading::Rate { rate, window }, corrupt },
            Outcome::Read { reading: Reading::Rate { rate: more, .. }, corrupt: also_corrupt },
        ) => Outcome::Read {
            reading: Reading::Rate { rate: [rate, more].into_iter().sum(), window },
            corrupt: corrupt || also_corrupt,
        },
        (Outcome::Read { .. }, failed) | (failed, _) => failed,
    }
}
