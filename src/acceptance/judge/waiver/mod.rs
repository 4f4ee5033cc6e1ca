//! Turns known failures into warnings, for as long as the plan says.

mod matching;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use itertools::Itertools;
use matching::Matching;

use crate::acceptance::judge::finding::{Check, Code, Finding, Part, PartKind, Status, one_for_each_part};
use crate::acceptance::plan::{Day, Waiver};
use crate::hosts::hostset;

/// A waiver that was written for something slow does not stretch to these.
const WORSE_THAN_SLOW: [&str; 3] = ["dead", "corrupts", "loses-large-packets"];
const NAME_PARTS: &str = "remove it if the fault is mended; otherwise note that `matching` names parts and not words \
                          of a message: copy an id from the finding's `parts` in --json, and say the kind with `code`";

/// A waiver with its nodes worked out.
pub struct Resolved {
    waiver: Waiver,
    nodes: HashSet<String>,
    matching: Matching,
    /// It is for nodes that this run leaves out.
    is_elsewhere: bool,
}

impl Resolved {
    /// `nodes` are the waiver's own, and `planned` the run's.
    pub fn new(waiver: &Waiver, nodes: Vec<String>, planned: &[String]) -> Self {
        let nodes: HashSet<String> = nodes.into_iter().collect();
        let is_elsewhere = !waiver.nodes.is_empty() && !planned.iter().any(|name| nodes.contains(name));
        Self { waiver: waiver.clone(), nodes, matching: Matching::new(&waiver.matching, planned), is_elsewhere }
    }

    fn names_part(&self, failure: &Finding) -> bool {
        let has_nodes = !self.waiver.nodes.is_empty();
        let needs_no_part = self.matching.is_empty() || self.matching.names_subject(failure);
        if failure.parts.is_empty() {
            return !has_nodes && (needs_no_part || self.matching.names_test(failure));
        }
        let names = |part: &Part| match has_nodes {
            true if !part.owner().is_some_and(|node| self.nodes.contains(node)) => false,
            _ if needs_no_part => has_nodes,
            _ => self.matching.names(part, failure, has_nodes),
        };
        failure.parts.iter().any(names)
    }

    /// A `code` narrows its own check, and leaves the waiver's other checks whole.
    fn names_check(&self, failure: &Finding) -> bool {
        let Waiver { check, code, .. } = &self.waiver;
        let is_named = |named: &Check| match named {
            // Traffic between switches can be traced to a cable or a switch.
            Check::Uplink | Check::Path if failure.check == Check::FabricLink => {
                let is_between = |part: &Part| matches!(part.kind, PartKind::Cable | PartKind::Switch);
                failure.test.is_some() && failure.parts.iter().any(is_between)
            }
            _ => *named == failure.check,
        };
        check.iter().any(is_named) && !code.iter().any(|code| code.row().is_some_and(|row| row.check == failure.check))
    }

    fn covers(&self, failure: &Finding) -> bool {
        let is_kind =
            self.waiver.code.contains(&failure.code) || self.names_check(failure) && !needs_own_code(failure.code);
        is_kind && self.names_part(failure)
    }

    fn unused(&self, today: Day) -> Finding {
        let Waiver { check, code, matching, reason, expires, .. } = &self.waiver;
        let kinds = check.iter().map(Check::to_string).chain(code.iter().map(Code::to_string)).join(", ");
        let on = if self.nodes.is_empty() { String::new() } else { format!(" on {}", hostset::fold(&self.nodes)) };
        let of = if self.matching.is_empty() { String::new() } else { format!(" matching \"{matching}\"") };
        let state = if today > *expires { "has expired" } else { "matched no failure" };
        let status = if self.is_elsewhere { Status::Skip } else { Status::Warn };
        let finding =
            Finding::of(Code::WaiverUnused, status, format!("the waiver of {kinds}{on}{of} {state} ({reason})"));
        if self.matching.is_empty() || today > *expires { finding } else { finding.advise(NAME_PARTS) }
    }
}

/// Whether naming its check is not enough, because that check also holds a milder fault.
fn needs_own_code(code: Code) -> bool {
    let (name, check) = (code.to_string(), code.row().map(|row| row.check));
    let slow = name.rsplit_once('.').filter(|(_, symptom)| WORSE_THAN_SLOW.contains(symptom));
    let slow = slow.and_then(|(part, _)| Code::named(&format!("{part}.slow"))?.row());
    code.is_gone() || slow.is_some_and(|slow| Some(slow.check) == check)
}

/// Gives one finding for each part, and a further one for each waiver that covers nothing.
pub fn apply(findings: Vec<Finding>, waivers: &[Resolved], today: Day) -> Vec<Finding> {
    // A renewed waiver goes before the one that it replaces.
    let waivers = waivers.iter().sorted_by_key(|resolved| today > resolved.waiver.expires).collect_vec();
    let (failures, mut findings): (Vec<_>, Vec<_>) = findings.into_iter().partition(|f| f.status == Status::Fail);
    let failures = one_for_each_part(failures);
    let unused = waivers.iter().filter(|resolved| !failures.iter().any(|failure| resolved.covers(failure)));
    findings.extend(unused.map(|resolved| resolved.unused(today)));
    for mut failure in failures {
        if let Some(Waiver { reason, expires, .. }) = waivers.iter().find(|w| w.covers(&failure)).map(|w| &w.waiver) {
            if today > *expires {
                failure.message += &format!("; its waiver expired on {expires} ({reason})");
            } else {
                failure.message += &format!("; waived until {expires} ({reason})");
                (failure.status, failure.waived) = (Status::Warn, true);
            }
        } else if let Some(near) = waivers.iter().find(|w| w.names_check(&failure) && w.names_part(&failure)) {
            failure.message +=
                &format!("; its waiver ({}) needs `code: {}` to cover this", near.waiver.reason, failure.code);
        }
        findings.push(failure);
    }
    findings
}
