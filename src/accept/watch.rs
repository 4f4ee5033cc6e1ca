//! Compares the ports' states and counters with those of the first probe.

use std::time::Duration;

use super::session::Session;
use crate::campaign::Testbed;
use crate::check;
use crate::facts::Node;
use crate::finding::{Finding, Status};
use crate::inventory::FabricPort;
use crate::units::Span;

pub struct Watch<'a> {
    testbed: &'a Testbed,
    since: Duration,
    /// Failures that showed during a soak, each with how far into it.
    first_signs: Vec<(Finding, Duration)>,
}

impl<'a> Watch<'a> {
    pub fn new(testbed: &'a Testbed, session: &Session) -> Self {
        Self { testbed, since: session.now(), first_signs: Vec::new() }
    }

    fn look(&self, session: &mut Session) -> (Vec<Finding>, Vec<Node>) {
        let latest = session.probe();
        (
            check::changes(&self.testbed.inventory.ports, &self.testbed.nodes, &latest, session.now() - self.since),
            latest,
        )
    }

    pub fn look_during_soak(&mut self, session: &mut Session, soaked: Duration) {
        for change in self.look(session).0.into_iter().filter(|change| change.status == Status::Fail) {
            if !self.first_signs.iter().any(|(sign, _)| covers(sign, &change)) {
                self.first_signs.push((change, soaked));
            }
        }
    }

    /// What changed, and which of the inventory's ports are now down. A failure that has passed since a soak saw it,
    /// as when a link came back, still counts.
    pub fn look_last(self, session: &mut Session) -> (Vec<Finding>, Vec<usize>) {
        let (mut findings, latest) = self.look(session);
        for (sign, when) in self.first_signs {
            let position = findings.iter().position(|finding| covers(finding, &sign)).unwrap_or_else(|| {
                findings.retain(|finding| finding.check != sign.check || finding.status != Status::Pass);
                findings.push(sign);
                findings.len() - 1
            });
            let when = Span(Duration::from_secs(when.as_secs_f64().ceil() as u64));
            findings[position].message += &format!("; first seen within {when} of the soak's start");
        }
        let ports = self.testbed.inventory.ports.iter().zip(0..);
        (findings, ports.filter(|(port, _)| is_down(port, &latest)).map(|(_, position)| position).collect())
    }
}

fn covers(wider: &Finding, finding: &Finding) -> bool {
    (wider.check, wider.status) == (finding.check, finding.status)
        && finding.ports.iter().all(|port| wider.ports.contains(port))
}

fn is_down(port: &FabricPort, nodes: &[Node]) -> bool {
    let facts = nodes[port.node.index()].facts.as_ref();
    facts.is_some_and(|facts| facts.port(&port.name.local()).is_none_or(|(_, port)| !port.is_active()))
}
