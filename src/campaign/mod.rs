//! Decides what to measure next from the evidence so far. It does no I/O, and reads no clock.

mod budget;
mod ends;
mod field;
mod load;
mod matrix;
mod rails;
mod remarks;
mod reruns;
mod rewrite;
mod series;
mod soak;
mod subjects;
mod suite;
mod sweep;
mod switches;
mod testbed;
mod unpaired;

use std::collections::VecDeque;
use std::time::Duration;

pub use budget::fit_to_budget;
pub use ends::{BOTH_WAYS, SMALLEST_JUDGED};
use field::Field;
pub use rewrite::{choose_pairs, spelled_out};
pub use suite::{Kind, Size, Test, planned_tests};
use testbed::Roster;
pub use testbed::Testbed;

use crate::event::Rounds;
use crate::evidence::{Fault, Flow, Outcome, Reading, Role};
use crate::finding::{Finding, Status};
use crate::judgement::{Measurement, PortRecord, TestRecord};
use crate::node::NodeId;
use crate::protocol::measure::{Route, Traffic};

/// One direction between two ports, as its agents are to be told. Arrays are indexed by `Role`.
pub struct Transfer {
    pub nodes: [NodeId; 2],
    pub routes: [Route; 2],
    pub traffic: Traffic,
}

pub enum Step {
    /// Transfers that run at once. One that cannot even be addressed is a fault from the start.
    Round(Vec<Result<Transfer, Fault>>),
    /// Look at the error counters before going on.
    ReadCounters,
}

/// Flows that run at once.
struct Window {
    flows: Vec<Flow>,
    traffic: Traffic,
}

enum Next {
    Window(Window),
    ReadCounters,
}

/// One test under way.
trait Stage {
    fn field(&self) -> &Field;

    /// While `is_settled` is false some windows have not been recorded, and `None` only means "not yet".
    fn next(&mut self, is_settled: bool) -> Option<Next>;

    /// Windows are recorded in the order in which they were given out, with an outcome for each flow.
    fn record(&mut self, window: Window, outcomes: Vec<Outcome>, took: Duration);

    fn windows_left(&self) -> usize;

    /// Takes out the ends that the roster no longer has.
    fn withdraw(&mut self, roster: &Roster);

    /// Tells later tests what this one found out about the ports.
    fn hand_over(&self, _roster: &mut Roster) {}

    fn conclude(self: Box<Self>, is_finished: bool) -> (Vec<Finding>, Vec<Measurement>);
}

struct Started {
    test: Test,
    stage: Box<dyn Stage>,
    windows: usize,
    took: Duration,
    is_finished: bool,
}

#[derive(Default)]
pub struct Conclusion {
    pub findings: Vec<Finding>,
    pub measurements: Vec<Measurement>,
    pub tests: Vec<TestRecord>,
    pub ports: Vec<PortRecord>,
}

pub struct Campaign<'a> {
    testbed: &'a Testbed,
    roster: Roster,
    waiting: VecDeque<Test>,
    started: Vec<Started>,
    /// Windows that were given out, with how many transfers each of their flows became.
    in_flight: VecDeque<(Window, Vec<usize>)>,
}

impl<'a> Campaign<'a> {
    pub fn new(testbed: &'a Testbed) -> Self {
        let waiting = testbed.tests.clone().into();
        Self { testbed, roster: Roster::new(testbed), waiting, started: Vec::new(), in_flight: VecDeque::new() }
    }

    /// May be called ahead of `record`, so that a round connects while the one before it runs. It then gives `None`
    /// where the choice depends on the outcome. With every round recorded, `None` is the end.
    pub fn next(&mut self) -> Option<Step> {
        let is_settled = self.in_flight.is_empty();
        loop {
            if let Some(current) = self.started.last_mut().filter(|current| !current.is_finished) {
                match current.stage.next(is_settled) {
                    Some(Next::ReadCounters) => return Some(Step::ReadCounters),
                    Some(Next::Window(window)) => {
                        let field = current.stage.field();
                        let transfers = |&flow| field.transfers(self.testbed, flow, window.traffic);
                        let by_flow: Vec<_> = window.flows.iter().map(transfers).collect();
                        self.in_flight.push_back((window, by_flow.iter().map(Vec::len).collect()));
                        return Some(Step::Round(by_flow.into_iter().flatten().collect()));
                    }
                    None if !is_settled => return None,
                    None => {
                        current.is_finished = true;
                        current.stage.hand_over(&mut self.roster);
                    }
                }
            }
            let test = self.waiting.pop_front()?;
            let stage = self.begin(&test);
            self.started.push(Started { test, stage, windows: 0, took: Duration::ZERO, is_finished: false });
        }
    }

    fn begin(&self, test: &Test) -> Box<dyn Stage> {
        let (field, subject) = (Field::new(self.testbed, &self.roster, test), subjects::of(self.testbed, test));
        match &test.kind {
            Kind::Matrix { pairs, .. } => Box::new(matrix::Matrix::new(self.testbed, test, field, subject, pairs)),
            Kind::Soak { intervals } => Box::new(soak::Soak::new(self.testbed, test, field, subject, *intervals)),
            Kind::Sweep { pairs, sizes } => Box::new(sweep::Sweep::new(test, field, pairs.as_ref(), sizes)),
            Kind::Incast { to, senders } => {
                Box::new(load::Load::incast(self.testbed, test, field, to.as_deref(), *senders))
            }
            Kind::Bisection => Box::new(load::Load::bisection(self.testbed, test, field)),
        }
    }

    /// Takes the oldest round's outcomes, one for each transfer.
    pub fn record(&mut self, outcomes: Vec<Outcome>, took: Duration) {
        let (Some((window, counts)), Some(current)) = (self.in_flight.pop_front(), self.started.last_mut()) else {
            return;
        };
        let (mut outcomes, both_ways) = (outcomes.into_iter(), current.stage.field().both_ways);
        let by_flow = counts.into_iter().map(|count| combine(outcomes.by_ref().take(count), both_ways)).collect();
        current.windows += 1;
        current.took += took;
        current.stage.record(window, by_flow, took);
    }

    pub fn lose(&mut self, node: NodeId) {
        self.roster.lose(self.testbed, node);
        if let Some(current) = self.started.last_mut() {
            current.stage.withdraw(&self.roster);
        }
    }

    pub fn progress(&self) -> Option<Rounds> {
        let Started { test, stage, windows, took, .. } = self.started.last()?;
        Some(Rounds { test: test.name, done: *windows, left: stage.windows_left() + self.in_flight.len(), took: *took })
    }

    pub fn has_measured(&self) -> bool {
        self.started.iter().any(|test| test.windows > 0)
    }

    /// `went_down` lists the inventory's ports that have lost their link, which is then the one finding about them.
    pub fn conclude(self, went_down: &[usize]) -> Conclusion {
        let mut down = Roster::new(self.testbed);
        went_down.iter().for_each(|&port| down.is_out[port] = true);
        let ports = self.roster.rails.iter().enumerate().map(|(port, &rail)| self.testbed.port_record(port, rail));
        let mut conclusion = Conclusion { ports: ports.collect(), ..Conclusion::default() };
        for Started { test, mut stage, windows, took, is_finished } in self.started {
            stage.withdraw(&down);
            let unpaired = unpaired::findings(self.testbed, &test, stage.field());
            let (mut findings, measurements) = stage.conclude(is_finished);
            if !is_finished {
                findings.retain(|finding| finding.status != Status::Pass);
                findings.push(test.finding(Status::Inconclusive, "was interrupted"));
            } else if findings.is_empty() {
                findings.push(test.finding(Status::Inconclusive, "had no two usable ports to measure between"));
            } else {
                findings.extend(unpaired);
            }
            remarks::add(test.name, &mut findings, self.testbed, &conclusion.measurements);
            conclusion.findings.extend(findings);
            conclusion.measurements.extend(measurements);
            conclusion.tests.push(test.record(windows, took));
        }
        conclusion.findings.extend(self.waiting.iter().map(|test| test.finding(Status::Inconclusive, "did not run")));
        conclusion
    }
}

/// A flow's outcome from those of its transfers. With `both_ways`, every second transfer ran against the flow.
fn combine(outcomes: impl Iterator<Item = Outcome>, both_ways: bool) -> Outcome {
    let as_seen_by_flow = |(index, outcome): (usize, Outcome)| match outcome {
        Outcome::Failed { at, fault } if both_ways && index % 2 == 1 => Outcome::Failed { at: Role::other(at), fault },
        outcome => outcome,
    };
    let add = |a, b| match (a, b) {
        (Outcome::Void, _) | (_, Outcome::Void) => Outcome::Void,
        (
            Outcome::Read { reading: Reading::Rate { rate, window }, corrupt },
            Outcome::Read { reading: Reading::Rate { rate: more, .. }, corrupt: also_corrupt },
        ) => Outcome::Read {
            reading: Reading::Rate { rate: [rate, more].into_iter().sum(), window },
            corrupt: corrupt || also_corrupt,
        },
        (Outcome::Read { .. }, failed) | (failed, _) => failed,
    };
    outcomes.enumerate().map(as_seen_by_flow).reduce(add).unwrap_or(Outcome::Void)
}
