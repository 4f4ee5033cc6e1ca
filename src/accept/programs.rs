//! The site's own commands and jobs.

use itertools::Itertools;

use super::Setup;
use super::session::Session;
use crate::check::{self, job::JobFigure};
use crate::event::{Event, Listener};
use crate::finding::{Check, Finding, Status};
use crate::launch::planned::run_job;
use crate::sys::interrupt;

fn not_simulated(name: &str) -> Finding {
    Finding::new(Check::Command, Status::Skip, format!("{name}: simulated nodes run no programs"))
}

pub fn run_commands(setup: &Setup, session: &mut Session, listener: Listener<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for command in setup.plan.tests.iter().flat_map(|tests| &tests.commands) {
        if setup.scenario.is_some() {
            findings.push(not_simulated(command.name()));
            continue;
        }
        listener(Event::Doing(command.name()));
        let results = session.run_command(&command.run, command.timeout());
        if interrupt::requested() {
            // Those that had answered need not be the majority.
            break;
        }
        let named =
            setup.names.iter().zip(&results).filter_map(|(name, result)| Some((name.as_str(), result.as_ref()?)));
        findings.extend(check::command(command, &named.collect_vec()));
    }
    findings
}

pub fn run_jobs(setup: &Setup, session: &Session, listener: Listener<'_>) -> (Vec<Finding>, Vec<JobFigure>) {
    let nodes = session.present().map(|node| setup.names[node.index()].clone()).collect_vec();
    let (mut findings, mut figures) = (Vec::new(), Vec::new());
    let jobs = setup.plan.tests.iter().flat_map(|tests| &tests.jobs);
    for job in jobs.take_while(|_| !interrupt::requested() && !nodes.is_empty()) {
        listener(Event::Doing(job.name()));
        let (finding, figure) = match setup.scenario {
            Some(_) => (not_simulated(job.name()), None),
            None => run_job(job, &nodes, &setup.ssh, &setup.directory),
        };
        findings.push(finding);
        figures.extend(figure);
    }
    (findings, figures)
}
