//! What the plan's commands and jobs came to.

use itertools::Itertools;

use crate::acceptance::judge::check;
use crate::acceptance::judge::check::job::JobFigure;
use crate::acceptance::judge::finding::{Code, Finding, Status};
use crate::acceptance::model::Cluster;
use crate::acceptance::record::{Observation, Record, Segment};

/// The latest result of each counts, and so does a failure from before a resume.
pub fn judge(record: &Record, cluster: &Cluster) -> (Vec<Finding>, Vec<JobFigure>) {
    let (latest, tests) = (record.latest(), cluster.plan.tests.clone().unwrap_or_default());
    let missing = |name: &str| match latest.observations.contains(&Observation::NoPrograms) {
        true => Finding::of(Code::CommandNotRun, Status::Skip, format!("{name}: simulated nodes run no programs")),
        false => Finding::of(Code::CommandNotRun, Status::Inconclusive, format!("{name}: did not run")),
    };
    let seen =
        || record.sitting().iter().flat_map(|segment| segment.observations.iter().map(move |seen| (segment, seen)));
    let settle = |name: &str, mut runs: Vec<Vec<Finding>>| {
        let last = runs.pop().unwrap_or_else(|| vec![missing(name)]);
        let earlier = runs.concat().into_iter().filter(|finding| finding.status == Status::Fail).collect_vec();
        last.into_iter()
            .filter(|finding| earlier.is_empty() || finding.status != Status::Pass)
            .chain(earlier.clone())
            .collect_vec()
    };
    let (mut findings, mut figures) = (Vec::new(), Vec::new());
    for command in &tests.commands {
        let runs = seen().filter_map(|(segment, seen)| match seen {
            Observation::Command(run, results) if *run == command.run => {
                let named = segment
                    .opening
                    .nodes
                    .iter()
                    .zip(results)
                    .filter_map(|(name, result)| Some((name.as_str(), result.as_ref()?)));
                Some(check::command(command, &named.collect_vec()))
            }
            _ => None,
        });
        findings.extend(settle(command.name(), runs.collect()));
    }
    for (position, job) in tests.jobs.iter().enumerate() {
        // Jobs that share a name are told apart by their order.
        let namesakes = tests.jobs[..position].iter().filter(|other| other.name() == job.name()).count();
        let ending = |segment: &'_ Segment| {
            let own = segment.observations.iter().enumerate().filter_map(|(at, seen)| match seen {
                Observation::Job(name, ending) if name == job.name() => Some((ending, &segment.observations[at + 1..])),
                _ => None,
            });
            let (ending, later) = own.into_iter().nth(namesakes)?;
            let (whole, figure) = check::job::judge(job, ending);
            Some((super::jobs::findings(job, ending, whole, later, cluster), figure))
        };
        let (runs, own): (Vec<_>, Vec<_>) = record.sitting().iter().filter_map(ending).unzip();
        findings.extend(settle(job.name(), runs));
        figures.extend(own.into_iter().flatten().last());
    }
    (findings, figures)
}
