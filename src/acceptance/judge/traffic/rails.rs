//! Corrects rails by who reaches whom. PCI addresses match them only among nodes that are built and cabled alike.

use std::cmp::Reverse;
use std::collections::HashSet;

use itertools::Itertools;

use super::Inquiry;
use crate::acceptance::judge::finding::{Code, Finding, Status};
use crate::acceptance::model::{EndpointId, Flow};
use crate::acceptance::plan::workload::Between;
use crate::graph::Components;

impl Inquiry<'_> {
    fn components(&self) -> Components {
        let working = self.ledger.entries.iter().filter(|entry| entry.best() > 0.0);
        Components::of(self.field.endpoints.len(), working.map(|entry| (entry.flow.from, entry.flow.to)))
    }

    /// For each set of ports that misses the rest of its rail, a flow to each rail on which its nodes have no port
    /// that works. Rails that the plan names are what was ordered, so there a port on another is simply a fault.
    pub fn rail_questions(&self) -> Vec<Flow> {
        let is_by_rail =
            self.test.between == Between::Ports { across_rails: false } && self.test.traffic.memory.is_host();
        if !is_by_rail
            || !self.cluster.plan.rails.is_empty()
            || self.ledger.entries.iter().all(|entry| entry.best() > 0.0)
        {
            return Vec::new();
        }
        let (components, endpoints) = (self.components(), &self.field.endpoints);
        let (mut mains, mut strays) = (Vec::new(), Vec::new());
        for rail in self.networks() {
            let labels = rail.into_iter().map(|endpoint| components.label(endpoint)).unique();
            let mut sets = labels.map(|label| components.members(label)).sorted_by_key(|set| Reverse(set.len()));
            mains.extend(sets.next().filter(|main| main.len() > 1));
            strays.extend(sets);
        }
        let nodes_of = |set: &[EndpointId]| set.iter().map(|&id| endpoints[id].node).collect::<HashSet<_>>();
        let is_open = |(stray, main): &(&&[EndpointId], &&[EndpointId])| {
            endpoints[stray[0]].rail != endpoints[main[0]].rail && nodes_of(stray).is_disjoint(&nodes_of(main))
        };
        let pairs = strays.iter().cartesian_product(&mains).filter(is_open);
        pairs.map(|(stray, main)| self.field.flow(stray[0], main[0])).collect()
    }

    /// One end of a flow between rails has got through: the smaller set of ports joins the other's rail.
    pub(super) fn move_to_rail_of(&mut self, flow: Flow) {
        let components = self.components();
        let [from, to] = flow.ends().map(|end| components.members(components.label(end)));
        let (stray, main) = if to.len() < from.len() { (to, from) } else { (from, to) };
        let rail = self.field.endpoints[main[0]].network;
        for &id in stray {
            let endpoint = &mut self.field.endpoints[id];
            if endpoint.network != rail && self.moved.iter().all(|(moved, _)| *moved != id) {
                self.moved.push((id, endpoint.network));
                (endpoint.network, endpoint.rail) = (rail, Some(rail));
            }
        }
    }

    /// The cables may have been put right, so what the moved ports reached no longer counts.
    pub(super) fn move_back(&mut self) {
        for (id, rail) in std::mem::take(&mut self.moved) {
            (self.field.endpoints[id].network, self.field.endpoints[id].rail) = (rail, Some(rail));
        }
    }

    pub(super) fn rail_findings(&self) -> Vec<Finding> {
        let (inventory, networks) = (&self.cluster.inventory, self.networks());
        let place = |id: EndpointId| {
            let (device, port) = inventory.ports[self.field.endpoints[id].ports[0]].facts(&self.cluster.nodes);
            (device.pci.as_ref().map(|pci| &pci.address), port.number)
        };
        let finding = |&(id, was): &(EndpointId, usize)| {
            let endpoint = &self.field.endpoints[id];
            let (is, was_called) = (&inventory.rails[endpoint.network], &inventory.rails[was]);
            let message = format!("{} reaches {is} and not {was_called}", endpoint.label);
            let stayed = networks.get(was).into_iter().flatten().filter(|&&other| place(other) == place(id)).count();
            let left = self.moved.iter().filter(|&&(other, from)| from == was && place(other) == place(id)).count();
            let finding = |status, why: &str| Finding::of(Code::RailSwapped, status, format!("{message}, {why}"));
            match stayed {
                0 => finding(Status::Skip, "so it was tested there"),
                _ if stayed > left => {
                    finding(Status::Fail, "unlike other nodes' card in that place").on_ports(&endpoint.port_names)
                }
                _ => finding(Status::Inconclusive, "and as many nodes are cabled the other way")
                    .on_ports(&endpoint.port_names)
                    .advise("name each rail's card under `rails` in the plan, which settles whose cables are swapped"),
            }
        };
        self.moved.iter().map(finding).collect()
    }
}
