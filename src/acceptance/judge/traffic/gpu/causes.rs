//! Why a GPU's traffic is bad: the port, the GPU's link, ACS, the switch between the two, or the GPU.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::contrasts::{Contrasts, Suspect};
use super::recoded;
use crate::acceptance::judge::finding::{Code, Finding, Part, PartKind};
use crate::acceptance::judge::traffic::failures::{Trouble, code};
use crate::acceptance::judge::traffic::ledger::score;
use crate::acceptance::judge::traffic::locate::{Blamed, Culprit};
use crate::acceptance::judge::traffic::{Diagnosis, Inquiry, Symptom};
use crate::acceptance::model::EndpointId;
use crate::acceptance::model::inventory::Seat;
use crate::acceptance::record::evidence::{Outcome, Role, Score};
use crate::hosts::node::NodeId;

/// More than noise could make.
const CLEARLY_BETTER: f64 = 1.05;
const IN_A_VM: &str = "a virtual machine needs ACS, so there turn on ATS instead";

/// What holds for all of a test's culprits.
pub struct Inquest<'i> {
    inquiry: &'i Inquiry<'i>,
    diagnosis: &'i Diagnosis<'i>,
    /// Some GPU does well with ACS on, as with ATS.
    is_acs_harmless: bool,
    /// Those that have several GPUs in the test, none of which does well.
    wholly_bad: HashSet<NodeId>,
}

impl<'i> Inquiry<'i> {
    /// `None` for a test in host memory.
    pub(in crate::acceptance::judge::traffic) fn inquest(
        &'i self,
        diagnosis: &'i Diagnosis<'i>,
    ) -> Option<Inquest<'i>> {
        if self.test.traffic.memory.is_host() {
            return None;
        }
        let does_well = |id: EndpointId| {
            let roles = Role::BOTH.map(|role| diagnosis.scene.thresholds.of(id, role));
            roles.iter().all(|own| own.proven >= own.best)
        };
        let (mut gpus, mut is_acs_harmless) = (HashMap::<NodeId, (usize, bool)>::new(), false);
        for &id in diagnosis.networks.iter().flatten() {
            let endpoint = &self.field.endpoints[id];
            let (count, has_good) = gpus.entry(endpoint.node).or_default();
            (*count, *has_good) = (*count + endpoint.gpus.len(), *has_good || does_well(id));
            is_acs_harmless |=
                does_well(id) && self.standards[id].mark.is_some() && !self.bridges(id, Some(true)).is_empty();
        }
        let wholly_bad =
            gpus.into_iter().filter(|&(_, (count, has_good))| count > 1 && !has_good).map(|(node, _)| node);
        Some(Inquest { inquiry: self, diagnosis, is_acs_harmless, wholly_bad: wholly_bad.collect() })
    }

    fn seats(&self, id: EndpointId) -> impl Iterator<Item = &Seat> {
        self.field.endpoints[id].gpus.iter().flat_map(|&gpu| &self.cluster.inventory.gpus[gpu].seat)
    }

    /// Those on the endpoint's way whose ACS is known to redirect, known not to, or unknown.
    fn bridges(&self, id: EndpointId, redirects: Option<bool>) -> Vec<&str> {
        let bridges = self.seats(id).flat_map(|seat| &seat.bridges).filter(|(_, own)| *own == redirects);
        bridges.map(|(bridge, _)| bridge.as_str()).unique().collect()
    }
}

impl Inquest<'_> {
    /// `findings` is what the locator alone would say of the culprit, and stands where nothing more can be told.
    pub fn name_causes(&self, culprit: &Culprit, findings: Vec<Finding>) -> Vec<Finding> {
        let (inquiry, symptom) = (self.inquiry, culprit.symptom);
        let suspects = inquiry.suspects(culprit).into_iter().map(|it| (it, inquiry.contrasts_of(it))).collect_vec();
        let (Some(usual), false) = (findings.first(), suspects.is_empty()) else { return findings };
        let is_bad = |suspect: &Suspect, outcome: Option<&Outcome>| {
            let is_corrupt = matches!(outcome?, Outcome::Read { corrupt: true, .. });
            let is_slow = score(outcome?) < self.diagnosis.scene.thresholds.of_flow(suspect.flow);
            Some(if symptom == Symptom::Corrupts { is_corrupt } else { is_slow })
        };

        let hosts = suspects.iter().filter_map(|(suspect, contrasts)| Some((suspect, contrasts.host?))).collect_vec();
        let is_as_bad = |&(suspect, host): &(&Suspect, &Outcome)| {
            let is_no_better = symptom == Symptom::Corrupts || score(host) <= self.score(suspect) * CLEARLY_BETTER;
            is_bad(suspect, Some(host)) == Some(true) && is_no_better
        };
        if !hosts.is_empty() && hosts.iter().all(is_as_bad) {
            return findings.into_iter().map(|finding| self.on_port(finding, symptom)).collect();
        }

        let is_certain = match &culprit.blamed {
            Blamed::All(members) => members.len() > 2,
            blamed => *blamed != Blamed::Paths,
        };
        let shows_it = |(suspect, contrasts): &&(Suspect, Contrasts<&Outcome>)| {
            is_bad(suspect, contrasts.own) == Some(true) && is_bad(suspect, contrasts.host) == Some(false)
        };
        let guilty = suspects.iter().filter(shows_it).chain(suspects.iter().filter(|_| is_certain));
        let guilty = guilty.unique_by(|(suspect, _)| suspect.id).collect_vec();
        let is_explained =
            |flow: crate::acceptance::model::Flow| guilty.iter().any(|(suspect, _)| flow.touches(suspect.id));
        let causes =
            guilty.iter().map(|(suspect, contrasts)| self.cause(suspect, contrasts, symptom, usual)).collect_vec();
        if culprit.cases.iter().all(|case| is_explained(case.flow)) { causes } else { [causes, findings].concat() }
    }

    fn score(&self, suspect: &Suspect) -> Score {
        self.inquiry.ledger.get(suspect.flow).map_or(0.0, |entry| entry.best())
    }

    fn on_port(&self, mut finding: Finding, symptom: Symptom) -> Finding {
        finding.message += "; host memory does no better on the same cards, so the GPU is not at fault";
        match finding.parts.first().map(|part| part.kind) {
            Some(PartKind::Gpu) => {
                self.inquiry.on_ports_instead(recoded(finding, code(Some(PartKind::Port), Trouble::Seen(symptom))))
            }
            _ => finding,
        }
    }

    fn evidence(&self, suspect: &Suspect, contrasts: &Contrasts<&Outcome>, symptom: Symptom, gives: Score) -> String {
        let (inquiry, thresholds) = (self.inquiry, self.diagnosis.scene.thresholds);
        let verb = if inquiry.field.is_symmetric { "gives" } else { ["sends", "receives"][suspect.role as usize] };
        let what = match symptom {
            Symptom::Corrupts => format!("{verb} data that arrives changed"),
            Symptom::Slow => {
                format!("{verb} {}; {}", inquiry.show(gives), inquiry.expectation_of_flow(thresholds, suspect.flow))
            }
            Symptom::Dead | Symptom::LosesLarge => format!("{verb} nothing"),
        };
        let show = |outcome: &Outcome| match outcome {
            Outcome::Read { corrupt: true, .. } => "changed data".to_owned(),
            Outcome::Read { .. } if symptom == Symptom::Corrupts => "intact data".to_owned(),
            outcome => inquiry.show(score(outcome)),
        };
        let compared =
            [("host memory on the same card", contrasts.host), ("the GPU through another card", contrasts.other_card)];
        let compared =
            compared.into_iter().filter_map(|(what, outcome)| Some(format!("; {what} gives {}", show(outcome?))));
        format!("{}: {} {what}{}", inquiry.test.title, inquiry.field.endpoints[suspect.id].label, compared.format(""))
    }

    fn cause(&self, suspect: &Suspect, contrasts: &Contrasts<&Outcome>, symptom: Symptom, usual: &Finding) -> Finding {
        let (inquiry, id) = (self.inquiry, suspect.id);
        let (endpoint, least) = (&inquiry.field.endpoints[id], self.diagnosis.scene.thresholds.of_flow(suspect.flow));
        // The flow's own figure may be its partner's doing.
        let gives = contrasts.own.map(score).filter(|&own| own < least).unwrap_or(self.score(suspect));
        let evidence = self.evidence(suspect, contrasts, symptom, gives);
        let finding = |code, why: &str, parts: Vec<Part>| {
            let finding = Finding::of(code, usual.status, format!("{evidence}{why}")).on_parts(parts);
            match symptom {
                Symptom::Corrupts => {
                    Finding { observed: usual.observed.clone(), expected: usual.expected.clone(), ..finding }
                }
                _ => inquiry.with_figures(finding, gives, least),
            }
        };
        let (itself, own_code) = (endpoint.part(), code(Some(endpoint.part().kind), Trouble::Seen(symptom)));
        let on_bridges =
            |bridges: &[&str]| bridges.iter().map(|bridge| Part::pcie(&endpoint.node_name, bridge)).collect_vec();
        let turn_off = |bridges: &[&str]| {
            let commands = bridges.iter().map(|bridge| format!("-s {bridge} ECAP_ACS+6.w=0")).join(" ");
            format!("as root run `setpci {commands}`, and turn off ACS in the BIOS so that it lasts; {IN_A_VM}")
        };
        let [redirecting, unread] = [Some(true), None].map(|acs| inquiry.bridges(id, acs));
        let other_card = contrasts.other_card.map(score);
        let degraded = endpoint
            .gpus
            .iter()
            .find_map(|&gpu| Some((gpu, inquiry.cluster.inventory.gpus[gpu].link_shortfall.as_ref()?)));

        if symptom == Symptom::Corrupts {
            finding(own_code, "", vec![itself])
        } else if let Some((gpu, shortfall)) = degraded {
            let link = on_bridges(&[shortfall.path.bridge.as_deref().unwrap_or(inquiry.address(gpu))]);
            finding(Code::GpuLinkDegraded, &format!("; its PCIe link trained at {}", shortfall.path.slowest), link)
        } else if !redirecting.is_empty() && !self.is_acs_harmless {
            finding(Code::GpuAcs, "; ACS sends its traffic through the CPU", on_bridges(&redirecting))
                .advise(turn_off(&redirecting))
        } else if other_card > Some(gives * CLEARLY_BETTER) && inquiry.seats(id).all(|seat| !seat.bridges.is_empty()) {
            let way = [Some(true), Some(false), None].map(|acs| inquiry.bridges(id, acs)).concat();
            Finding {
                one_of: way.len() > 1,
                ..finding(Code::GpuSwitchBad, ", so the way between the two is at fault", on_bridges(&way))
            }
        } else if unread.is_empty() || other_card.is_some_and(|other| gives > other * CLEARLY_BETTER) {
            // Better than the way through the CPU, it does not take that way.
            finding(own_code, "", vec![itself])
        } else if self.wholly_bad.contains(&endpoint.node) {
            let why = "; so it is with each of the node's GPUs, as when ACS is on, which only root can read";
            finding(Code::GpuAcs, why, vec![Part::node(&endpoint.node_name)]).advise(turn_off(&unread))
        } else {
            let parts = [vec![itself], on_bridges(&unread)].concat();
            let finding = finding(own_code, "; ACS would look the same, and only root can read it", parts);
            let advice =
                format!("look for `SrcValid+` in `sudo lspci -vvv -s {}`; otherwise {}", unread[0], own_code.advice());
            Finding { one_of: true, ..finding.advise(advice) }
        }
    }
}
