//! Nodes, ports and tests that earlier runs of the plan had, and this one lacks.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;

use super::{Past, Summary};
use crate::acceptance::judge::finding::{Check, Code, Finding, Status, Verdict};
use crate::acceptance::judge::judgement::{Judgement, moment};
use crate::acceptance::model::inventory::Reason;
use crate::acceptance::plan::workload::planned_tests;
use crate::acceptance::record::evidence::TestName;
use crate::hosts::node::{LocalPort, PortName};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Thing<'a> {
    Node(&'a str),
    Port(&'a str, &'a LocalPort),
    Test(TestName),
}

/// Each thing that `now` should have, with the last run that had it.
fn expected<'a>(past: &Past<'a>, now: &Summary) -> BTreeMap<Thing<'a>, &'a Summary> {
    let is_of_plan = |run: &&Summary| {
        let shares_nodes = run.nodes.keys().any(|name| now.nodes.contains_key(name));
        !run.is_retest && run.shares_plan_file(now) && shares_nodes && Some(run.started) >= past.since
    };
    let (named, unnamed): (Vec<_>, Vec<_>) =
        past.earlier().into_iter().filter(is_of_plan).partition(|run| run.plan_file.is_some());
    // A run that does not name its plan may be of another one, so only the latest of those counts.
    let runs = unnamed.last().copied().into_iter().chain(named).sorted_by_key(|run| run.started);
    let mut things = BTreeMap::new();
    for run in runs {
        let tests = run.tests.iter().filter(|_| run.is_whole || has_same_nodes(run, now));
        things.extend(tests.map(|&test| (Thing::Test(test), run)));
        for (name, traits) in run.nodes.iter().filter_map(|(name, node)| Some((name, node.traits.as_ref()?))) {
            things.extend(run.is_whole.then_some((Thing::Node(name), run)));
            things.extend(traits.ports_in_use().map(|port| (Thing::Port(name, port), run)));
        }
    }
    things
}

fn has_same_nodes(a: &Summary, b: &Summary) -> bool {
    a.nodes.keys().eq(b.nodes.keys())
}

/// When the runs started that last had each thing. Without them, what has gone would be forgotten.
pub fn witnesses(past: &Past<'_>, now: &Summary) -> Vec<Timestamp> {
    expected(past, now).into_values().map(|run| run.started).collect()
}

pub fn findings(past: &Past<'_>, record: &Judgement, now: &Summary) -> Vec<Finding> {
    let not_chosen = record.left_out.iter().filter(|port| port.reason == Reason::NotChosen).map(|port| &port.port);
    // One failure is enough for a port that is down or missing, and so one waiver is too.
    let of_presence = |f: &&Finding| f.is_fault() && matches!(f.check, Check::Device | Check::LinkState);
    let failures = record.findings.iter().filter(of_presence);
    let known_ports: HashSet<&PortName> = failures.clone().flat_map(|f| &f.ports).chain(not_chosen).collect();
    let known_nodes: HashSet<&String> = failures.filter(|f| f.ports.is_empty()).flat_map(|f| &f.nodes).collect();
    let finding = |(thing, run): (Thing<'_>, &Summary)| {
        let gone = |code, status, what: &str| {
            Finding::of(code, status, format!("{what} since the run of {}", moment(run.started)))
        };
        match thing {
            Thing::Node(name) => match now.nodes.get(name) {
                Some(node) => (node.traits.is_none() && node.status == Status::Fail)
                    .then(|| gone(Code::NodeGone, Status::Warn, "not reached").advise("").on_node(name)),
                None => (!record.nodes_overridden && past.excluded.is_some_and(|excluded| !excluded.contains(name)))
                    .then(|| gone(Code::NodeGone, Status::Fail, "missing from the plan's nodes").on_node(name)),
            },
            Thing::Port(node, local) => {
                let [was, is] = [run, now].map(|run| run.nodes.get(node)?.traits.as_ref());
                let port = PortName { node: node.to_owned(), device: local.device.clone(), port: local.port };
                let is_known = known_ports.contains(&port) || known_nodes.contains(&port.node);
                (!is?.still_has(was?, local) && !is_known)
                    .then(|| gone(Code::PortGone, Status::Fail, &format!("{local} is missing or down")).on_port(&port))
            }
            Thing::Test(test) => {
                // A few nodes may be too few for a test.
                let is_comparable = !record.nodes_overridden || has_same_nodes(run, now);
                let is_judged = is_comparable && now.verdict != Verdict::Incomplete && past.excluded.is_some();
                // One that the plan still has may have been left out for busy nodes or a time budget.
                let is_planned = planned_tests(&record.plan).iter().any(|planned| planned.name == test);
                (is_judged && !is_planned).then(|| Finding {
                    test: Some(test),
                    ..gone(Code::TestGone, Status::Fail, &format!("the {test} test has not run"))
                })
            }
        }
    };
    expected(past, now).into_iter().filter_map(finding).collect()
}
