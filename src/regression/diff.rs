//! What differs between any two runs.

use std::collections::HashSet;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::{Past, Summary};
use crate::finding::{Check, Finding, Status, merge_alike};
use crate::hostset;
use crate::judgement::Judgement;
use crate::plan::Regression;
use crate::units::Percent;

/// What is slower, different, newly failing or mended in `after`.
pub fn diff(before: &Judgement, after: &Judgement, tolerance: Option<Percent>) -> Vec<Finding> {
    let (was, is) = (Summary::of(before), Summary::of(after));
    let past = Past { pinned: Some((&was, "the first run")), ..Past::default() };
    let mut findings = past.findings(after, &is, &Regression { tolerance, ..Regression::default() });
    if is.tests.iter().all(|figures| figures.by_node().is_empty()) {
        findings.push(Finding::new(Check::Regression, Status::Inconclusive, "the second run has no rates to compare"));
    }
    let new = failures_only_in(after, before);
    findings.extend(new.map(|finding| Finding { message: format!("newly failing: {}", finding.message), ..finding }));
    for Finding { check, nodes, message, .. } in failures_only_in(before, after) {
        // A run vouches only for what it tested.
        let mended = Finding::new(check, Status::Pass, format!("no longer failing: {message}"))
            .on_nodes(nodes.iter().filter(|name| is.has_tested(name)));
        let was_checked = after.findings.iter().any(|f| f.check == check && f.status == Status::Pass);
        findings.extend((was_checked && !mended.nodes.is_empty()).then_some(mended));
    }
    let untested = was.nodes.iter().filter(|&(name, node)| node.was_tested && !is.has_tested(name));
    let untested = hostset::fold(untested.map(|(name, _)| name));
    let gap = (!untested.is_empty()).then(|| format!("the second run did not test {untested}"));
    findings.extend(gap.map(|message| Finding::new(Check::Regression, Status::Skip, message)));
    merge_alike(findings)
}

/// Each run's `regression` findings are left out, since they are about other runs.
fn failures_only_in<'a>(run: &'a Judgement, other: &'a Judgement) -> impl Iterator<Item = Finding> {
    let is_failure = |finding: &&Finding| finding.status == Status::Fail && finding.check != Check::Regression;
    let known = other.findings.iter().filter(|finding| finding.waived || is_failure(finding));
    let on_nodes: HashSet<_> = known.clone().flat_map(|f| f.nodes.iter().map(|node| (f.check, node.clone()))).collect();
    let general = known.filter(|finding| finding.nodes.is_empty()).map(|f| (f.check, subject(f))).collect_vec();
    run.findings.iter().filter(is_failure).cloned().filter_map(move |mut finding| {
        if finding.nodes.is_empty() {
            return (!general.contains(&(finding.check, subject(&finding)))).then_some(finding);
        }
        finding.nodes.retain(|node| !on_nodes.contains(&(finding.check, node.clone())));
        finding.ports.retain(|port| finding.nodes.contains(&port.node));
        (!finding.nodes.is_empty()).then_some(finding)
    })
}

/// Only its message tells one bad cable or path from another. This is the part that stays the same from run to run:
/// all but the readings, and what a waiver added.
fn subject(finding: &Finding) -> String {
    static PASSING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[ (][0-9]+\.[0-9]+[ %][^,;:)]*|; (waived until|its waiver) .*").expect("the pattern is valid")
    });
    PASSING.replace_all(&finding.message, "").into_owned()
}
