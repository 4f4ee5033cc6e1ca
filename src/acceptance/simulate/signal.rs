//! Answers for mlxlink, in its own format, from the simulated cables.

use std::time::Duration;

use itertools::Itertools;
use serde_json::json;

use super::channel::{ChannelIndex, opposite};
use super::cluster::Cluster;
use super::facts::card_of;
use super::scenario::Planted;
use super::world::World;
use crate::acceptance::plan::{PlannedBer, PlantedFault, PlantedSignal, Symptom};
use crate::acceptance::protocol::LinkQuery;
use crate::acceptance::record::switches::{Answer, Cause, Printed, ToolError};
use crate::hosts::node::NodeId;

/// How long every link had been up when the run began.
const UP_BEFORE: Duration = Duration::from_secs(36 * 3600);
const HEALTHY_RAW_BER: f64 = 4e-10;
const HEALTHY_LIGHT: f64 = 1.9;
const NO_SIGNAL: u16 = 57;

impl World {
    pub fn mlxlink(&self, node: NodeId, query: &LinkQuery) -> Answer {
        if !self.has_mlxlink {
            return Err(ToolError::nothing_to_ask("the simulated nodes have no mlxlink", "set simulate.mlxlink"));
        }
        let no_device = || ToolError::new(Cause::Failed, "mlxlink found no such device", "");
        let sending = sending_end(&self.cluster, node, query).ok_or_else(no_device)?;
        Ok(Printed { stdout: self.reading(sending), stderr: String::new() })
    }

    /// The faults that name the end which sends on this channel.
    fn planted_at(&self, sending: ChannelIndex) -> impl Iterator<Item = (&PlantedFault, &PlantedSignal)> {
        let port = self.cluster.port_on(sending);
        let is_here = move |planted: &&Planted| {
            let is_meant =
                |(node, card)| planted.nodes.contains(&node) && planted.fault.rail.is_none_or(|rail| rail == card);
            port.is_some_and(is_meant) || planted.hops.iter().any(|hop| hop.index() == sending)
        };
        let with_signal = self.faults.iter().filter(|planted| planted.fault.signal.is_some()).filter(is_here);
        with_signal.filter_map(|planted| Some((&planted.fault, planted.fault.signal.as_ref()?)))
    }

    fn reading(&self, sending: ChannelIndex) -> String {
        let link = self.cluster.link(sending);
        let (lanes, bits_per_second) = (usize::from(link.lanes.0), link.nominal_rate().0 * 1.0625e9);
        let planted = |rate: fn(&PlantedSignal) -> Option<PlannedBer>| {
            let errors = self.planted_at(sending).filter_map(|(fault, signal)| {
                let until = fault.until.map_or(self.now, |until| until.0.min(self.now));
                Some(
                    rate(signal)?.0.0
                        * until.saturating_sub(fault.after.map_or(Duration::ZERO, |after| after.0)).as_secs_f64(),
                )
            });
            errors.sum::<f64>() * bits_per_second
        };
        let age = (UP_BEFORE + self.now).as_secs_f64();
        let raw = (HEALTHY_RAW_BER * bits_per_second * age + planted(|signal| signal.raw_ber)) as u64 / lanes as u64;
        let lost = (planted(|signal| signal.ber) as u64).to_string();

        let active =
            |end| self.planted_at(end).filter(|(fault, _)| fault.is_active(self.now)).map(|(_, signal)| signal);
        let is_copper = active(sending).chain(active(opposite(sending))).any(|signal| signal.copper);
        let is_up = !self.cluster.hardware.channels[sending].symptoms.has(Symptom::LinkDown);
        let opcode = active(sending).find_map(|signal| signal.opcode).unwrap_or(if is_up { 0 } else { NO_SIGNAL });
        let serial = active(sending).find_map(|signal| signal.serial.clone());
        let first_lane = active(sending).find_map(|signal| signal.light).map_or(HEALTHY_LIGHT, |light| light.0);
        let light = [first_lane].into_iter().chain([HEALTHY_LIGHT; 11]).take(lanes).join(",");
        let output = json!({
            "Operational Info": {
                "State": if is_up { "Active" } else { "Polling" },
                "Speed": format!("IB-{}", link.speed),
                "Width": link.lanes.to_string(),
            },
            "Troubleshooting Info": {"Status Opcode": opcode.to_string()},
            "Physical Counters and BER Info": {
                "Time Since Last Clear [Min]": format!("{:.1}", age / 60.0),
                "Raw Physical Errors Per Lane": {"values": vec![raw.to_string(); lanes]},
                "Effective Physical Errors": lost,
                "Symbol Errors": lost,
                "Link Down Counter": "0",
            },
            "Module Info": {
                "Cable Type": if is_copper { "Passive copper cable" } else { "Active cable (active copper / optics)" },
                "Vendor Name": "simulated",
                "Vendor Part Number": if is_copper { "COPPER-2M" } else { "OPTICAL-10M" },
                "Vendor Serial Number": serial.unwrap_or_else(|| self.serial(sending)),
                "Transfer Distance [m]": if is_copper { "2" } else { "10" },
                "Rx Power Current [dBm]": if is_copper { "0 [0..0]".to_owned() } else { format!("{light} [-8..6]") },
            },
        });
        json!({"result": {"output": output}, "status": {"code": 0, "message": "success"}}).to_string()
    }

    /// The same in a run of fewer nodes.
    fn serial(&self, channel: ChannelIndex) -> String {
        match self.cluster.port_on(channel).filter(|_| self.cluster.router.is_none()) {
            Some((node, card)) => format!("SIM-{}R{card}", self.cluster.names[node.index()].to_uppercase()),
            None => format!("SIM{:06}", channel / 2),
        }
    }
}

fn sending_end(cluster: &Cluster, node: NodeId, query: &LinkQuery) -> Option<ChannelIndex> {
    let port = |card: usize| cluster.ports_of(node).nth(card).map(|port| &cluster.hardware.ports[port]);
    match query {
        LinkQuery::Card { address, .. } => {
            let cards = cluster.facts(node).devices;
            let card = cards.iter().position(|card| card.pci.as_ref().map(|pci| &pci.address) == address.as_ref())?;
            Some(port(card)?.channel)
        }
        LinkQuery::Switch { lid, port: number, through, .. } => {
            let wiring = &cluster.router.as_ref()?.wiring;
            let (topology, exit) = (&wiring.topology, port(card_of(&through.device)?)?.exit?);
            // Each rail is a subnet, with LIDs of its own.
            let rail = |switch| wiring.rails.get(&switch).map(|(rail, _)| *rail);
            let reached = topology.switches().filter(|(id, _)| rail(*id) == rail(topology.far(exit).device));
            reached
                .filter_map(|(_, switch)| switch.exit(*number))
                .find(|&hop| topology.near(hop).lid == *lid)
                .map(|hop| hop.index())
        }
    }
}
