//! Corrects rails by who reaches whom. PCI addresses match them only among nodes that are built and cabled alike.

use std::collections::HashSet;

use itertools::Itertools;

use super::field::Field;
use super::suite::{Kind, Test};
use super::testbed::Testbed;
use crate::diagnose::Subject;
use crate::evidence::{Attempt, EndId, Flow, Ledger};
use crate::finding::{Check, Finding, Status};
use crate::graph::Components;

#[derive(Default)]
pub struct RailSearch {
    is_due: bool,
    /// Sets of ports that reach each other and not the rest of their rail.
    strays: Vec<Vec<EndId>>,
    /// Flows from a stray set to another rail that got through.
    found: Vec<Flow>,
    /// Each moved end, and the rail that it was first taken to be on.
    moved: Vec<(EndId, usize)>,
}

impl RailSearch {
    pub fn new(testbed: &Testbed, test: &Test) -> Self {
        let is_by_rail = matches!(test.kind, Kind::Matrix { across_rails: false, .. });
        // Rails that the plan names are what was ordered, so a port on another is a fault.
        Self { is_due: is_by_rail && testbed.plan.rails.is_empty(), ..Self::default() }
    }

    /// Asked once: a flow from each stray set to each rail on which its node has no working port.
    pub fn questions(&mut self, field: &Field, ledger: &Ledger) -> Vec<Flow> {
        let has_failures = ledger.entries.iter().any(|entry| entry.best == 0.0);
        if !std::mem::take(&mut self.is_due) || !has_failures || field.rails.contains(&None) {
            return Vec::new();
        }
        let working = ledger.entries.iter().filter(|entry| entry.best > 0.0);
        let components = Components::of(field.ends.len(), working.map(|entry| (entry.flow.from, entry.flow.to)));
        let mut mains = Vec::new();
        for rail in field.networks() {
            let labels =
                rail.into_iter().filter(|&end| ledger.is_present(end)).map(|end| components.label(end)).unique();
            let mut sets =
                labels.map(|label| components.members(label)).sorted_by_key(|set| std::cmp::Reverse(set.len()));
            mains.extend(sets.next());
            self.strays.extend(sets.map(<[EndId]>::to_vec));
        }
        let nodes_of = |ends: &[EndId]| ends.iter().map(|&end| field.ends[end].node).collect::<HashSet<_>>();
        let is_open = |(stray, main): &(&Vec<EndId>, &&[EndId])| {
            field.rails[stray[0]] != field.rails[main[0]] && nodes_of(stray).is_disjoint(&nodes_of(main))
        };
        let pairs = self.strays.iter().cartesian_product(&mains).filter(is_open);
        pairs.map(|(stray, main)| Flow { from: stray[0], to: main[0] }).collect()
    }

    pub fn record(&mut self, flow: Flow, attempt: &Attempt) {
        self.found.extend((attempt.score() > 0.0).then_some(flow));
    }

    /// Moves the ports that were found on another rail, and tells whether there were any.
    pub fn apply(&mut self, field: &mut Field) -> bool {
        let found = std::mem::take(&mut self.found);
        for flow in found.iter().unique_by(|flow| flow.from) {
            let rail = field.ends[flow.to].network;
            for &end in self.strays.iter().filter(|stray| stray[0] == flow.from).flatten() {
                self.moved.push((end, std::mem::replace(&mut field.ends[end].network, rail)));
                field.rails[end] = Some(rail);
            }
        }
        !found.is_empty()
    }

    pub fn findings(&self, field: &Field, subject: &Subject) -> Vec<Finding> {
        let warn = |&(end, was): &(EndId, usize)| {
            let end = &field.ends[end];
            let (is, was) = (&subject.networks[end.network], &subject.networks[was]);
            let message = format!("{} reaches {is} and not {was}, unlike other nodes' card in that place", end.label);
            let finding = Finding::new(Check::Cabling, Status::Warn, message + "; it was tested where it is");
            end.ports.iter().fold(finding, Finding::on_port).advise("check whether the node's cables are swapped")
        };
        self.moved.iter().map(warn).collect()
    }
}
