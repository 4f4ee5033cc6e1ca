//! Many flows at once, judged by their total: several nodes into one, and every node across the fabric.

use std::time::Duration;

use itertools::Itertools;

use super::field::Field;
use super::series::Series;
use super::suite::Test;
use super::testbed::{Roster, Testbed};
use super::{Next, Stage, Window};
use crate::ceiling::Limit;
use crate::diagnose::End;
use crate::evidence::{EndId, Flow, Outcome, Reading, TestName};
use crate::finding::{Check, Finding, Status};
use crate::judgement::Measurement;
use crate::schedule;
use crate::text::counted;
use crate::units::Gbps;

/// Jain's index is 1 when all shares are equal, and 0.8 when one sender in five gets nothing.
const FAIR: f64 = 0.8;

pub struct Load {
    series: Series,
    is_expected: bool,
    /// Whether PCIe, rather than the link, limits each end.
    is_slot_bound: Vec<bool>,
}

/// A window in which every flow gave a rate.
struct Total {
    flows: Vec<Flow>,
    rates: Vec<Gbps>,
    sum: Gbps,
}

impl Load {
    pub fn incast(testbed: &Testbed, test: &Test, field: Field, to: Option<&str>, senders: usize) -> Self {
        let into_one = |ends: &[EndId]| {
            let to = ends.iter().copied().find(|&end| to.is_none_or(|name| *field.ends[end].node_name == *name))?;
            let others = ends.iter().copied().filter(|&end| field.ends[end].node != field.ends[to].node);
            Some(others.take(senders).map(|from| Flow { from, to }).collect())
        };
        let windows = field.networks().iter().filter_map(|ends| into_one(ends)).collect();
        Self::new(testbed, test, field, windows)
    }

    /// Each node sends half way round the list. A second pass goes one further, in case that was its own switch again.
    pub fn bisection(testbed: &Testbed, test: &Test, field: Field) -> Self {
        let halfway =
            |ends: Vec<EndId>| [0, 1].map(|further| schedule::ring(&ends, ends.len() / 2 + further).collect());
        let windows = field.networks().into_iter().flat_map(halfway).collect();
        Self::new(testbed, test, field, windows)
    }

    fn new(testbed: &Testbed, test: &Test, field: Field, windows: Vec<Vec<Flow>>) -> Self {
        let is_slot_bound = |end| {
            let mut ceilings = field.ports(end).iter().filter_map(|&port| testbed.inventory.ports[port].ceiling);
            ceilings.any(|ceiling| ceiling.limited_by() == Limit::Pcie)
        };
        Self {
            is_expected: testbed.wanted.iter().any(|node| node.expect.bisection.is_some()),
            is_slot_bound: (0..field.ends.len()).map(is_slot_bound).collect(),
            series: Series::new(test, field, windows.into_iter().map(|flows| Window { flows, traffic: test.traffic })),
        }
    }

    fn end(&self, end: EndId) -> &End {
        &self.series.field.ends[end]
    }

    /// The sum over the flows of a figure of their weaker ends.
    fn weaker_sum(&self, flows: &[Flow], figure: impl Fn(&End) -> Option<f64>) -> Option<Gbps> {
        flows.iter().map(|flow| Some(Gbps(figure(self.end(flow.from))?.min(figure(self.end(flow.to))?)))).sum()
    }

    fn judge_incast(&self, total: &Total) -> Finding {
        let to = total.flows[0].to;
        let (sink, fairness) = (self.end(to), fairness(&total.rates));
        let least =
            |figure: fn(&End) -> Option<f64>| Some(self.weaker_sum(&total.flows, figure)?.min(Gbps(figure(sink)?)));
        let (lowest, highest) =
            total.rates.iter().fold((total.sum, Gbps(0.0)), |(low, high), &rate| (low.min(rate), high.max(rate)));
        let senders = counted(total.flows.len(), "sender");
        let mut message = format!("incast: {} {} took {} from {senders}", sink.node_name, sink.label, total.sum);
        let is_short = least(mark).is_some_and(|mark| total.sum < mark);
        if let Some(ceiling) = sink.ceiling {
            message += &format!(", {:.0}% of its ceiling", 100.0 * total.sum.0 / ceiling);
            if mark(sink).is_some_and(|mark| total.sum.0 >= mark) {
                message += if self.is_slot_bound[to] { ", so its slot is full" } else { ", so its link is full" };
            }
        }
        message += &format!("; {lowest} to {highest} each, fairness {fairness:.2}");
        if !is_short && fairness >= FAIR {
            return Finding::new(Check::Congestion, Status::Pass, message);
        }
        Finding::new(Check::Congestion, Status::Warn, message).advise(
            "senders behind one uplink share its turn, which is normal; on RoCE check PFC and ECN, and the traffic class",
        )
    }

    fn judge_bisection(&self, total: &Total) -> Finding {
        let (nodes, each) = (counted(total.flows.len(), "node"), total.sum * (1.0 / total.flows.len() as f64));
        let mut message = format!("bisection: {nodes} sending at once gave {}, or {each} each", total.sum);
        if let Some(ceiling) = self.weaker_sum(&total.flows, |end| end.ceiling) {
            message += &format!(", {:.0}% of the ceiling", 100.0 * (total.sum / ceiling));
        }
        let Some(least) = self.weaker_sum(&total.flows, mark) else {
            let finding = Finding::new(Check::Congestion, Status::Warn, message + ", and nothing judged that");
            return finding.advise("set expect.bisection to a rate for each port");
        };
        if total.sum >= least {
            return Finding::new(Check::Congestion, Status::Pass, message);
        }
        let status = if self.is_expected { Status::Fail } else { Status::Warn };
        Finding::new(Check::Congestion, status, format!("{message}; expected at least {least}")).advise(
            "compare with the fabric's oversubscription; then look for missing or slow uplinks with `shakedown fabric`, \
             and check the routing engine",
        )
    }
}

fn mark(end: &End) -> Option<f64> {
    Some(end.mark.as_ref()?.fail_below)
}

fn fairness(rates: &[Gbps]) -> f64 {
    let (sum, squares) =
        rates.iter().fold((0.0, 0.0), |(sum, squares), rate| (sum + rate.0, squares + rate.0 * rate.0));
    sum * sum / (squares * rates.len() as f64)
}

fn total((window, outcomes): &(Window, Vec<Outcome>)) -> Option<Total> {
    let rate = |outcome: &Outcome| match outcome {
        Outcome::Read { reading: Reading::Rate { rate, .. }, .. } => Some(*rate),
        _ => None,
    };
    let rates: Vec<Gbps> = outcomes.iter().map(rate).collect::<Option<_>>()?;
    Some(Total { flows: window.flows.clone(), sum: rates.iter().copied().sum(), rates })
}

impl Stage for Load {
    fn field(&self) -> &Field {
        &self.series.field
    }

    fn next(&mut self, _is_settled: bool) -> Option<Next> {
        self.series.next()
    }

    fn record(&mut self, window: Window, outcomes: Vec<Outcome>, _took: Duration) {
        self.series.done.push((window, outcomes));
    }

    fn windows_left(&self) -> usize {
        self.series.waiting.len()
    }

    fn withdraw(&mut self, roster: &Roster) {
        self.series.withdraw(roster);
    }

    fn conclude(self: Box<Self>, _is_finished: bool) -> (Vec<Finding>, Vec<Measurement>) {
        let (mut findings, mut measurements) = (self.series.mishaps(), Vec::new());
        for (_, passes) in &self.series.done.iter().chunk_by(|(window, _)| self.end(window.flows[0].to).network) {
            let sum = |pass| total(pass).map_or(0.0, |total| total.sum.0);
            let Some(worst) = passes.min_by(|a, b| sum(a).total_cmp(&sum(b))) else { continue };
            let finding = total(worst).map(|total| match self.series.test.name {
                TestName::Incast => self.judge_incast(&total),
                _ => self.judge_bisection(&total),
            });
            let status = finding.as_ref().map_or(Status::Inconclusive, |finding| finding.status);
            let flows = worst.0.flows.iter().zip(&worst.1);
            measurements.extend(flows.map(|(&flow, outcome)| self.series.measurement(flow, outcome, status)));
            findings.extend(finding);
        }
        (findings, measurements)
    }
}
