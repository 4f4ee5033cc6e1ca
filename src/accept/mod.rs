//! An acceptance run: connect, probe, measure, probe again, judge.

mod busy;
mod omissions;
mod programs;
mod resume;
mod rounds;
mod session;
mod setup;
mod transfer;
mod watch;

use jiff::Timestamp;
pub use resume::Journaling;
use resume::Memory;
use rounds::Pause;
use session::Session;
pub use setup::Setup;
use watch::Watch;

use crate::campaign::{Campaign, Conclusion, Testbed, fit_to_budget};
use crate::check;
use crate::event::{Event, Listener};
use crate::finding::{Check, Finding, Status, Verdict, merge_alike};
use crate::inventory::Inventory;
use crate::record::{FORMAT, PortRecord, Record};
use crate::survey::{Scope, Survey};
use crate::sys::interrupt;

/// Never fails: whatever goes wrong is a finding in the record.
pub fn run(setup: &Setup, listener: Listener<'_>) -> Record {
    let started = Timestamp::now();
    let mut session = Session::start(setup, listener);
    listener(Event::Doing("probing"));
    let busy_above = setup.plan.limits.skip_busy_above.as_ref().filter(|_| setup.scenario.is_none());
    let (skipped, doubt) = busy_above.map(|limit| busy::release_busy(&mut session, limit)).unwrap_or_default();
    let mut testbed = probe(setup, &mut session);
    let mut memory = Memory::open(setup, &testbed.nodes);
    memory.restore_counters(&mut testbed.nodes);
    let survey = setup.fabric.as_ref().map(|saved| {
        listener(Event::Doing("reading the switches"));
        let ssh = setup.scenario.is_none().then_some(&setup.ssh);
        Survey::open(saved, Scope { nodes: &testbed.nodes, ports: &testbed.inventory.ports, ssh })
    });
    testbed.switches = survey.as_ref().map(Survey::switches).unwrap_or_default();
    let mut watch = Watch::new(&testbed, &session);
    let mut findings = check::nodes(&testbed.plan, &testbed.wanted, &testbed.nodes, &testbed.inventory);
    findings.extend(omissions::aliases(&testbed).into_iter().chain(doubt));
    findings.extend(omissions::unjudged_expectations(&testbed));
    findings.extend(programs::run_commands(setup, &mut session, listener));

    let mut campaign = Campaign::new(&testbed);
    while rounds::run(&mut campaign, &mut session, &mut memory, listener) == Pause::ReadCounters {
        watch.look_during_soak(&mut session, campaign.progress().map(|progress| progress.took).unwrap_or_default());
    }
    let (job_findings, jobs) = programs::run_jobs(setup, &session, listener);
    findings.extend(job_findings);

    let mut went_down = Vec::new();
    if !interrupt::requested() && (campaign.has_measured() || !jobs.is_empty()) {
        listener(Event::Doing("reading counters"));
        let changes;
        (changes, went_down) = watch.look_last(&mut session);
        findings.extend(changes);
    }
    let (seconds, interrupted) = (session.now().as_secs_f64(), interrupt::requested());
    findings.extend(memory.close(!interrupted && session.present().next().is_some()));
    findings.extend(session.finish());

    listener(Event::Doing("judging"));
    let Conclusion { findings: measured, measurements, tests, rails } = campaign.conclude(&went_down);
    findings.extend(measured);
    findings.extend(interrupted.then(|| Finding::new(Check::Plan, Status::Inconclusive, "the run was interrupted")));
    let mut findings = merge_alike(findings);
    let fabric = survey.and_then(|survey| survey.close(&testbed.inventory.ports, &measurements, &mut findings));
    let ports = rails.into_iter().enumerate().map(|(position, rail)| port_record(&testbed, position, rail)).collect();
    let is_anyone_reached = testbed.nodes.iter().any(|node| node.facts.is_some());
    let mut record = Record {
        format: FORMAT,
        verdict: if interrupted || !is_anyone_reached { Verdict::Incomplete } else { Verdict::of(&findings) },
        simulated: setup.scenario.is_some(),
        interrupted,
        version: env!("CARGO_PKG_VERSION").to_owned(),
        started,
        seconds,
        findings,
        not_tested: Vec::new(),
        skipped,
        retest_of: None,
        trend: Vec::new(),
        plan: testbed.plan,
        tests,
        rails: testbed.inventory.rails,
        ports,
        left_out: testbed.inventory.left_out,
        fabric,
        nodes: testbed.nodes,
        jobs,
        measurements,
    };
    record.not_tested = omissions::not_tested(&record);
    record
}

fn probe(setup: &Setup, session: &mut Session) -> Testbed {
    let nodes = session.probe();
    let has_tcp = setup.plan.tests.as_ref().is_some_and(|tests| tests.tcp.settings().is_some());
    let inventory = Inventory::take(&setup.plan, &setup.wanted, &nodes);
    Testbed {
        plan: fit_to_budget(&setup.plan, session.present().count(), inventory.rails.len(), setup.turn),
        inventory,
        addresses: if has_tcp { session.addresses() } else { Vec::new() },
        switches: Default::default(),
        wanted: setup.wanted.clone(),
        nodes,
    }
}

fn port_record(testbed: &Testbed, position: usize, rail: usize) -> PortRecord {
    let port = &testbed.inventory.ports[position];
    PortRecord {
        name: port.name.clone(),
        rail,
        switch: testbed.switches.leaf(position).map(str::to_owned),
        link: port.likeness.and(port.facts(&testbed.nodes).1.trained_link()),
        ceiling_gbps: port.ceiling.map(|ceiling| ceiling.rate()),
        mark_gbps: port.marks.as_ref().map(|marks| marks.fail_below),
    }
}
