//! Flows that failed, or sagged in a soak, and have since recovered. A failure that was seen is never forgiven.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use super::failures::{Trouble, code};
use super::ledger::{Attempt, Entry};
use super::locate::{Blamed, FEW};
use super::{Diagnosis, Inquiry, State, Symptom};
use crate::acceptance::judge::finding::{Finding, Part, PartKind, Status};
use crate::acceptance::model::{EndpointId, Flow};
use crate::acceptance::plan::workload::Shape;
use crate::acceptance::record::evidence::Score;
use crate::stats::grouped;
use crate::text::counted;

#[derive(Default)]
pub struct Lapses {
    pub findings: Vec<Finding>,
    pub flows: HashSet<Flow>,
}

/// The endpoints that alone account for all of `flows`, each with several partners. Empty where none do.
pub fn pin(flows: &[Flow]) -> Vec<EndpointId> {
    let partners = grouped(flows.iter().flat_map(|flow| [(flow.from, flow.to), (flow.to, flow.from)]).unique());
    let suspects = |flow: &Flow| flow.ends().into_iter().filter(|end| partners[end].len() > 1).collect_vec();
    let pinned: BTreeSet<EndpointId> =
        flows.iter().filter_map(|flow| suspects(flow).into_iter().exactly_one().ok()).collect();
    let is_whole = flows.iter().all(|flow| flow.ends().iter().any(|end| pinned.contains(end)));
    pinned.into_iter().filter(|_| is_whole).collect()
}

impl Inquiry<'_> {
    pub(super) fn lapses(&self, diagnosis: &Diagnosis<'_>) -> Lapses {
        let is_soak = matches!(self.test.shape, Shape::Soak { .. });
        let blamed_paths =
            diagnosis.culprits.iter().filter(|culprit| matches!(culprit.blamed, Blamed::Paths | Blamed::Leaf(_)));
        let blamed_paths: HashSet<Flow> =
            blamed_paths.flat_map(|culprit| &culprit.cases).map(|case| case.flow).collect();
        let is_open = |entry: &&Entry| self.is_in_play(entry.flow) && !blamed_paths.contains(&entry.flow);
        let entries = self.ledger.entries.iter().filter(|entry| is_soak || entry.attempts.len() > 1).filter(is_open);

        let has_recovered = |entry: &&Entry| entry.latest().fault().is_none() && !diagnosis.is_blocked(entry.flow);
        let outages = entries
            .clone()
            .filter(has_recovered)
            .filter(|entry| entry.attempts.iter().any(|one| one.fault().is_some()));
        let outages = outages.map(|entry| (entry, 0.0)).collect_vec();
        let sags = entries.filter(|entry| is_soak && !diagnosis.crosses_culprit(entry.flow));
        let sags = sags
            .filter_map(|entry| Some((entry, self.sag(diagnosis, entry)?)))
            .filter(|(_, worst)| *worst > 0.0)
            .collect_vec();

        let mut lapses = Lapses::default();
        for (trouble, own) in [(Trouble::Intermittent, outages), (Trouble::Seen(Symptom::Slow), sags)] {
            lapses.flows.extend(own.iter().map(|(entry, _)| entry.flow));
            lapses.findings.extend(self.lay_blame(diagnosis, trouble, &own));
        }
        lapses
    }

    /// A soak's worst interval, if it missed the threshold and that cannot be put down to the ring's own collisions.
    fn sag(&self, diagnosis: &Diagnosis<'_>, entry: &Entry) -> Option<Score> {
        let thresholds = diagnosis.scene.thresholds;
        let intervals = entry.attempts.iter().filter(|attempt| attempt.is_planned).map(Attempt::score);
        let (worst, best) = intervals.minmax().into_option()?;
        let is_planned =
            entry.flow.ends().iter().all(|&end| self.standards[end].mark.as_ref().is_some_and(|mark| mark.is_planned));
        let is_whole_node = |end: EndpointId| {
            let rails = self
                .field
                .endpoints
                .iter()
                .positions(|other| other.node == self.field.endpoints[end].node)
                .collect_vec();
            let flows =
                rails.iter().flat_map(|&id| crate::acceptance::record::evidence::Role::BOTH.map(|role| (id, role)));
            let mut soaked = flows
                .flat_map(|(id, role)| self.ledger.of(&self.field, id, role))
                .filter(|other| other.attempts[0].is_planned);
            rails.len() > 1 && soaked.all(|other| other.attempts[0].score() < thresholds.of_flow(other.flow))
        };
        let is_sag = worst < thresholds.of_flow(entry.flow)
            && (is_planned
                || worst < best * (1.0 - thresholds.allowance)
                || entry.flow.ends().into_iter().any(is_whole_node));
        is_sag.then_some(worst)
    }

    /// `lapses` holds each flow with its worst score.
    fn lay_blame(&self, diagnosis: &Diagnosis<'_>, trouble: Trouble, lapses: &[(&Entry, Score)]) -> Vec<Finding> {
        let (endpoints, thresholds) = (&self.field.endpoints, diagnosis.scene.thresholds);
        let describe = |who: &str, kind: Option<PartKind>, own: &[&(&Entry, Score)]| {
            let (entry, worst) = own.iter().min_by(|a, b| a.1.total_cmp(&b.1)).expect("it has a lapse");
            let what = match trouble {
                Trouble::Intermittent => "carried nothing for a while, and then recovered".to_owned(),
                _ => format!(
                    "fell to {} under load; {}",
                    self.show(*worst),
                    self.expectation_of_flow(thresholds, entry.flow)
                ),
            };
            let finding = Finding::of(code(kind, trouble), Status::Fail, format!("{}: {who} {what}", self.test.title));
            self.with_figures(finding, *worst, thresholds.of_flow(entry.flow))
        };
        let (mut pinned, mut findings) = (Vec::new(), Vec::new());
        for own in grouped(lapses.iter().map(|lapse| (endpoints[lapse.0.flow.from].network, lapse))).into_values() {
            let flows = own.iter().map(|(entry, _)| entry.flow).collect_vec();
            let ports = pin(&flows);
            // Outside a soak, several ports that are out at once have a switch in common.
            let is_shared = ports.len() > 1 && !matches!(self.test.shape, Shape::Soak { .. }) && overlap(&own);
            let cables =
                flows.iter().map(|&flow| self.cables_of(flow)).reduce(|a, b| &a & &b).filter(|_| flows.len() > 2);
            match (self.field.routed_map(), cables.unwrap_or_default().into_iter().exactly_one()) {
                _ if !ports.is_empty() && !is_shared => pinned.extend(ports),
                (Some(map), Ok(cable)) => {
                    let who = format!("the cable {}", map.topology.cable_in_words(cable));
                    findings
                        .push(describe(&who, Some(PartKind::Cable), &own).on_parts([map.topology.cable_part(cable)]));
                }
                _ if own.len() > FEW => {
                    let who = format!("{} ({})", counted(own.len(), "pair"), self.list_pairs(flows.into_iter()));
                    findings.push(describe(&who, None, &own));
                }
                _ => findings.extend(own.iter().map(|&lapse| {
                    let who = format!("the path from {}", self.list_pairs([lapse.0.flow].into_iter()));
                    describe(&who, Some(PartKind::Path), &[lapse]).on_parts([self.path_part(lapse.0.flow)])
                })),
            }
        }
        let touching = |ids: &[EndpointId]| {
            lapses.iter().filter(|(entry, _)| ids.iter().any(|&id| entry.flow.touches(id))).collect_vec()
        };
        for (node, ids) in grouped(pinned.into_iter().map(|id| (endpoints[id].node, id))) {
            if ids.len() > 1 && ids.len() == self.cluster.inventory.ports_of(node).count() {
                let mut finding = describe("every rail", Some(PartKind::Node), &touching(&ids));
                finding.ports = ids.iter().flat_map(|&id| endpoints[id].port_names.clone()).collect();
                findings.push(finding.on_parts([Part::node(&endpoints[ids[0]].node_name)]));
                continue;
            }
            for id in ids {
                findings.push(
                    self.blame(describe(&endpoints[id].label, Some(endpoints[id].part().kind), &touching(&[id])), [id]),
                );
            }
        }
        findings
    }

    fn cables_of(&self, flow: Flow) -> BTreeSet<crate::acceptance::model::topology::CableId> {
        [flow, flow.reversed()].into_iter().flat_map(|way| self.field.hops(way)).map(|hop| hop.cable()).collect()
    }

    /// Flows that are good now, and were slow in an attempt for which `fits` holds.
    pub(super) fn recovered<'d>(&self, diagnosis: &Diagnosis<'d>, fits: impl Fn(&Attempt) -> bool) -> Vec<&'d Entry> {
        let had_lapse = |entry: &&Entry| {
            let is_slow = |attempt: &Attempt| {
                attempt.score() > 0.0 && attempt.score() < diagnosis.scene.thresholds.of_flow(entry.flow)
            };
            entry.attempts.len() > 1 && entry.attempts.iter().any(|attempt| fits(attempt) && is_slow(attempt))
        };
        let is_open = |entry: &&Entry| self.is_in_play(entry.flow) && !diagnosis.crosses_culprit(entry.flow);
        diagnosis.entries(State::Good).filter(had_lapse).filter(is_open).collect()
    }
}

/// Whether two of the flows failed in the same round.
fn overlap(lapses: &[&(&Entry, Score)]) -> bool {
    let failures = lapses.iter().flat_map(|(entry, _)| &entry.attempts).filter(|attempt| attempt.fault().is_some());
    !failures.map(|attempt| attempt.at).all_unique()
}
