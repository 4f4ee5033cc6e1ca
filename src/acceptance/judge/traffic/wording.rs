//! How a test's figures, endpoints and thresholds are put into words.

use itertools::Itertools;

use super::Inquiry;
use super::thresholds::{Source, Thresholds};
use crate::acceptance::judge::finding::{Bound, Finding, Observed, Part};
use crate::acceptance::model::{EndpointId, Flow};
use crate::acceptance::plan::workload::Scoring;
use crate::acceptance::record::evidence::{Role, Score};
use crate::hosts::hostset;
use crate::text::first_of;
use crate::units::{Gbps, RateMark};

const PAIRS_NAMED: usize = 12;

impl Inquiry<'_> {
    pub(super) fn is_delay(&self) -> bool {
        self.test.scoring == Scoring::Delay
    }

    /// A rate is also shown in the unit that the plan uses.
    pub(super) fn show(&self, score: Score) -> String {
        let theirs = match &self.cluster.plan.expect.bandwidth {
            Some(RateMark::Rate(rate)) => rate.in_same_unit(Gbps(score)),
            _ => None,
        };
        match theirs {
            _ if score == 0.0 => "nothing".to_owned(),
            _ if self.is_delay() => format!("{:.2} us", 1.0 / score),
            Some(theirs) => format!("{} ({theirs})", Gbps(score)),
            None => Gbps(score).to_string(),
        }
    }

    /// From the lowest figure to the highest.
    pub(super) fn range(&self, scores: impl Iterator<Item = Score>) -> String {
        let (low, high) = scores.minmax().into_option().unwrap_or_default();
        let ends = if self.is_delay() { [high, low] } else { [low, high] };
        ends.map(|score| self.show(score)).into_iter().dedup().join(" to ")
    }

    fn observed(&self, score: Score) -> Observed {
        if self.is_delay() && score > 0.0 { Observed::number(1.0 / score, "us") } else { Observed::rate(Gbps(score)) }
    }

    /// Adds the figures for programs to read.
    pub(super) fn with_figures(&self, finding: Finding, score: Score, threshold: Score) -> Finding {
        let bound = if self.is_delay() { Bound::AtMost } else { Bound::AtLeast };
        let expected = (threshold > super::ANY_READING).then(|| self.observed(threshold).bound(bound));
        Finding { expected, ..finding.seeing(self.observed(score)) }
    }

    /// Such as "expected at least 180.0 Gb/s (the plan's 180 Gb/s)".
    pub(super) fn expectation(
        &self,
        thresholds: &Thresholds,
        endpoint: EndpointId,
        role: Role,
        least: Score,
    ) -> String {
        let (own, mark) = (thresholds.of(endpoint, role), self.standards[endpoint].mark.as_ref());
        let peers = own.peers.map(|peers| self.show(peers)).unwrap_or_default();
        let source = match (&own.source, mark) {
            (Source::Other(source), _) => source.clone(),
            (Source::Peers, _) if self.is_delay() => format!("three times the {peers} of like ports"),
            (Source::Peers, mark) => {
                let besides = mark.map(|mark| format!("; the mark is {}", mark.source)).unwrap_or_default();
                format!("{:.0}% below the {peers} of like ports{besides}", 100.0 * thresholds.allowance)
            }
            (Source::Mark, Some(mark)) if own.peers > Some(least) => {
                format!("{}; like ports give {peers}", mark.source)
            }
            (Source::Mark, Some(mark)) => mark.source.clone(),
            (Source::Mark, None) => return "expected data to arrive".to_owned(),
        };
        let least =
            if self.is_delay() { format!("at most {}", self.show(least)) } else { format!("at least {}", Gbps(least)) };
        format!("expected {least} ({source})")
    }

    /// That of the endpoint which sets the flow's threshold.
    pub(super) fn expectation_of_flow(&self, thresholds: &Thresholds, flow: Flow) -> String {
        let least = thresholds.of_flow(flow);
        let distance = |role: &Role| (thresholds.of(flow.end(*role), *role).best - least).abs();
        let role = Role::BOTH.into_iter().min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(Role::Source);
        self.expectation(thresholds, flow.end(role), role, least)
    }

    fn has_rails(&self) -> bool {
        self.test.is_by_rail() && self.cluster.inventory.rails.len() > 1
    }

    /// Such as "RDMA write on rail 2".
    pub(super) fn title_at(&self, endpoint: EndpointId) -> String {
        let (title, endpoint) = (&self.test.title, &self.field.endpoints[endpoint]);
        match endpoint.rail.filter(|&rail| self.has_rails() && rail == endpoint.network) {
            Some(rail) => format!("{title} on {}", self.cluster.inventory.rails[rail]),
            None => title.clone(),
        }
    }

    pub(super) fn fold_nodes(&self, endpoints: impl IntoIterator<Item = EndpointId>) -> String {
        hostset::fold(endpoints.into_iter().map(|id| &*self.field.endpoints[id].node_name).unique())
    }

    pub(super) fn list_pairs(&self, flows: impl Iterator<Item = Flow>) -> String {
        let name = |id: EndpointId| {
            let endpoint = &self.field.endpoints[id];
            if self.has_rails() {
                format!("{} {}", endpoint.node_name, endpoint.label)
            } else {
                endpoint.node_name.to_string()
            }
        };
        first_of(PAIRS_NAMED, flows.sorted().dedup().map(|flow| format!("{} to {}", name(flow.from), name(flow.to))))
    }

    pub(super) fn blame(&self, mut finding: Finding, endpoints: impl IntoIterator<Item = EndpointId>) -> Finding {
        let endpoints = endpoints.into_iter().map(|id| &self.field.endpoints[id]).collect_vec();
        finding.ports.extend(endpoints.iter().flat_map(|endpoint| endpoint.port_names.clone()));
        finding.on_parts(endpoints.iter().map(|endpoint| endpoint.part()))
    }

    pub(super) fn path_part(&self, flow: Flow) -> Part {
        let [from, to] = flow.ends().map(|end| self.field.endpoints[end].part());
        Part::path(&from, &to)
    }

    /// The switch that these endpoints are on if that is known, and otherwise their way out.
    pub(super) fn group_part(&self, endpoints: &[EndpointId]) -> Part {
        let leaf = endpoints.iter().map(|&id| self.field.leaf(id)).all_equal_value().ok().flatten();
        match leaf.filter(|_| !self.is_delay()) {
            Some(leaf) => Part::switch(
                &self.field.switches.leaf_name(self.field.endpoints[endpoints[0]].ports[0]).unwrap_or(leaf.to_owned()),
            ),
            None => Part::uplink(endpoints.iter().map(|&id| &*self.field.endpoints[id].node_name).unique()),
        }
    }
}
