//! What knowing the switches changes in a test: which pairs cover the cables, which share a window, and who is to blame.

use itertools::Itertools;

use super::field::Field;
use crate::diagnose::{Cause, Diagnosis};
use crate::evidence::{EndId, Flow};
use crate::finding::{Check, Finding};
use crate::schedule::{self, cover, routed};
use crate::topology::{Map, PortPair, suspects};

impl Field {
    fn routed_map(&self) -> Option<&Map> {
        self.switches.map.as_ref().filter(|map| map.routes.is_some())
    }

    /// The ports that a flow's data runs between.
    fn port_pairs(&self, flow: Flow) -> impl Iterator<Item = PortPair> {
        let pairs = self.ports(flow.from).iter().copied().zip(self.ports(flow.to).iter().copied());
        pairs.flat_map(|(from, to)| [(from, to)].into_iter().chain(self.both_ways.then_some((to, from))))
    }

    /// A ring where the routes are not known.
    pub(super) fn covering_flows(&self, ends: &[EndId]) -> Vec<Flow> {
        let Some(map) = self.routed_map() else { return schedule::ring(ends, 1).collect() };
        let exits = ends.iter().map(|&end| self.ports(end).first().and_then(|&port| map.exits[port])).collect_vec();
        let pairs = cover::cover(map, &exits, |a, b| self.ends[ends[a]].node != self.ends[ends[b]].node);
        pairs.into_iter().map(|(from, to)| Flow { from: ends[from], to: ends[to] }).collect()
    }

    /// A node is in one flow of a window, so that its ports never compete for a slot or for memory.
    pub fn windows(&self, flows: Vec<Flow>, crowd: usize) -> Vec<Vec<Flow>> {
        let crowd = crowd.min(self.largest_crowd);
        let node_of = |end: EndId| self.ends[end].node.index();
        let mut windows = match self.routed_map() {
            Some(map) => routed::pack(map, flows, node_of, |flow| self.port_pairs(flow), crowd),
            None => schedule::pack(flows, node_of, crowd),
        };
        // A large fleet is then walked in order, which spares it cache misses.
        windows.iter_mut().for_each(|window| window.sort_unstable());
        windows
    }

    /// Adds to each failure between nodes the cable or switch that its pairs have in common.
    pub(super) fn name_suspects(&self, diagnosis: &Diagnosis<'_>, findings: &mut [Finding]) {
        let pairs = |cause| diagnosis.caused_by(cause).flat_map(|entry| self.port_pairs(entry.flow)).collect_vec();
        for (check, cause) in [(Check::Uplink, Cause::Uplink), (Check::Path, Cause::Path)] {
            let slow = pairs(cause);
            let by_routes =
                || suspects::by_routes(self.routed_map().filter(|_| !slow.is_empty())?, &slow, &pairs(Cause::Good));
            let Some(suspects) = by_routes().or_else(|| suspects::by_leaf(&self.switches, &slow)) else { continue };
            for finding in findings.iter_mut().filter(|finding| finding.check == check && finding.nodes.is_empty()) {
                finding.message += &format!("; {suspects}");
            }
        }
    }
}
