//! Flows that differ from a bad one in one thing, and so tell the GPU from its card.

use itertools::Itertools;

use crate::acceptance::judge::traffic::locate::{Blamed, Culprit};
use crate::acceptance::judge::traffic::{Diagnosis, Inquiry};
use crate::acceptance::model::{Endpoint, EndpointId, Flow, Site};
use crate::acceptance::record::evidence::{Outcome, Role};

/// Each contrast runs alone.
const MOST_SUSPECTS: usize = 64;
/// A flow that fails outright takes seconds.
const MOST_WHEN_DEAD: usize = 8;

/// An endpoint in one role, with a flow in which that went wrong.
#[derive(Clone, Copy)]
pub struct Suspect {
    pub id: EndpointId,
    pub role: Role,
    pub flow: Flow,
}

/// The partner uses host memory in each, so that its GPU is not in question.
pub struct Contrasts<T> {
    /// The same card with host memory.
    pub host: Option<T>,
    /// The same card and GPU.
    pub own: Option<T>,
    /// The same GPU through another card.
    pub other_card: Option<T>,
}

impl Inquiry<'_> {
    pub(super) fn suspects(&self, culprit: &Culprit) -> Vec<Suspect> {
        let members = match &culprit.blamed {
            _ if self.test.traffic.memory.is_host() => Vec::new(),
            Blamed::OneOf(sites) => {
                if let [Site::Endpoint(id)] = sites[..] {
                    vec![id]
                } else {
                    Vec::new()
                }
            }
            Blamed::All(members) => members.clone(),
            Blamed::Paths => culprit.cases.iter().flat_map(|case| case.flow.ends()).unique().collect(),
            Blamed::Groups { .. } | Blamed::Leaf(_) => Vec::new(),
        };
        let suspect = |(id, role): (EndpointId, Role)| {
            // Where all are blamed, only some have run alone.
            let crowded = self.ledger.of(&self.field, id, role).filter(|_| matches!(culprit.blamed, Blamed::All(_)));
            let mut flows = culprit.cases.iter().map(|case| case.flow).chain(crowded.map(|entry| entry.flow));
            Some(Suspect { id, role, flow: flows.find(|flow| flow.end(role) == id)? })
        };
        members.into_iter().cartesian_product(Role::BOTH).filter_map(suspect).collect()
    }

    fn contrast_flows(&self, Suspect { id, role, flow }: Suspect) -> Contrasts<Flow> {
        let endpoints = &self.field.endpoints;
        let spare = |fits: &dyn Fn(&Endpoint) -> bool| endpoints.iter().position(|end| end.is_spare && fits(end));
        let host_beside = |own: &Endpoint| spare(&|end| end.gpus.is_empty() && end.ports == own.ports);
        let (own, partner) = (&endpoints[id], &endpoints[flow.end(role.other())]);
        let other_card = spare(&|end| end.gpus == own.gpus);
        // A partner that is slow itself would make the other card look slow.
        let on_its_rail = other_card.and_then(|at| {
            let others = endpoints.iter().positions(|end| !end.is_spare && end.rail == endpoints[at].rail);
            let others = others.filter(|&other| self.present[other] && endpoints[other].node != own.node);
            let best =
                |other: &EndpointId| self.ledger.track(&self.field, self.field.element(*other, role.other())).best();
            host_beside(&endpoints[others.max_by(|a, b| best(a).total_cmp(&best(b)))?])
        });
        let with =
            |own: Option<EndpointId>, partner: Option<EndpointId>| Some(self.field.flow_with(own?, role, partner?));
        Contrasts {
            host: with(host_beside(own), host_beside(partner)),
            own: with(Some(id), host_beside(partner)),
            other_card: with(other_card, on_its_rail),
        }
    }

    /// The contrasts that have yet to run.
    pub fn contrast_questions(&self, diagnosis: &Diagnosis<'_>) -> Vec<Flow> {
        let suspects = diagnosis.culprits.iter().flat_map(|culprit| {
            let most = if culprit.symptom.is_outright() { MOST_WHEN_DEAD } else { MOST_SUSPECTS };
            self.suspects(culprit).into_iter().filter(|suspect| self.is_in_play(suspect.flow)).take(most)
        });
        let flows = suspects.take(MOST_SUSPECTS).map(|suspect| self.contrast_flows(suspect));
        let flows = flows.flat_map(|Contrasts { host, own, other_card }| [host, own, other_card]).flatten();
        flows.filter(|flow| !self.contrasts.contains_key(flow)).unique().collect()
    }

    /// Those that ran and say something of the way.
    pub(super) fn contrasts_of(&self, suspect: Suspect) -> Contrasts<&Outcome> {
        if !self.contrasts.keys().any(|flow| flow.touches(suspect.id)) {
            return Contrasts { host: None, own: None, other_card: None };
        }
        let tells = |outcome: &&Outcome| match outcome {
            Outcome::Failed { fault, .. } => !fault.kind.is_local(),
            outcome => **outcome != Outcome::Void,
        };
        let outcome = |flow: Option<Flow>| self.contrasts.get(&flow?).filter(tells);
        let Contrasts { host, own, other_card } = self.contrast_flows(suspect);
        Contrasts { host: outcome(host), own: outcome(own), other_card: outcome(other_card) }
    }
}
