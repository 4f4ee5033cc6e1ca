//! What the switches add to a run's findings once its traffic is over.

use std::collections::HashMap;

use super::opening::Survey;
use crate::finding::{Check, Finding, Status, merge_alike};
use crate::inventory::FabricPort;
use crate::judgement::{Measurement, PortPositions};
use crate::text::some_of;
use crate::topology::{Counters, Map, PortPair, Summary, coverage};

impl Survey {
    /// Adds its own findings, and tells the others where to look. Gives the fabric as the record keeps it.
    pub fn close(
        mut self,
        ports: &[FabricPort],
        measurements: &[Measurement],
        findings: &mut Vec<Finding>,
    ) -> Option<Summary> {
        let readings = self.read_counters_again();
        if let (Some(map), Some(summary)) = (&self.switches.map, &mut self.summary) {
            say_where_to_walk(map, ports, findings);
            if let Some([before, after]) = &readings {
                findings.extend(rises(map, ports, before, after));
            }
            let measured = Some(streamed_pairs(ports, measurements)).filter(|pairs| !pairs.is_empty());
            let readings = readings.as_ref().map(<[_; 2]>::each_ref);
            if let Some(covered) = measured.and_then(|pairs| coverage::judge(map, &pairs, readings)) {
                findings.push(covered.finding);
                summary.uncrossed = Some(covered.uncrossed);
            }
        }
        findings.append(&mut self.findings);
        *findings = merge_alike(std::mem::take(findings));
        self.summary
    }

    fn read_counters_again(&mut self) -> Option<[Counters; 2]> {
        let (live, before) = self.watch.take()?;
        let after = live.counters(true);
        let after =
            after.inspect_err(|error| self.could_not_see(Status::Warn, "the switches' counters after the run", error));
        Some([before, after.ok()?])
    }
}

/// The pairs of ports that a rate was measured between.
fn streamed_pairs(ports: &[FabricPort], measurements: &[Measurement]) -> Vec<PortPair> {
    let positions = PortPositions::among(ports.iter().map(|port| &port.name));
    let streamed = measurements.iter().filter(|measurement| measurement.gbps.is_some());
    streamed.filter_map(|measurement| Some(positions.of(measurement)?.into())).collect()
}

/// The findings about the cables that the run used. A host's cable is blamed on the port that the plan knows.
fn rises(map: &Map, ports: &[FabricPort], before: &Counters, after: &Counters) -> Vec<Finding> {
    let own: HashMap<_, _> =
        map.exits.iter().zip(ports).filter_map(|(exit, port)| Some(((*exit)?.cable(), &port.name))).collect();
    let is_used = |cable| map.topology.is_trunk(cable) || own.contains_key(&cable);
    let in_plan = |(cable, finding): (_, Finding)| match Option::and_then(cable, |cable| own.get(&cable)) {
        Some(port) if !finding.nodes.is_empty() => Finding { parts: Vec::new(), ..finding }.on_port(port),
        _ => finding,
    };
    after.judge_since(before, &map.topology, is_used).into_iter().map(in_plan).collect()
}

fn say_where_to_walk(map: &Map, ports: &[FabricPort], findings: &mut [Finding]) {
    let far_ends: HashMap<_, _> = ports
        .iter()
        .zip(&map.exits)
        .filter_map(|(port, exit)| Some((&port.name, map.topology.far((*exit)?))))
        .collect();
    let is_about_a_cable = |check| {
        use Check::*;
        matches!(check, LinkState | LinkSpeed | LinkWidth | Counters | Path | Integrity | Bandwidth | Latency)
    };
    for finding in
        findings.iter_mut().filter(|finding| finding.status <= Status::Warn && is_about_a_cable(finding.check))
    {
        let cabled = finding.ports.iter().filter_map(|port| Some((port, far_ends.get(port)?)));
        let places = some_of(cabled.map(|(port, &end)| format!("{port} is cabled to {}", map.topology.name_end(end))));
        if !finding.advice.is_empty() && !places.is_empty() {
            finding.advice += "; ";
        }
        finding.advice += &places;
    }
}
