//! Decides which flows of one test run next: first its own pattern, and then whatever the judge asks for.

use std::collections::VecDeque;
use std::time::Duration;

use itertools::Itertools;

use super::Company;
use super::audit::Governor;
use super::reruns::Reruns;
use crate::acceptance::judge::traffic::{Diagnosis, Inquiry, Questions, State};
use crate::acceptance::model::{EndpointId, Flow, ring};
use crate::acceptance::plan::Pairs;
use crate::acceptance::plan::workload::{Scoring, Shape};
use crate::acceptance::protocol::{Pattern, Traffic};
use crate::acceptance::record::evidence::{Operation, Outcome};
use crate::acceptance::record::{Purpose, Round};
use crate::units::{Bytes, Percent};

/// A link that comes and goes could keep the questions coming for ever.
const MOST_BATCHES: usize = 300;
/// Planned rounds pause once this many have had failures, since each failure waits seconds for its timeout.
const FIRST_PATIENCE: usize = 2;
const MOST_PATIENCE: usize = 16;
/// So few flows run one at a time, which takes under a second and rests on no table.
const FEW_ALONE: usize = 32;
const STRICT_TRIALS: usize = 16;
const LARGEST_LIGHT_MESSAGE: Bytes = Bytes::kib(64);

/// Flows that are to run at once.
pub struct Order {
    pub flows: Vec<Flow>,
    pub traffic: Traffic,
    pub purpose: Purpose,
}

impl Order {
    pub fn is_light(&self) -> bool {
        self.traffic.size <= LARGEST_LIGHT_MESSAGE && !self.traffic.is_load()
    }
}

pub enum Step {
    Round(Order),
    /// Look at the error counters before going on.
    ReadCounters,
    /// Something is wrong, so see whether the switches follow their tables before going by them.
    CheckRouting,
}

pub struct Campaign<'a> {
    pub inquiry: Inquiry<'a>,
    /// The most flows that the plan allows at once.
    most_at_once: usize,
    /// After a resume or a retest, each endpoint has to show that what it did before still holds.
    is_continued: bool,
    can_open_ahead: bool,
    /// The flows of a pattern that follows the routes. They take long to choose, so they are chosen once.
    routed_flows: Option<Vec<Flow>>,
    planned: VecDeque<Order>,
    asked: VecDeque<Order>,
    /// Whether `asked` is dropped once the budget for reruns is spent.
    asked_on_budget: bool,
    intervals_left: u32,
    counters_are_due: bool,
    failed_rounds: usize,
    patience: usize,
    batches: usize,
    reruns: Reruns,
    governor: Governor,
    /// Steps that are taken once.
    has_checked_routing: bool,
    has_sought_rails: bool,
    has_repeated_load: bool,
}

impl<'a> Campaign<'a> {
    pub fn new(inquiry: Inquiry<'a>, budget: Option<Duration>, is_continued: bool) -> Self {
        let transfers = inquiry.field.endpoints.iter().map(|endpoint| endpoint.ports.len()).max().unwrap_or(1).max(1);
        let limit = inquiry.cluster.plan.limits.flows_at_once;
        let mut campaign = Self {
            most_at_once: limit.map_or(usize::MAX, |most| (most.0 as usize / transfers).max(1)),
            is_continued,
            can_open_ahead: inquiry.cluster.can_open_ahead(),
            routed_flows: match &inquiry.test.shape {
                Shape::Pairs(pairs @ (Pairs::Cover | Pairs::Spread)) => {
                    Some(inquiry.field.flows(&inquiry.networks(), pairs, &|_| true))
                }
                _ => None,
            },
            planned: VecDeque::new(),
            asked: VecDeque::new(),
            asked_on_budget: false,
            intervals_left: 0,
            counters_are_due: false,
            failed_rounds: 0,
            patience: FIRST_PATIENCE,
            batches: 0,
            governor: Governor::default(),
            reruns: Reruns::new(budget, inquiry.cluster.nodes.len()),
            has_checked_routing: inquiry.field.routed_map().is_none() || inquiry.field.switches.are_counted,
            has_sought_rails: false,
            has_repeated_load: false,
            inquiry,
        };
        campaign.plan();
        campaign
    }

    fn plan(&mut self) {
        let (inquiry, traffic) = (&self.inquiry, self.inquiry.test.traffic);
        let planned = match &inquiry.test.shape {
            Shape::Pairs(_) => self.pack(self.unmeasured(&|_| true), Company::Rails, traffic, Purpose::Planned),
            Shape::Sweep { sizes, .. } => {
                let rounds = self.pack(self.unmeasured(&|_| true), Company::Rails, traffic, Purpose::Planned);
                let at_size =
                    |(round, &size): (&Order, _)| self.at_once(round.flows.clone(), Traffic { size, ..traffic });
                rounds.iter().cartesian_product(sizes).map(at_size).collect()
            }
            Shape::Soak { intervals } => {
                let done = inquiry.planned_flows().into_iter().filter(|&flow| inquiry.is_in_play(flow));
                self.intervals_left =
                    intervals.saturating_sub(done.map(|flow| self.intervals_of(flow)).min().unwrap_or(u32::MAX));
                Vec::new()
            }
            Shape::Collective(_) => self.collective(),
            Shape::Incast { .. } | Shape::Bisection => {
                inquiry.networks().iter().flat_map(|ends| self.loads(ends, 2)).collect()
            }
        };
        self.planned = planned.into();
    }

    fn unmeasured(&self, is_wanted: &dyn Fn(Flow) -> bool) -> Vec<Flow> {
        let is_new =
            |flow| matches!(self.inquiry.test.shape, Shape::Sweep { .. }) || self.inquiry.ledger.get(flow).is_none();
        let is_due = |flow: Flow| is_new(flow) && self.inquiry.is_in_play(flow) && is_wanted(flow);
        match &self.routed_flows {
            Some(flows) => flows.iter().copied().filter(|&flow| is_due(flow)).collect(),
            None => self.inquiry.planned_flows_where(&is_due),
        }
    }

    fn intervals_of(&self, flow: Flow) -> u32 {
        self.inquiry
            .ledger
            .get(flow)
            .map_or(0, |entry| entry.attempts.iter().filter(|one| one.is_planned).count() as u32)
    }

    /// The first `passes` loads of one network. In a bisection each endpoint sends half way round the list; then one
    /// further, in case that was its own switch again; then a quarter, which tells a slow leaf from its partners.
    fn loads(&self, endpoints: &[EndpointId], passes: usize) -> Vec<Order> {
        let (field, count) = (&self.inquiry.field, endpoints.len());
        let flows = match &self.inquiry.test.shape {
            Shape::Incast { to, senders } => {
                let is_named =
                    |id: &&EndpointId| to.as_ref().is_none_or(|name| *field.endpoints[**id].node_name == **name);
                let into = |&to: &EndpointId| {
                    let flows = endpoints.iter().map(|&from| Flow { from, to });
                    flows.filter(|&flow| self.inquiry.is_in_play(flow)).take(*senders).collect_vec()
                };
                endpoints.iter().find(is_named).map(into).into_iter().collect_vec()
            }
            _ => [count / 2, count / 2 + 1, count / 4]
                .iter()
                .take(passes)
                .unique()
                .map(|&by| ring(endpoints, by).collect())
                .collect(),
        };
        flows.into_iter().map(|flows| self.at_once(flows, self.inquiry.test.traffic)).collect()
    }

    fn collective(&self) -> Vec<Order> {
        self.inquiry
            .collective_steps()
            .into_iter()
            .map(|flows| self.at_once(flows, self.inquiry.test.traffic))
            .collect()
    }

    fn at_once(&self, flows: Vec<Flow>, traffic: Traffic) -> Order {
        Order { flows, traffic, purpose: Purpose::Planned }
    }

    fn pack(&self, flows: Vec<Flow>, company: Company, traffic: Traffic, purpose: Purpose) -> Vec<Order> {
        let rounds = super::rounds(&self.inquiry.field, flows, company, self.most_at_once);
        rounds.into_iter().map(|flows| Order { flows, traffic, purpose }).collect()
    }

    /// May be called ahead of `record`, so that a round connects while the one before it runs. It then gives `None`
    /// where the choice depends on the outcome. With every round recorded, `is_settled`, `None` is the end.
    pub fn next(&mut self, is_settled: bool) -> Option<Step> {
        loop {
            if self.asked_on_budget && self.reruns.is_spent() {
                self.asked.clear();
            }
            let is_paused =
                self.failed_rounds >= self.patience && !self.planned.is_empty() && self.batches < MOST_BATCHES;
            if let Some(mut order) =
                self.asked.pop_front().or_else(|| if is_paused { None } else { self.planned.pop_front() })
            {
                let is_search = matches!(order.purpose, Purpose::FindRail | Purpose::Contrast);
                order.flows.retain(|&flow| is_search || self.inquiry.is_in_play(flow));
                match order.flows.is_empty() {
                    true => continue,
                    false => return Some(Step::Round(order)),
                }
            }
            if !is_settled {
                return None;
            }
            if std::mem::take(&mut self.counters_are_due) {
                return Some(Step::ReadCounters);
            }
            if self.intervals_left > 0 {
                self.plan_interval();
                continue;
            }
            if !self.has_checked_routing && self.inquiry.has_bad_flows() {
                self.has_checked_routing = true;
                return Some(Step::CheckRouting);
            }
            self.batches += 1;
            if self.batches > MOST_BATCHES || !self.follow_up(is_paused) {
                return None;
            }
        }
    }

    /// Whether the round may start by the clock, and so be cut short. A flow that is leaves no entry, and is planned
    /// again. None that counts as alone may, since the clocks are not exact.
    pub fn can_book(&self, order @ Order { flows, traffic, purpose }: &Order) -> bool {
        (*purpose, traffic.pattern) == (Purpose::Planned, Pattern::Stream { window: None, in_step: false })
            && matches!(self.inquiry.test.shape, Shape::Pairs(_))
            && traffic.operation != Operation::Send
            && traffic.memory.is_host()
            && order.is_light()
            && flows.len() > 1
            && self.can_open_ahead
    }

    /// The next round, if it is settled and may start by the clock.
    pub fn bookable(&self) -> Option<&Order> {
        self.planned
            .front()
            .filter(|order| self.asked.is_empty() && self.failed_rounds < self.patience && self.can_book(order))
    }

    pub fn next_bookable(&mut self) -> Option<Order> {
        let inquiry = &self.inquiry;
        self.planned.front_mut()?.flows.retain(|&flow| inquiry.is_in_play(flow));
        self.bookable()?;
        self.planned.pop_front()
    }

    /// The ring closes around endpoints that have dropped out, so that their neighbours go on sending and receiving.
    fn plan_interval(&mut self) {
        let Shape::Soak { intervals } = self.inquiry.test.shape else { return };
        let flows = self.inquiry.planned_flows().into_iter().filter(|&flow| self.intervals_of(flow) < intervals);
        self.planned.push_back(self.at_once(flows.collect(), self.inquiry.test.traffic));
        self.intervals_left -= 1;
        self.counters_are_due = self.intervals_left > 0;
    }

    /// Queues the most pressing of what is left to do, and tells whether there was anything.
    fn follow_up(&mut self, is_paused: bool) -> bool {
        let thresholds = self.inquiry.thresholds();
        let diagnosis = self.inquiry.diagnose(&thresholds);
        let traffic = self.inquiry.test.retrial();
        let together = |flows: Vec<Flow>, purpose| {
            let company = if purpose == Purpose::Planned { Company::Rails } else { Company::Nodes(usize::MAX) };
            Some(self.pack(flows, company, traffic, purpose)).filter(|all| !all.is_empty())
        };

        let urgent = together(diagnosis.questions[0].together.iter().copied().collect(), Purpose::Question);
        if is_paused && urgent.is_none() {
            let mut planned = std::mem::take(&mut self.planned);
            planned.iter_mut().for_each(|order| order.flows.retain(|&flow| !diagnosis.is_blocked(flow)));
            (self.planned, self.failed_rounds, self.patience) = (planned, 0, MOST_PATIENCE.min(2 * self.patience));
            return true;
        }
        let (mut has_sought_rails, mut has_repeated_load) = (self.has_sought_rails, self.has_repeated_load);
        let needed = urgent
            .or_else(|| {
                let is_due = !std::mem::replace(&mut has_sought_rails, true);
                together(if is_due { self.inquiry.rail_questions() } else { Vec::new() }, Purpose::FindRail)
            })
            .or_else(|| {
                let is_pairs = matches!(self.inquiry.test.shape, Shape::Pairs(_));
                together(self.unmeasured(&|flow| is_pairs && !diagnosis.is_blocked(flow)), Purpose::Planned)
            })
            .or_else(|| {
                let since = if self.is_continued { self.inquiry.carried_until } else { 0 };
                together(self.inquiry.stand_ins(&diagnosis, since), Purpose::Question)
            })
            .or_else(|| {
                let is_due = !std::mem::replace(&mut has_repeated_load, true)
                    && matches!(self.inquiry.test.shape, Shape::Incast { .. } | Shape::Bisection);
                let (short, networks) =
                    (if is_due { self.inquiry.short_of_full_load() } else { Vec::new() }, self.inquiry.networks());
                Some(short.into_iter().flat_map(|at| self.loads(&networks[at], 3)).collect_vec())
                    .filter(|all| !all.is_empty())
            })
            .or_else(|| Some(self.collective()).filter(|steps| !steps.is_empty()))
            .or_else(|| together(self.inquiry.further_partners(&thresholds), Purpose::Question));

        let mut reruns = self.reruns.clone();
        let on_budget = needed.is_none() && !reruns.is_spent();
        let orders = needed
            .or_else(|| self.reruns_for(&diagnosis, &mut reruns))
            .or_else(|| self.reruns_for(&self.inquiry.diagnose(&self.inquiry.usual_thresholds()?), &mut reruns))
            .or_else(|| self.strict_ordering(&diagnosis))
            .or_else(|| {
                let flows = self.inquiry.contrast_questions(&diagnosis);
                Some(self.pack(flows, Company::Nodes(1), traffic, Purpose::Contrast))
                    .filter(|orders| !orders.is_empty())
            });
        (self.has_sought_rails, self.has_repeated_load, self.reruns) = (has_sought_rails, has_repeated_load, reruns);
        let Some(orders) = orders else { return false };
        match orders[0].purpose {
            Purpose::Planned => self.planned = orders.into(),
            _ => (self.asked, self.asked_on_budget) = (orders.into(), on_budget),
        }
        true
    }

    /// The locator's questions go first, since a culprit explains many slow flows at a stroke.
    fn reruns_for(&self, diagnosis: &Diagnosis<'_>, reruns: &mut Reruns) -> Option<Vec<Order>> {
        let Questions { isolated, together } = &diagnosis.questions[1];
        let (field, traffic) = (&self.inquiry.field, self.inquiry.test.retrial());
        let pack = |flows: Vec<Flow>, concurrency| {
            let is_many = concurrency == 1 && flows.len() > FEW_ALONE;
            match is_many && flows.iter().all(|&flow| field.is_path_certain(flow)) {
                true => self.pack(flows, Company::Nodes(usize::MAX), traffic, Purpose::Isolated),
                false => self.pack(flows, Company::Nodes(concurrency), traffic, Purpose::Question),
            }
        };
        let mut orders = pack(isolated.iter().copied().collect(), 1);
        // These clear the partners of the flows that ran alone, so they come after.
        orders.extend(pack(together.iter().copied().collect(), usize::MAX));
        if orders.is_empty() {
            let shortfall = |flow, score| score / diagnosis.scene.thresholds.of_flow(flow);
            let crowded = diagnosis
                .entries(State::Crowded)
                .map(|entry| (entry.flow, shortfall(entry.flow, entry.latest().score())));
            let (flows, concurrency) = reruns.next(crowded.collect(), diagnosis.slow_alone());
            orders = pack(flows, concurrency);
        }
        orders.truncate(reruns.afford(orders.len()));
        Some(orders).filter(|orders| !orders.is_empty())
    }

    fn strict_ordering(&self, diagnosis: &Diagnosis<'_>) -> Option<Vec<Order>> {
        let test = self.inquiry.test;
        let is_due =
            test.is_one_way_rate() && test.scoring == Scoring::Rate && !self.inquiry.has_tried_strict_ordering();
        let flows = diagnosis.telling_flows().filter(|_| is_due).take(STRICT_TRIALS).unique().collect();
        let orders = self.pack(
            flows,
            Company::Nodes(1),
            Traffic { relaxed_ordering: false, ..test.traffic },
            Purpose::StrictOrdering,
        );
        Some(orders).filter(|orders| !orders.is_empty())
    }

    /// The inquiry has to be given the round as well.
    pub fn account(&mut self, round: &Round) {
        let is_failure = |outcome: &Outcome| matches!(outcome, Outcome::Failed { fault, .. } if !fault.kind.is_local());
        let has_failed = round.transfers().any(|(_, outcome)| is_failure(&outcome));
        self.failed_rounds += usize::from(has_failed && round.purpose == Purpose::Planned);
        if self.audit(round.purpose).is_some() {
            self.governor.account(round);
        }
        // A timeout says nothing of how long reruns take.
        if !has_failed {
            self.reruns.account(round.purpose, round.transfer_count(), round.took);
        }
    }

    /// For how much of the time a round's sinks check the data as it comes. Only a soak's intervals do.
    pub fn audit(&self, purpose: Purpose) -> Option<Percent> {
        let is_interval = purpose == Purpose::Planned && matches!(self.inquiry.test.shape, Shape::Soak { .. });
        is_interval.then(|| self.governor.duty())
    }

    pub fn rounds_left(&self) -> usize {
        self.planned.len() + self.asked.len() + self.intervals_left as usize
    }
}
