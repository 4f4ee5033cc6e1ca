//! What has become slower in a run that cannot be asked to measure again.

use itertools::Itertools;

use super::Floor;
use super::figures::{Reading, Scoring, by_port, readings};
use crate::acceptance::judge::finding::{Code, Finding, Status};
use crate::acceptance::judge::judgement::Judgement;
use crate::acceptance::record::evidence::{Role, TestName};
use crate::hosts::hostset;
use crate::stats::median;
use crate::text::counted;

struct Comparison<'a> {
    record: &'a Judgement,
    test: TestName,
    scoring: Scoring,
    floors: &'a [[Option<Floor>; 2]],
    flows: Vec<[Vec<&'a Reading>; 2]>,
}

/// `floors` are those of the record's ports.
pub fn judge(record: &Judgement, test: TestName, floors: &[[Option<Floor>; 2]]) -> Vec<Finding> {
    let Some(scoring) = Scoring::of(test) else { return Vec::new() };
    let readings = readings(record, test);
    let comparison = Comparison { record, test, scoring, floors, flows: by_port(&readings, floors.len(), scoring) };
    let fallen = readings.iter().filter(|flow| comparison.has_fallen(flow)).collect_vec();
    let avoiding = |ports: &[usize]| {
        fallen.iter().copied().filter(|flow| !flow.ports.iter().any(|port| ports.contains(port))).collect_vec()
    };
    let suspects = (0..floors.len()).filter(|&port| comparison.is_suspect(port)).collect_vec();
    // In a sample, all of a port's flows may cross one uplink. Then other flows fall too.
    let is_only_fall = suspects.len() == 1 && avoiding(&suspects).is_empty();
    let blamed = suspects.into_iter().filter(|&port| is_only_fall || comparison.met_everyone(port)).collect_vec();

    let mut findings = blamed.iter().map(|&port| comparison.blame(port)).collect_vec();
    findings.extend(comparison.unexplained(&avoiding(&blamed)));
    let judged = (0..floors.len()).filter(|&port| Role::BOTH.iter().any(|&r| comparison.best(port, r).is_some()));
    if let (true, ports @ 1..) = (findings.is_empty(), judged.count()) {
        let message = format!("{test}: none of {} has become slower", counted(ports, "port"));
        findings.push(Finding::of(Code::HistoryHeld, Status::Pass, message));
    }
    findings.into_iter().update(|finding| finding.test = Some(test)).collect()
}

impl Comparison<'_> {
    fn telling(&self, port: usize, role: Role) -> impl Iterator<Item = &Reading> {
        self.flows[port][role as usize].iter().copied().filter(move |flow| flow.tells_of(port))
    }

    fn best(&self, port: usize, role: Role) -> Option<(f64, &Floor)> {
        let best = self.telling(port, role).map(|flow| flow.score).reduce(f64::max);
        best.zip(self.floors[port][role as usize].as_ref())
    }

    /// The roles in which even its best flow is too slow.
    fn falls(&self, port: usize) -> impl Iterator<Item = (Role, f64, &Floor)> {
        let both = Role::BOTH.into_iter().filter_map(move |role| Some((role, self.best(port, role)?)));
        both.filter(|(_, (best, floor))| *best < floor.best).map(|(role, (best, floor))| (role, best, floor))
    }

    fn has_fallen(&self, flow: &Reading) -> bool {
        let [from, to] = Role::BOTH.map(|role| self.floors[flow.ports[role as usize]][role as usize].as_ref());
        let is_end_down = |role: Role| {
            let port = flow.ports[role as usize];
            let is_low = self.floors[port][role as usize].as_ref().is_some_and(|floor| flow.score < floor.best);
            is_low && flow.tells_of(port) && self.falls(port).any(|fall| fall.0 == role)
        };
        from.zip(to).is_some_and(|(from, to)| flow.score < from.any.min(to.any))
            || Role::BOTH.into_iter().any(is_end_down)
    }

    /// Whether it fell with partners that did better with others.
    fn is_suspect(&self, port: usize) -> bool {
        let has_witness = |role: Role, partner_role: Role, floor: &Floor| {
            let mut partners = self.telling(port, role).map(|flow| &self.flows[flow.partner_of(port)]);
            partners.any(|flows| flows[partner_role as usize].iter().any(|flow| flow.score >= floor.best))
        };
        // In a ring, a partner's only other flow goes the other way.
        let is_between = self.falls(port).filter(|&(role, _, floor)| has_witness(role, role, floor)).count() == 2;
        is_between || self.falls(port).any(|(role, _, floor)| has_witness(role, role.other(), floor))
    }

    fn partners(&self, port: usize) -> usize {
        self.flows[port].iter().flatten().map(|flow| flow.partner_of(port)).unique().count()
    }

    fn met_everyone(&self, port: usize) -> bool {
        let on_rail = self.record.ports.iter().zip(&self.flows).filter(|(other, flows)| {
            other.rail == self.record.ports[port].rail && flows.iter().any(|flows| !flows.is_empty())
        });
        self.partners(port) + 1 >= on_rail.count()
    }

    fn blame(&self, port: usize) -> Finding {
        let (name, scoring) = (&self.record.ports[port].name, self.scoring);
        let falls = self.falls(port).take(if scoring.is_symmetric { 1 } else { 2 }).collect_vec();
        let describe = |&(role, best, floor): &(Role, f64, &Floor)| {
            let verb = if scoring.is_symmetric { "gives" } else { ["sends", "receives"][role as usize] };
            format!("{verb} {} (usually {})", scoring.show(best), scoring.show(floor.usual))
        };
        let (figures, Floor { best, source, .. }) = (falls.iter().map(describe).join(" and "), falls[0].2);
        let message = format!(
            "{}: {} {figures}, against {source}; the limit is {}",
            self.test,
            name.local(),
            scoring.show(*best)
        );
        Finding::of(Code::PortSlower, Status::Fail, message).on_port(name)
    }

    /// Falls that no one port accounts for, as when an uplink or every port is slower.
    fn unexplained(&self, flows: &[&Reading]) -> Option<Finding> {
        let now = median(flows.iter().map(|flow| flow.score))?;
        let floors =
            flows.iter().flat_map(|flow| (0..2).filter_map(|role| self.floors[flow.ports[role]][role].as_ref()));
        let (usual, source) = (median(floors.clone().map(|floor| floor.usual))?, &floors.clone().next()?.source);
        let by_port = flows.iter().flat_map(|flow| flow.ports).counts();
        // Scattered single readings may be bad luck.
        let is_sure = by_port.iter().any(|(&port, &fallen)| fallen > 1 && 4 * fallen > self.partners(port));
        let nodes = hostset::fold(by_port.keys().map(|&port| &self.record.ports[port].name.node));
        let message = format!(
            "{}: {} among {nodes} gave {} (usually {}), against {source}; no one port accounts for it",
            self.test,
            counted(flows.len(), "pair"),
            self.scoring.show(now),
            self.scoring.show(usual)
        );
        Some(Finding::of(Code::PairsSlower, if is_sure { Status::Fail } else { Status::Warn }, message))
    }
}
