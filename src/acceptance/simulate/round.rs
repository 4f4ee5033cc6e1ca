//! What flows get when they share the fabric. Its buffers outlive a round, so that a flow allocates nothing.

use std::ops::Range;

use super::channel::{Crossing, Symptoms, opposite};
use super::cluster::{Cluster, PortIndex};
use crate::acceptance::plan::Symptom;
use crate::units::Gbps;

const ERRORS_PER_WINDOW: u64 = 20;

#[derive(Default)]
pub struct Round {
    crossings: Vec<Crossing>,
    flows: Vec<Routed>,
    /// How many flows are on each channel. One that is spread over several counts in part.
    loads: Vec<f64>,
}

struct Routed {
    /// Its crossings, and those of its acknowledgements.
    paths: [Range<usize>; 2],
    /// `None` unless there is a way there and back.
    switches: Option<u32>,
}

/// What the fabric does to one flow.
pub struct Passage {
    /// Zero if it or its acknowledgements cannot get through.
    pub rate: Gbps,
    pub switches: u32,
    /// Met on the way there, and on the way back.
    pub symptoms: [Symptoms; 2],
}

impl Round {
    /// Routes each source and sink. The flows then go by their positions.
    pub fn begin(&mut self, cluster: &mut Cluster, flows: impl Iterator<Item = [PortIndex; 2]>) {
        self.loads.resize(cluster.counts.len(), 0.0);
        self.crossings.drain(..).for_each(|crossing| self.loads[crossing.channel] = 0.0);
        self.flows.clear();
        for [from, to] in flows {
            let start = self.crossings.len();
            let there = cluster.route(from, to, &mut self.crossings);
            self.crossings[start..].iter().for_each(|crossing| self.loads[crossing.channel] += crossing.share);
            let turn = self.crossings.len();
            let back = cluster.route(to, from, &mut self.crossings);
            self.flows.push(Routed { paths: [start..turn, turn..self.crossings.len()], switches: back.and(there) });
        }
    }

    fn paths(&self, flow: usize) -> [&[Crossing]; 2] {
        let [there, back] = &self.flows[flow].paths;
        [&self.crossings[there.clone()], &self.crossings[back.clone()]]
    }

    /// A flow gets an equal share of every channel that it crosses, and runs at the least of them.
    pub fn passage(&self, cluster: &Cluster, flow: usize) -> Passage {
        let (channels, [there, back]) = (&cluster.hardware.channels, self.paths(flow));
        let (mut rate, mut symptoms) = (f64::INFINITY, [Symptoms::default(); 2]);
        for &Crossing { channel, .. } in there {
            rate = rate.min(channels[channel].rate.0 * (1.0 / self.loads[channel]));
            symptoms[0] = symptoms[0].with(channels[channel].symptoms);
        }
        for &Crossing { channel, .. } in back {
            symptoms[1] = symptoms[1].with(channels[channel].symptoms);
        }
        let either = symptoms[0].with(symptoms[1]);
        let is_cut = either.has(Symptom::LinkDown) || either.has(Symptom::Unreachable);
        let switches = self.flows[flow].switches.filter(|_| !is_cut);
        Passage { rate: Gbps(switches.map_or(0.0, |_| rate)), switches: switches.unwrap_or(0), symptoms }
    }

    /// Adds the bytes that a flow moved, there and back, to the counters on its way.
    pub fn count(&self, cluster: &mut Cluster, flow: usize, bytes: [f64; 2]) {
        let [there, back] = self.paths(flow);
        for crossing in there {
            cluster.counts[crossing.channel].bytes += bytes[0] * crossing.share;
            for channel in [crossing.channel, opposite(crossing.channel)] {
                if cluster.hardware.channels[channel].symptoms.has(Symptom::SymbolErrors) {
                    cluster.counts[channel].symbol_errors += ERRORS_PER_WINDOW;
                }
            }
        }
        if bytes[1] > 0.0 {
            back.iter().for_each(|crossing| cluster.counts[crossing.channel].bytes += bytes[1] * crossing.share);
        }
    }
}
