//! One direction of anything that flows share: a cable, a node's memory, or a leaf's way out.

use crate::acceptance::plan::{Direction, PlantedFault, Symptom};
use crate::units::{Gbps, Rate};

pub const UNLIMITED: Gbps = Gbps(f64::INFINITY);

/// Channels come in pairs, as hops do. The hops of a fabric with switches are its first channels.
pub type ChannelIndex = usize;

pub fn opposite(channel: ChannelIndex) -> ChannelIndex {
    channel ^ 1
}

#[derive(Clone, Copy)]
pub struct Channel {
    pub rate: Gbps,
    pub symptoms: Symptoms,
}

impl Channel {
    pub fn healthy(rate: Gbps) -> Self {
        Self { rate, symptoms: Symptoms::default() }
    }

    /// `direction` is this channel's, as seen from what the fault names.
    pub fn suffer(&mut self, fault: &PlantedFault, direction: Direction) {
        let own = if direction == Direction::Send { &fault.send_rate } else { &fault.receive_rate };
        if fault.direction.is_none_or(|only| only == direction) {
            self.rate = self.rate.min(own.as_ref().or(fault.rate.as_ref()).map_or(UNLIMITED, Rate::gbps));
            self.symptoms.0 |= fault.symptom.map_or(0, Symptoms::bit);
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Symptoms(u32);

impl Symptoms {
    fn bit(symptom: Symptom) -> u32 {
        1 << symptom as u32
    }

    pub fn has(self, symptom: Symptom) -> bool {
        self.0 & Self::bit(symptom) != 0
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// What a channel has counted since the run began.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub bytes: f64,
    /// Seen by the port that it leads to.
    pub symbol_errors: u64,
}

/// A channel on a flow's path.
#[derive(Clone, Copy)]
pub struct Crossing {
    pub channel: ChannelIndex,
    /// How much of the flow takes it: all, except under adaptive routing.
    pub share: f64,
}

impl Crossing {
    pub fn whole(channel: ChannelIndex) -> Self {
        Self { channel, share: 1.0 }
    }
}
