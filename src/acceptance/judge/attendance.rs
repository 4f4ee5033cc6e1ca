//! Which nodes were in the run, why the others were not, and how the run itself went.

use std::collections::HashSet;

use itertools::Itertools;

use super::Past;
use crate::acceptance::judge::finding::{Code, Finding, Status};
use crate::acceptance::judge::judgement::{Judgement, Skipped, moment};
use crate::acceptance::plan::workload::LONGEST_WAIT;
use crate::acceptance::record::{Absence, Observation, Occasion, Record, Segment};
use crate::hosts::hostset;
use crate::hosts::node::NodeId;
use crate::stats::grouped;
use crate::text::counted;

/// The findings of the `ssh` check. A node that failed before a resume still fails.
pub fn findings(record: &Record) -> Vec<Finding> {
    let (latest, mut findings) = (record.latest(), Vec::new());
    for segment in record.sitting() {
        let is_gone =
            |why: &Absence| !matches!(why, Absence::Failed { is_node_at_fault: false, had_started: true, .. });
        let is_anyone_left = segment.absences().filter(|(_, why)| is_gone(why)).count() < segment.opening.nodes.len();
        let failures = segment.absences().filter_map(|(node, absence)| match absence {
            // Where no node can be reached, the fault is likelier to be here or in the plan.
            Absence::Failed { why, advice, is_node_at_fault, had_started } => {
                Some(((*is_node_at_fault && is_anyone_left, *had_started, why, advice), name(segment, node)))
            }
            _ => None,
        });
        for ((is_blamed, had_started, why, advice), names) in grouped(failures) {
            let message = if had_started { format!("lost during the run: {why}") } else { why.clone() };
            let finding = match (is_blamed, had_started) {
                (true, true) => Finding::of(Code::NodeLost, Status::Fail, message).on_nodes(names),
                (true, false) => Finding::of(Code::NodeUnreachable, Status::Fail, message).on_nodes(names),
                _ if !std::ptr::eq(segment, latest) => continue,
                _ => Finding::of(
                    Code::NodeNotReached,
                    Status::Inconclusive,
                    format!("{}: {message}", hostset::fold(names)),
                ),
            };
            findings.push(if advice.is_empty() { finding } else { finding.advise(advice) });
        }
    }
    if findings.is_empty() && latest.probes().any(|(_, facts)| facts.iter().any(Option::is_some)) {
        findings.push(Finding::of(Code::SshHeld, Status::Pass, "every node was reached"));
    }
    findings
}

fn name(segment: &Segment, node: NodeId) -> &String {
    &segment.opening.nodes[node.index()]
}

/// The nodes that the latest segment left to other people's work, and that no earlier one had probed.
pub fn skipped(record: &Record, past: Option<&Past<'_>>) -> Vec<Skipped> {
    let latest = record.latest();
    let earlier = record.segments.iter().map(super::hardware::first_facts).collect_vec();
    let skipped = latest.absences().filter_map(|(node, absence)| match absence {
        Absence::Skipped { reason } => Some((name(latest, node), reason)),
        _ => None,
    });
    let skipped = skipped.filter(|(node, _)| earlier.iter().all(|facts| !facts.contains_key(node.as_str())));
    let skipped =
        skipped.map(|(node, reason)| (node.clone(), reason.clone(), past.and_then(|past| past.last_tested(node))));
    skipped.map(|(node, reason, last_tested)| Skipped { node, reason, last_tested }).collect()
}

pub fn notes(record: &Record, judgement: &Judgement, past: Option<&Past<'_>>) -> Vec<Finding> {
    let (latest, mut notes) = (record.latest(), Vec::new());
    let fold = |nodes: &[NodeId]| hostset::fold(nodes.iter().map(|&node| name(latest, node)));
    for seen in &latest.observations {
        match seen {
            Observation::Waited { nodes, took } => {
                let message = format!("waited {:.1} s for another run on {}", took.as_secs_f64(), fold(nodes));
                notes.push(Finding::of(Code::RunWaited, Status::Skip, message));
            }
            Observation::IdlenessUnknown(nodes) if !nodes.is_empty() => {
                let why = "their ports have no working traffic counters";
                let message = format!("{} were tested without knowing that they were idle: {why}", fold(nodes));
                notes.push(Finding::of(Code::RunIdlenessUnknown, Status::Warn, message));
            }
            _ => {}
        }
    }
    let taken = fold(&latest.absences().filter(|(_, why)| **why == Absence::Taken).map(|(node, _)| node).collect_vec());
    if !taken.is_empty() {
        let limit = judgement.plan.limits.wait_for_other_runs.unwrap_or(LONGEST_WAIT);
        let message = format!("{taken} went untested: another run was still measuring there after {limit}");
        notes.push(Finding::of(Code::RunTaken, Status::Inconclusive, message));
    }
    // A retest that passes says that the faults are gone, which it cannot know of a node that it never saw.
    let status = if judgement.retest_of.is_some() { Status::Inconclusive } else { Status::Skip };
    for ((reason, last_tested), nodes) in
        grouped(judgement.skipped.iter().map(|one| ((&one.reason, one.last_tested), &one.node)))
    {
        let last = match last_tested {
            Some(when) => format!("; last tested {}", moment(when)),
            None if past.is_some_and(|past| past.pinned.is_none()) => "; not tested in any stored run".to_owned(),
            None => String::new(),
        };
        notes.push(Finding::of(Code::RunSkipped, status, format!("skipped {}: {reason}{last}", hostset::fold(nodes))));
    }
    notes.extend(
        judgement
            .interrupted
            .then(|| Finding::of(Code::RunInterrupted, Status::Inconclusive, "the run was interrupted")),
    );
    notes.extend(dropped(record));
    notes.extend(continuation(record).map(|message| Finding::of(Code::RunContinued, Status::Skip, message)));
    notes
}

/// The page that is signed must not hide that a pass came from leaving out what failed.
fn dropped(record: &Record) -> Option<Finding> {
    let (latest, earlier) = record.segments.split_last()?;
    let planned: HashSet<&String> = latest.opening.nodes.iter().collect();
    let found = earlier.iter().filter_map(|segment| segment.given.as_ref()).flat_map(|given| &given.findings);
    let failed = found.filter(|old| old.is_fault()).flat_map(|old| &old.nodes);
    let nodes = hostset::fold(failed.filter(|node| !planned.contains(node)).unique());
    let message = format!("left out of this retest by `exclude`, after failing: {nodes}");
    (!nodes.is_empty()).then(|| Finding::of(Code::RunDropped, Status::Warn, message))
}

fn continuation(record: &Record) -> Option<String> {
    let (latest, earlier) = record.segments.split_last()?;
    let flows =
        |segments: &[Segment]| segments.iter().flat_map(Segment::rounds).map(|round| round.transfer_count()).sum();
    let (now, first) = (counted(flows(std::slice::from_ref(latest)), "flow"), &record.segments[0].opening);
    Some(match (&latest.opening.occasion, earlier) {
        (Occasion::Run, _) => return None,
        (Occasion::Resume, []) => {
            "this plan has no unfinished run from the last day, so it ran from the start".to_owned()
        }
        (Occasion::Resume, _) => {
            format!("resumed run {} after {}, and measured {now} more", first.id, counted(flows(earlier), "flow"))
        }
        (Occasion::Retest { .. }, []) => {
            "the retested run's record is not here, so everything was measured again".to_owned()
        }
        (Occasion::Retest { .. }, _) => {
            format!("this retest measured {now}, and the rest is from run {} of {}", first.id, moment(first.started))
        }
    })
}
