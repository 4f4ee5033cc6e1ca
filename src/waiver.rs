//! Turns known failures into warnings, for as long as the plan says.

use std::collections::HashSet;

use itertools::Itertools;

use crate::finding::{Check, Finding, Status};
use crate::hostset;
use crate::plan::{Day, Waiver};

/// A waiver with its nodes worked out.
pub struct Resolved {
    pub waiver: Waiver,
    pub nodes: HashSet<String>,
}

impl Resolved {
    /// Takes out of a failure the part that this waiver is about.
    fn split_off(&self, failure: &mut Option<Finding>) -> Option<Finding> {
        let Waiver { check, matching, nodes, .. } = &self.waiver;
        let rest = failure.as_mut().filter(|f| check.contains(&f.check) && f.message.contains(matching.as_str()))?;
        if rest.nodes.iter().all(|node| self.nodes.contains(node)) {
            return failure.take_if(|whole| whole.nodes.is_empty() == nodes.is_empty());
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

pub fn apply(findings: Vec<Finding>, waivers: &[Resolved], today: Day) -> Vec<Finding> {
    // A renewed waiver goes before the one that it replaces.
    let waivers = waivers.iter().sorted_by_key(|resolved| today > resolved.waiver.expires).collect_vec();
    let mut is_used = vec![false; waivers.len()];
    let (failures, mut findings): (Vec<_>, Vec<_>) = findings.into_iter().partition(|f| f.status == Status::Fail);
    for mut failure in failures.into_iter().map(Some) {
        for (resolved, is_used) in waivers.iter().zip(&mut is_used) {
            let Some(mut own) = resolved.split_off(&mut failure) else { continue };
            let Waiver { reason, expires, .. } = &resolved.waiver;
            if today > *expires {
                own.message += &format!("; its waiver expired on {expires} ({reason})");
            } else {
                own.message += &format!("; waived until {expires} ({reason})");
                (own.status, own.waived) = (Status::Warn, true);
            }
            *is_used = true;
            findings.push(own);
        }
        findings.extend(failure);
    }
    findings
        .extend(waivers.iter().zip(is_used).filter(|(_, is_used)| !is_used).map(|(waiver, _)| waiver.unused(today)));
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
        let findings = merge_alike(apply(failures, &[Resolved { waiver, nodes }], today.parse().unwrap()));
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
}
