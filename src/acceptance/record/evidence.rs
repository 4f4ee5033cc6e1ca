//! What agents measured, before anyone judges it.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::units::{Bytes, Gbps};

/// Higher is better, and a failure is zero: Gb/s for a rate, and messages per microsecond for a delay.
pub type Score = f64;

/// How data crosses a queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Operation {
    Write,
    Read,
    Send,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Where a test's buffers are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Memory {
    #[default]
    Host,
    Gpu,
}

impl Memory {
    pub fn is_host(&self) -> bool {
        *self == Self::Host
    }
}

/// A test, by its key in the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TestName {
    Bandwidth,
    Read,
    Send,
    Bidirectional,
    Latency,
    Sweep,
    AllRails,
    Incast,
    Bisection,
    Soak,
    Tcp,
    Gpu,
    /// The second half of the `gpu` key.
    AllGpus,
    Ring,
    AllToAll,
}

impl fmt::Display for TestName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Which end of a transfer: data flows from the source to the sink.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Role {
    Source,
    Sink,
}

impl Role {
    pub const BOTH: [Self; 2] = [Self::Source, Self::Sink];

    pub fn other(self) -> Self {
        match self {
            Self::Source => Self::Sink,
            Self::Sink => Self::Source,
        }
    }
}

/// What the timing end of a transfer saw.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reading {
    Rate { rate: Gbps, window: Duration },
    Delay(Delay),
}

/// One-way times, except for RDMA read, which has only a round trip.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delay {
    pub median: Duration,
    pub p99: Duration,
    pub max: Duration,
}

impl Delay {
    pub fn of(samples: &mut [Duration]) -> Option<Self> {
        samples.sort_unstable();
        let max = *samples.last()?;
        Some(Self { median: samples[samples.len() / 2], p99: samples[samples.len() * 99 / 100], max })
    }
}

/// Why a transfer gave no reading.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    pub text: String,
}

impl Fault {
    pub fn new(kind: FaultKind, text: impl ToString) -> Self {
        Self { kind, text: text.to_string() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FaultKind {
    /// The reporting end could not set itself up, so its partner is not in question.
    Setup,
    /// As `Setup`, for want of locked memory.
    Memlock,
    /// As `Setup`, or the payload could not be verified, because a GPU's driver failed, crashed or hung.
    Gpu,
    /// As `Setup`, because another process has taken the GPU since the probe.
    GpuBusy,
    Unreachable,
    /// A message of one small packet arrived, and full packets did not.
    LargeMessages,
}

impl FaultKind {
    /// Whether it lies with the reporting end alone.
    pub fn is_local(self) -> bool {
        matches!(self, Self::Setup | Self::Memlock | Self::Gpu | Self::GpuBusy)
    }
}

/// How one transfer ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Read {
        reading: Reading,
        corrupt: bool,
    },
    Failed {
        at: Role,
        fault: Fault,
    },
    /// An agent was lost, which says nothing about the fabric.
    Void,
}

impl Outcome {
    /// What crossed the wire while it was timed.
    pub fn moved(&self) -> Option<Bytes> {
        let Self::Read { reading: Reading::Rate { rate, window }, .. } = self else { return None };
        Some(Bytes((rate.0 * 1e9 / 8.0 * window.as_secs_f64()) as u64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_are_summed_up_by_rank() {
        let mut samples: Vec<_> = (0..1000).rev().map(Duration::from_micros).collect();
        let micros = Duration::from_micros;
        assert_eq!(Delay::of(&mut samples), Some(Delay { median: micros(500), p99: micros(990), max: micros(999) }));
        assert_eq!(Delay::of(&mut []), None);
    }
}
