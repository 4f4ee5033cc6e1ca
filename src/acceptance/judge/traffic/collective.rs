//! The traffic of a collective, on every rail at once. As in a real one, each step goes at the pace of its slowest flow.

use itertools::Itertools;

use super::ledger::score;
use super::{Conclusion, Inquiry, Pass};
use crate::acceptance::judge::finding::{Bound, Code, Finding, Observed, Status};
use crate::acceptance::model::{Flow, ring};
use crate::acceptance::plan::workload::{Collective, Shape};
use crate::acceptance::record::evidence::{Outcome, Score};
use crate::text::counted;

const BITS_IN_A_BYTE: f64 = 8.0;
/// A flow that is this much faster than the slowest did not set the pace.
const CLEARLY_BETTER: f64 = 1.05;

/// The steps of a pattern, each at its better try.
struct Pace<'p> {
    steps: Vec<&'p Pass>,
    slowest: (Flow, Score),
    nodes: usize,
    rails: usize,
    /// In Gb/s, by the rule of nccl-tests.
    bus: Score,
    /// `None` where nothing says what it should be.
    is_met: Option<bool>,
}

/// Flows that fail outright are the locator's business.
fn rates(pass: &Pass) -> impl Iterator<Item = (Flow, Score)> {
    pass.outcomes.iter().map(|(flow, outcome)| (*flow, score(outcome))).filter(|(_, rate)| *rate > 0.0)
}

fn least(pass: &Pass) -> Score {
    rates(pass).map(|(_, rate)| rate).reduce(f64::min).unwrap_or(0.0)
}

impl Inquiry<'_> {
    /// The flows of each step that is due: all at first, and all once more if they fell short.
    pub fn collective_steps(&self) -> Vec<Vec<Flow>> {
        let Shape::Collective(collective) = self.test.shape else { return Vec::new() };
        let networks = self.networks();
        let step = |shift| {
            let flows = networks.iter().flat_map(|ends| ring(ends, shift));
            flows.filter(|&flow| self.is_in_play(flow)).collect_vec()
        };
        let shifts = collective.shifts(networks.iter().map(Vec::len).max().unwrap_or(0));
        let is_short = || self.pace(collective).is_some_and(|pace| pace.is_met == Some(false));
        let is_due = self.passes.is_empty() || self.passes.len() <= shifts.len() && is_short();
        shifts.into_iter().filter(|_| is_due).map(step).filter(|flows| !flows.is_empty()).collect()
    }

    fn pace(&self, collective: Collective) -> Option<Pace<'_>> {
        let tries = self.passes.iter().filter(|pass| least(pass) > 0.0);
        let tries =
            crate::stats::grouped(tries.map(|pass| (pass.outcomes.iter().map(|(flow, _)| *flow).collect_vec(), pass)));
        let steps =
            tries.into_values().filter_map(|tries| tries.into_iter().max_by(|a, b| least(a).total_cmp(&least(b))));
        let steps = steps.collect_vec();
        let flows = || steps.iter().flat_map(|pass| rates(pass));
        let slowest = flows().min_by(|a, b| a.1.total_cmp(&b.1))?;
        let ends = || flows().flat_map(|(flow, _)| flow.ends()).map(|end| &self.field.endpoints[end]);
        let (nodes, rails) = (ends().unique_by(|end| end.node).count(), ends().unique_by(|end| end.network).count());

        // Each step moves as much data, so their times add up.
        let rate = steps.len() as f64 / steps.iter().map(|pass| 1.0 / least(pass)).sum::<f64>();
        let bus = match collective {
            Collective::Ring => rate * rails as f64,
            // With a rank for each rail, the data for the ranks of the same node counts but takes no time.
            Collective::AllToAll => rate * (nodes * rails - 1) as f64 / (nodes * rails - rails) as f64,
        };
        let keeps_up = |(flow, rate): (Flow, Score)| {
            Some(rate >= self.mark_under_load(flow.from)?.min(self.mark_under_load(flow.to)?))
        };
        let is_met = match collective.expected(&self.cluster.plan) {
            Some(expected) => Some(bus >= expected.gbps().0),
            None => flows().map(keeps_up).try_fold(true, |all, one| Some(one? && all)),
        };
        Some(Pace { steps, slowest, nodes, rails, bus, is_met })
    }

    pub(super) fn judge_collective(&self, collective: Collective, conclusion: &mut Conclusion) {
        let Some(Pace { steps, slowest, nodes, rails, bus, is_met }) = self.pace(collective) else { return };
        let (like, each) = match collective {
            Collective::Ring => ("all-reduce", "node"),
            Collective::AllToAll => ("all-to-all", "rank"),
        };
        let absent = self
            .field
            .endpoints
            .iter()
            .zip(&self.present)
            .filter(|(end, is_present)| !end.is_spare && !**is_present)
            .count();
        let absent =
            if absent > 0 { format!(", leaving out {} that failed", counted(absent, "port")) } else { String::new() };
        let message = format!(
            "{}, on {} and {}{absent}: {:.1} GB/s of {like} bus bandwidth for each {each}, by its slowest flow, {} from {}; this is the traffic pattern, not NCCL",
            self.test.title,
            counted(nodes, "node"),
            counted(rails, "rail"),
            bus / BITS_IN_A_BYTE,
            self.show(slowest.1),
            self.list_pairs([slowest.0].into_iter()),
        );
        let expected = collective.expected(&self.cluster.plan);
        let (code, status, why) = match (is_met, expected) {
            (Some(true), _) => (Code::CollectiveHeld, Status::Pass, String::new()),
            (Some(false), Some(expected)) => {
                (Code::CollectiveShort, Status::Fail, format!("; the plan expects {expected}"))
            }
            // The fabric may have been ordered oversubscribed.
            (Some(false), None) => {
                (Code::CollectiveShort, Status::Warn, "; some flows miss their ports' marks".to_owned())
            }
            (None, _) => (Code::CollectiveUnjudged, Status::Warn, "; nothing judged that".to_owned()),
        };
        let in_bytes = |gbps: Score| Observed::number(gbps / BITS_IN_A_BYTE, "GB/s");
        let finding = Finding::of(code, status, message + &why).seeing(in_bytes(bus));
        conclusion
            .findings
            .push(Finding { expected: expected.map(|rate| in_bytes(rate.gbps().0).bound(Bound::AtLeast)), ..finding });
        let outcomes = steps.iter().flat_map(|pass| &pass.outcomes).filter(|(_, outcome)| *outcome != Outcome::Void);
        let own_status =
            |outcome| if score(outcome) > slowest.1 * CLEARLY_BETTER { status.max(Status::Skip) } else { status };
        conclusion
            .measurements
            .extend(outcomes.map(|(flow, outcome)| self.measurement(*flow, outcome, own_status(outcome))));
    }
}
