//! An acceptance run: connect, probe, measure, probe again, judge.

mod busy;
mod omissions;
mod programs;
mod resume;
mod rounds;
mod session;
mod setup;
mod transfer;
mod turn;
mod watch;

use std::rc::Rc;

use jiff::Timestamp;
pub use resume::Journaling;
use resume::Memory;
use rounds::Pause;
use session::Session;
pub use setup::{Setup, load_plan};
use watch::Watch;

use crate::campaign::{Campaign, Conclusion, Testbed, fit_to_budget, planned_tests};
use crate::check::{self, job::JobFigure};
use crate::event::{Event, Listener};
use crate::evidence::TestName;
use crate::finding::{Check, Finding, Status, Verdict, merge_alike};
use crate::inventory::Inventory;
use crate::judgement::{FORMAT, Judgement, Skipped};
use crate::survey::{Access, Closing, Scope, Survey};
use crate::sys::interrupt;

/// Never fails: whatever goes wrong is a finding in the record.
pub fn run(setup: &Setup, listener: Listener<'_>) -> Judgement {
    let started = Timestamp::now();
    let mut run = Run { setup, listener, session: Session::start(setup, listener), findings: Vec::new() };
    let connect_seconds = Some(run.session.now().as_secs_f64());
    let skipped = run.wait_for_idle_nodes();
    let mut testbed = run.probe();
    let mut memory = Memory::open(setup, &mut testbed.nodes);
    let mut survey = run.read_switches(&mut testbed);
    run.check_nodes(&testbed);
    let Measured { campaign, jobs, went_down } = run.measure(&testbed, &mut memory);
    survey.iter_mut().for_each(|survey| survey.read_counters(&mut run.session));
    let (seconds, interrupted) = (run.session.now().as_secs_f64(), interrupt::requested());
    let mut findings = run.disconnect(memory, interrupted);

    listener(Event::Doing("judging"));
    let Conclusion { findings: of_flows, measurements, tests, ports } = campaign.conclude(&went_down);
    findings.extend(of_flows);
    let mut findings = merge_alike(findings);
    let switches = survey
        .map_or_else(Closing::unseen, |survey| survey.close(&testbed.inventory.ports, &measurements, &mut findings));
    let mut record = Judgement {
        format: FORMAT,
        verdict: Verdict::Incomplete,
        simulated: setup.scenario.is_some(),
        interrupted,
        version: env!("CARGO_PKG_VERSION").to_owned(),
        id: None,
        digest: None,
        judged_again: None,
        mended: Vec::new(),
        locations: None,
        started,
        seconds,
        connect_seconds,
        findings,
        not_tested: Vec::new(),
        skipped,
        retest_of: None,
        trend: Vec::new(),
        plan: testbed.plan,
        plan_file: setup.plan_file.clone(),
        nodes_overridden: setup.nodes_overridden,
        tests,
        rails: testbed.inventory.rails,
        ports,
        left_out: testbed.inventory.left_out,
        fabric: switches.summary,
        nodes: testbed.nodes,
        jobs,
        measurements,
    };
    record.not_tested = [omissions::not_tested(&record), switches.not_tested].concat();
    record.settle_verdict();
    record
}

/// A run for as long as it has agents.
struct Run<'a> {
    setup: &'a Setup,
    listener: Listener<'a>,
    session: Session,
    findings: Vec<Finding>,
}

struct Measured<'a> {
    campaign: Campaign<'a>,
    jobs: Vec<JobFigure>,
    /// The inventory's ports that have lost their link.
    went_down: Vec<usize>,
}

impl Run<'_> {
    /// Gives the nodes that are left to other people's traffic.
    fn wait_for_idle_nodes(&mut self) -> Vec<Skipped> {
        let plan = &self.setup.plan;
        if !planned_tests(plan).is_empty() || plan.tests.iter().any(|tests| !tests.jobs.is_empty()) {
            self.findings.extend(turn::wait(self.setup, &mut self.session, self.listener));
        }
        let Some(limit) = plan.limits.skip_busy_above.as_ref().filter(|_| self.setup.scenario.is_none()) else {
            return Vec::new();
        };
        (self.listener)(Event::Doing("watching for other traffic"));
        let (skipped, doubt) = busy::release_busy(&mut self.session, limit);
        self.findings.extend(doubt);
        skipped
    }

    fn probe(&mut self) -> Testbed {
        (self.listener)(Event::Doing("probing"));
        let Setup { plan, wanted, turn, .. } = self.setup;
        let nodes = self.session.probe();
        let inventory = Inventory::take(plan, wanted, &nodes);
        let plan = fit_to_budget(plan, self.session.present().count(), inventory.rails.len(), *turn);
        let tests = planned_tests(&plan);
        let has_tcp = tests.iter().any(|test| test.name == TestName::Tcp);
        let addresses = if has_tcp { self.session.addresses() } else { Vec::new() };
        Testbed { plan, tests, wanted: wanted.clone(), nodes, inventory, switches: Default::default(), addresses }
    }

    fn read_switches(&mut self, testbed: &mut Testbed) -> Option<Survey> {
        let saved = self.setup.fabric.as_ref()?;
        (self.listener)(Event::Doing("reading the switches"));
        let access = match self.setup.scenario {
            Some(_) => self.session.simulated_tools.clone().map(|tools| Access::StandIn(Rc::new(tools))),
            None => Some(Access::Ssh(&self.setup.ssh)),
        };
        let scope = Scope { nodes: &testbed.nodes, wanted: &testbed.wanted, ports: &testbed.inventory.ports };
        let survey = Survey::open(saved, scope, access, &mut self.session);
        testbed.switches = survey.switches();
        Some(survey)
    }

    fn check_nodes(&mut self, testbed: &Testbed) {
        self.findings.extend(check::nodes(&testbed.plan, &testbed.wanted, &testbed.nodes, &testbed.inventory));
        self.findings.extend(omissions::aliases(testbed));
        self.findings.extend(omissions::unjudged_expectations(testbed));
        self.findings.extend(omissions::unjudged_share(testbed));
    }

    fn measure<'t>(&mut self, testbed: &'t Testbed, memory: &mut Memory) -> Measured<'t> {
        let Self { setup, listener, ref mut session, ref mut findings } = *self;
        let mut watch = Watch::new(testbed, session);
        findings.extend(programs::run_commands(setup, session, listener));
        let mut campaign = Campaign::new(testbed);
        while rounds::run(&mut campaign, session, memory, listener) == Pause::ReadCounters {
            watch.look_during_soak(session, campaign.progress().map(|progress| progress.took).unwrap_or_default());
        }
        let (of_jobs, jobs) = programs::run_jobs(setup, session, listener);
        findings.extend(of_jobs);
        if interrupt::requested() || !campaign.has_measured() && jobs.is_empty() {
            return Measured { campaign, jobs, went_down: Vec::new() };
        }
        listener(Event::Doing("reading counters"));
        let (changes, went_down) = watch.look_last(session);
        findings.extend(changes);
        Measured { campaign, jobs, went_down }
    }

    /// Gives all findings so far.
    fn disconnect(self, memory: Memory, interrupted: bool) -> Vec<Finding> {
        let Self { session, mut findings, .. } = self;
        findings.extend(memory.close(!interrupted && session.present().next().is_some()));
        findings.extend(session.finish());
        findings
            .extend(interrupted.then(|| Finding::new(Check::Plan, Status::Inconclusive, "the run was interrupted")));
        findings
    }
}
