//! Turns known failures into warnings, for as long as the plan says.

use std::collections::HashSet;

use itertools::Itertools;

use crate::finding::{Check, Finding, Status};
use crate::hostset;
use crate::plan::{Day, Waiver};
use crate::text::some_of;

/// A sender and a receiver.
pub type Pair<'a> = (&'a str, &'a str);

/// A waiver with its nodes worked out.
pub struct Resolved {
    waiver: Waiver,
    nodes: HashSet<String>,
    /// The hostlists in `matching`: one, or the two ends of each path.
    named: Vec<HashSet<String>>,
}

impl Resolved {
    /// `nodes` are the waiver's own, and `planned` the run's.
    pub fn new(waiver: &Waiver, nodes: Vec<String>, planned: &[String]) -> Self {
        let words = waiver.matching.split_whitespace().map(|word| word.trim_matches(['(', ')', ',', ';', ':']));
        let lists = words.filter_map(|word| hostset::expand(word).ok()).map(HashSet::from_iter);
        let named = lists.filter(|list: &HashSet<_>| planned.iter().any(|name| list.contains(name))).collect();
        Self { waiver: waiver.clone(), nodes: nodes.into_iter().collect(), named }
    }

    fn is_about(&self, failure: &Finding) -> bool {
        self.waiver.check.contains(&failure.check) && mentions(&failure.message, &self.waiver.matching)
    }

    fn covers(&self, (from, to): Pair<'_>) -> bool {
        self.named.is_empty()
            || self.named.chunks(2).any(|ends| match ends {
                [a, b] => a.contains(from) && b.contains(to) || a.contains(to) && b.contains(from),
                alone => alone[0].contains(from) || alone[0].contains(to),
            })
    }

    /// Takes out of a failure the part that this waiver is about.
    fn split_off(&self, failure: &mut Option<Finding>) -> Option<Finding> {
        let rest = failure.as_mut().filter(|failure| self.is_about(failure))?;
        if rest.nodes.iter().all(|node| self.nodes.contains(node)) {
            return failure.take_if(|whole| whole.nodes.is_empty() == self.waiver.nodes.is_empty());
        }
        let own = Finding {
            nodes: rest.nodes.extract_if(.., |node| self.nodes.contains(node)).collect(),
            ports: rest.ports.extract_if(.., |port| self.nodes.contains(&port.node)).collect(),
            ..rest.clone()
        };
        (!own.nodes.is_empty()).then_some(own)
    }

    fn unused(&self, today: Day) -> Finding {
        let Waiver { check, reason, expires, .. } = &self.waiver;
        let on = if self.nodes.is_empty() { String::new() } else { format!(" on {}", hostset::fold(&self.nodes)) };
        let state = if today > *expires { "has expired" } else { "matched no failure" };
        let message = format!("the waiver of {}{on} {state} ({reason})", check.iter().join(", "));
        Finding::new(Check::Plan, Status::Skip, message)
    }
}

/// Whether `message` holds `text` without cutting a number, since "port 2" is not about port 21.
fn mentions(message: &str, text: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let cuts_number = |at: usize| message[..at].ends_with(is_digit) && message[at..].starts_with(is_digit);
    message.match_indices(text).any(|(at, _)| !cuts_number(at) && !cuts_number(at + text.len()))
}

fn is_of_pairs(failure: &Finding) -> bool {
    failure.nodes.is_empty() && failure.check.judges_pairs()
}

/// One finding holds all the pairs that went wrong in one way, so a new fault can turn up inside a known failure.
fn uncovered(pairs: &[Pair<'_>], failures: &[Finding], waivers: &[&Resolved], today: Day) -> String {
    let in_force =
        waivers.iter().filter(|resolved| resolved.waiver.nodes.is_empty() && today <= resolved.waiver.expires);
    let in_force =
        in_force.filter(|resolved| failures.iter().any(|f| is_of_pairs(f) && resolved.is_about(f))).collect_vec();
    let uncovered = pairs.iter().unique().filter(|&&pair| !in_force.iter().any(|resolved| resolved.covers(pair)));
    some_of(uncovered.map(|(from, to)| format!("{from} to {to}")))
}

/// `failed_pairs` are those that failed with neither end to blame.
pub fn apply(findings: Vec<Finding>, failed_pairs: &[Pair<'_>], waivers: &[Resolved], today: Day) -> Vec<Finding> {
    // A renewed waiver goes before the one that it replaces.
    let waivers = waivers.iter().sorted_by_key(|resolved| today > resolved.waiver.expires).collect_vec();
    let (failures, mut findings): (Vec<_>, Vec<_>) = findings.into_iter().partition(|f| f.status == Status::Fail);
    let uncovered = uncovered(failed_pairs, &failures, &waivers, today);
    let unused =
        waivers.iter().filter(|resolved| !failures.iter().any(|f| resolved.split_off(&mut Some(f.clone())).is_some()));
    findings.extend(unused.map(|resolved| resolved.unused(today)));
    for mut failure in failures.into_iter().map(Some) {
        for resolved in &waivers {
            let Some(mut own) = resolved.split_off(&mut failure) else { continue };
            let Waiver { reason, expires, .. } = &resolved.waiver;
            if today > *expires {
                own.message += &format!("; its waiver expired on {expires} ({reason})");
            } else if is_of_pairs(&own) && !uncovered.is_empty() {
                own.message += &format!("; its waiver ({reason}) does not cover {uncovered}");
            } else {
                own.message += &format!("; waived until {expires} ({reason})");
                (own.status, own.waived) = (Status::Warn, true);
            }
            findings.push(own);
        }
        findings.extend(failure);
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::merge_alike;
    use crate::plan::from_yaml;

    fn outcome(waiver: &str, today: &str) -> Vec<String> {
        let waiver: Waiver = from_yaml(&format!("{{{waiver}, reason: RMA, expires: 2027-01-15}}")).unwrap();
        let nodes = waiver.nodes.iter().map(ToString::to_string).collect();
        let failures = vec![
            Finding::new(Check::Pcie, Status::Fail, "x8").on_node("n1").on_node("n10"),
            Finding::new(Check::Path, Status::Fail, "cut off").on_node("n1"),
            Finding::new(Check::Path, Status::Fail, "n2 to n3"),
        ];
        let findings = merge_alike(apply(failures, &[], &[Resolved::new(&waiver, nodes, &[])], today.parse().unwrap()));
        let waived = findings.iter().filter(|finding| finding.status == Status::Warn);
        let left: usize = findings.iter().filter(|f| f.status == Status::Fail).map(|f| f.nodes.len().max(1)).sum();
        assert_eq!(left + waived.clone().count(), 4, "{findings:?}");
        waived.map(|finding| format!("{} {}", finding.check, finding.nodes.join(","))).collect()
    }

    #[test]
    fn a_waiver_covers_its_own_nodes_and_check_through_its_last_day() {
        assert_eq!(outcome("nodes: n1, check: pcie", "2027-01-15"), ["pcie n1"]);
        assert_eq!(outcome("nodes: n1, check: pcie", "2027-01-16"), [""; 0]);
        assert_eq!(outcome("nodes: n1, check: path", "2027-01-01"), ["path n1"]);
        assert_eq!(outcome("nodes: n2, check: [pcie, path]", "2027-01-01"), [""; 0]);
        assert_eq!(outcome("nodes: n1, check: pcie, matching: x4", "2027-01-01"), [""; 0]);
        assert_eq!(outcome("check: path, matching: n2 to n3", "2027-01-01"), ["path "]);
        assert_eq!(outcome("check: path, matching: cut", "2027-01-01"), [""; 0]);
    }

    #[test]
    fn matching_takes_numbers_whole() {
        assert!(mentions("leaf1 port 21 <-> spine1 port 2", "port 2") && mentions("runs at 4xSDR", "SDR"));
        assert!(
            !mentions("leaf1 port 21", "port 2") && !mentions("n2 to n31", "n2 to n3") && !mentions("12 pairs", "2 p")
        );
    }
}
