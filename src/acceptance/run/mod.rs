//! Drives the agents and writes down what they observe: connect, probe, measure, probe again. Nothing here judges.

pub mod allocation;
mod batch;
mod busy;
mod clocks;
mod ethernet;
pub mod event;
pub mod job;
mod job_search;
mod pace;
mod prepared;
mod programs;
mod rounds;
mod session;
mod setup;
mod signal;
#[cfg(test)]
mod tests;
mod transfer;
mod turn;

use std::sync::Arc;
use std::time::Duration;

pub use prepared::{Lookback, PreparedRun, Sequel};
use rounds::Pause;
use session::Session;
pub use setup::{Setup, load_plan};

use crate::acceptance::collect::switches::{self, Tools};
use crate::acceptance::judge::check::errors_so_far;
use crate::acceptance::judge::judgement::Judgement;
use crate::acceptance::judge::switches::Opening;
use crate::acceptance::judge::traffic::Roster;
use crate::acceptance::judge::{self, Past};
use crate::acceptance::model::Cluster;
use crate::acceptance::model::facts::{NodeFacts, PortFacts};
use crate::acceptance::model::topology::Switches;
use crate::acceptance::plan::workload::SwitchRequest;
use crate::acceptance::plan::workload::{Between, Extent, Test, WalkRequest, Workload, planned_tests, tries_gpus};
use crate::acceptance::record::switches::CounterReading;
use crate::acceptance::record::{Absence, Observation, Occasion, Record};
use crate::acceptance::run::event::{Event, Listener};
use crate::acceptance::schedule::Campaign;
use crate::acceptance::store::{Recorder, day_of};
use crate::hosts::node::NodeId;
use crate::os::interrupt;
use crate::remote::fleet::Departure;

/// A run that is neither stored nor compared with others.
pub fn once(setup: &Setup, listener: Listener<'_>) -> Judgement {
    let mut recorder = Recorder::in_memory(Record::default(), setup.opening(Occasion::Run));
    observe(setup, None, &mut recorder, listener);
    let record = recorder.record();
    judge::judge(record, &setup.criteria, None, day_of(record.latest().opening.started))
}

/// Never fails: whatever goes wrong is an observation. `past` only says which flows are worth measuring again.
fn observe(setup: &Setup, past: Option<&Past<'_>>, recorder: &mut Recorder, listener: Listener<'_>) -> Departure {
    let mut run =
        Run { setup, listener, session: Session::start(setup, listener), recorder, tools: None, opening: None };
    run.note(Observation::Connected { at: run.session.now() });
    run.wait_for_idle_nodes();
    let mut cluster = run.probe();
    let workload = run.choose_workload(&cluster);
    run.read_switches(&cluster);
    cluster.switches = run.switches(&cluster);
    run.run_commands();
    let cables = run.read_cables(&cluster, &workload);

    let mut roster = Roster::new(&cluster);
    run.walk_paths(&mut cluster, &mut roster);
    for test in workload.tests.iter().take_while(|_| !interrupt::requested()) {
        cluster.switches =
            run.watching_strain(&cluster, test, |run| run.measure(&cluster, &workload, test, past, &mut roster));
    }
    run.run_jobs(&cluster);
    let has_worked =
        |seen: &Observation| matches!(seen, Observation::Round(_) | Observation::Walk(_) | Observation::Job(..));
    let record = run.recorder.record();
    if !interrupt::requested() && record.sitting().iter().any(|segment| segment.observations.iter().any(has_worked)) {
        listener(Event::Doing("reading counters"));
        let facts = run.session.probe();
        run.note(Observation::Probe { at: run.session.now(), facts });
    }
    run.read_cables_again(&cluster, cables);
    run.read_switch_counters();
    run.note(Observation::End { at: run.session.now(), interrupted: interrupt::requested() });
    run.session.end()
}

/// A run for as long as it has agents.
struct Run<'a> {
    setup: &'a Setup,
    listener: Listener<'a>,
    session: Session,
    recorder: &'a mut Recorder,
    /// The switches' tools, if they worked, and their first reading of the counters.
    tools: Option<(Tools, Option<CounterReading>)>,
    opening: Option<Opening>,
}

impl Run<'_> {
    /// Nodes that have dropped out meanwhile go first, so that the record is in the order of time.
    fn note(&mut self, observation: Observation) {
        for (node, absence) in self.session.take_absences() {
            self.recorder.observe(Observation::Absent(node, absence));
        }
        self.recorder.observe(observation);
    }

    fn wait_for_idle_nodes(&mut self) {
        let plan = &self.setup.criteria.plan;
        let sends = !planned_tests(plan).is_empty() || WalkRequest::of(plan).is_some();
        if sends || plan.tests.iter().any(|tests| !tests.jobs.is_empty()) {
            turn::wait(self.setup, &mut self.session, self.listener).into_iter().for_each(|waited| self.note(waited));
        }
        if let Some(limit) = &plan.limits.skip_busy_above {
            (self.listener)(Event::Doing("watching for other traffic"));
            let unknown = busy::release_busy(&mut self.session, limit);
            self.note(Observation::IdlenessUnknown(unknown));
        }
    }

    fn probe(&mut self) -> Cluster {
        (self.listener)(Event::Doing("probing"));
        let facts = self.session.first_probe(tries_gpus(&self.setup.criteria.plan));
        self.note(Observation::Probe { at: self.session.now(), facts });
        if planned_tests(&self.setup.criteria.plan).iter().any(|test| matches!(test.between, Between::Addresses { .. }))
        {
            let addresses = self.session.addresses();
            self.note(Observation::Addresses(addresses));
        }
        judge::cluster(self.recorder.record(), &self.setup.criteria)
    }

    /// A resume or a retest goes on with the same rotating sample, so that what was measured still counts.
    fn choose_workload(&mut self, cluster: &Cluster) -> Workload {
        let record = self.recorder.record();
        let earlier = record.segments.iter().rev().filter_map(|segment| segment.workload());
        let turn = earlier.flat_map(|(workload, _)| &workload.tests).find_map(Test::turn).unwrap_or(self.setup.turn);
        let is_shared = record.latest().absences().any(|(_, absence)| !matches!(absence, Absence::Failed { .. }));
        let extent = Extent { is_shared, ..cluster.extent() };
        let mut workload = Workload::new(&cluster.plan, extent, turn);
        // Only now are the rails known. The judge says why such a test is missing.
        workload.tests.retain(|test| extent.refusal(test).is_none());
        let ports = cluster.inventory.ports.iter().map(|port| port.name.clone()).collect();
        self.note(Observation::Workload(workload.clone(), ports));
        workload
    }

    fn read_switches(&mut self, cluster: &Cluster) {
        let Some(request) = SwitchRequest::of(&cluster.plan) else { return };
        (self.listener)(Event::Doing("reading the switches"));
        if request.is_live() && cluster.is_ethernet() {
            return self.read_neighbours(request.settings.sudo);
        }
        let access = self.session.access(&self.setup.ssh);
        let found =
            request.is_live().then(|| switches::before_run(&request, cluster.scope(), access, &mut self.session));
        let (tools, live) = match found {
            Some(Ok((tools, live))) => (Some((tools, live.counters.first().cloned())), Some(Ok(live))),
            found => (None, found.and_then(Result::err).map(Err)),
        };
        live.into_iter().for_each(|live| self.note(Observation::Switches(Box::new(live))));
        self.tools = tools;
    }

    /// Tells whether there were any to read.
    fn read_switch_counters(&mut self) -> bool {
        let reading =
            self.tools.as_mut().and_then(|(tools, first)| tools.read_counters_again(first.as_ref(), &mut self.session));
        reading.map(|reading| self.note(Observation::SwitchCounters(reading))).is_some()
    }

    /// As they stand after the latest observation.
    fn switches(&mut self, cluster: &Cluster) -> Arc<Switches> {
        let (record, segment) = (self.recorder.record(), self.recorder.record().latest());
        match &mut self.opening {
            Some(opening) => judge::follow_counters(opening, segment, segment.observations.len() - 1, cluster),
            None => self.opening = judge::open_switches(record, &self.setup.criteria, cluster),
        }
        self.opening.as_ref().map(Opening::switches).unwrap_or_default()
    }

    /// Gives the switches, of which the test may have learnt more.
    fn measure(
        &mut self,
        cluster: &Cluster,
        workload: &Workload,
        test: &Test,
        past: Option<&Past<'_>>,
        roster: &mut Roster,
    ) -> Arc<Switches> {
        let record = self.recorder.record();
        let mut inquiry = judge::inquiry(record, cluster, test, roster, past);
        inquiry.lose((0..cluster.nodes.len()).map(NodeId::at).filter(|&node| !self.session.is_present(node)));
        let mut campaign =
            Campaign::new(inquiry, workload.rerun_budget, record.latest().opening.occasion != Occasion::Run);
        let (began, mut last_seen) = (self.session.now(), None);
        let as_probed = || cluster.nodes.iter().map(|node| node.facts.clone()).collect::<Vec<_>>();
        loop {
            match rounds::run(self, &mut campaign) {
                Pause::ReadCounters => self.glance(self.session.now() - began, last_seen.get_or_insert_with(as_probed)),
                Pause::CheckRouting if self.read_switch_counters() => {
                    campaign.inquiry.field.switches = self.switches(cluster)
                }
                Pause::CheckRouting => {}
                Pause::Ended => break,
            }
        }
        if !interrupt::requested() {
            self.note(Observation::TestEnded(test.name));
            let thresholds = campaign.inquiry.thresholds();
            roster.learn(&campaign.inquiry, &campaign.inquiry.diagnose(&thresholds));
        }
        campaign.inquiry.field.switches
    }

    /// A long soak probes often, so only the nodes on which something has moved are written down.
    fn glance(&mut self, soaked: Duration, last_seen: &mut [Option<NodeFacts>]) {
        let state = |facts: &NodeFacts| {
            let of_port =
                |port: &PortFacts| (port.is_active(), port.trained_link(), errors_so_far(port), port.bond.clone());
            facts.ports().map(|(_, port)| of_port(port)).collect::<Vec<_>>()
        };
        let mut facts = Vec::new();
        for ((now, before), node) in self.session.probe().into_iter().zip(last_seen).zip((0..).map(NodeId)) {
            if let Some(now) = now.filter(|now| before.as_ref().map(state) != Some(state(now))) {
                facts.push((node, before.insert(now).clone()));
            }
        }
        self.note(Observation::Glance { soaked, facts });
    }
}
