//! Sound nodes that a test was meant to cover, and for which it has no partner. The rest must not pass for them.

use itertools::Itertools;

use super::field::Field;
use super::suite::Test;
use super::testbed::Testbed;
use crate::evidence::{EndId, TestName};
use crate::finding::{Finding, Status};
use crate::hostset;
use crate::plan::Pairs;
use crate::tally::grouped;
use crate::text::some_of;

pub fn findings(testbed: &Testbed, test: &Test, field: &Field) -> Vec<Finding> {
    match test.pairs() {
        Some(Pairs::List(listed)) => without_common_rail(testbed, test, field, listed).into_iter().collect(),
        _ if test.name == TestName::AllRails => without_like_rails(testbed, test, field),
        _ => Vec::new(),
    }
}

/// Whether the node with these ends has all of its ports in the test. If not, another finding says why.
fn is_whole(testbed: &Testbed, field: &Field, ends: &[EndId]) -> bool {
    let (node, inventory) = (field.ends[ends[0]].node, &testbed.inventory);
    ends.iter().map(|&end| field.ports(end).len()).sum::<usize>() == inventory.ports_of(node).count()
        && inventory.counts[node.index()].missing == 0
        && !inventory.left_out.iter().any(|port| port.node == node && port.reason.is_fault())
}

fn without_common_rail(testbed: &Testbed, test: &Test, field: &Field, listed: &[(String, String)]) -> Option<Finding> {
    let by_node = grouped(field.ends.iter().map(|end| &*end.node_name).zip(0..));
    let is_apart = |(from, to): &&(String, String)| {
        let (Some(from), Some(to)) = (by_node.get(from.as_str()), by_node.get(to.as_str())) else { return false };
        from.iter().cartesian_product(to).all(|(&a, &b)| field.ends[a].network != field.ends[b].network)
            && [from, to].iter().all(|ends| is_whole(testbed, field, ends))
    };
    let pairs = some_of(listed.iter().unique().filter(is_apart).map(|(from, to)| format!("{from} to {to}")));
    let finding = test.finding(Status::Inconclusive, &format!("left out pairs that have no rail in common: {pairs}"));
    (!pairs.is_empty()).then(|| finding.advise("take them off the list, or set across_rails if the rails are joined"))
}

fn without_like_rails(testbed: &Testbed, test: &Test, field: &Field) -> Vec<Finding> {
    let alone = field.networks().into_iter().filter(|ends| ends.len() == 1 && is_whole(testbed, field, ends));
    // One rail has nothing to share with, so this test adds nothing to the others.
    let status = |end| match field.ports(end) {
        [_] if testbed.tests.len() > 1 => Status::Skip,
        _ => Status::Inconclusive,
    };
    let finding = |(status, names): (Status, Vec<&str>)| {
        test.finding(status, &format!("left out {}: no other node has the same rails", hostset::fold(names)))
            .advise("test together with another node of the same kind")
    };
    grouped(alone.flatten().map(|end| (status(end), &*field.ends[end].node_name))).into_iter().map(finding).collect()
}
