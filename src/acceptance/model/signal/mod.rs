//! What one end of a link says of its signal and its cable, whichever tool it said it to.

mod driver;
mod interval;
mod mlxlink;
mod panel;
mod plugs;
#[cfg(test)]
pub mod samples;
mod trouble;

use std::fmt;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use interval::Interval;
pub use panel::Numbering;
pub use plugs::{Socket, sockets};
pub use trouble::Trouble;

use crate::units::{Gbps, PcieLink};

/// `None` and empty stand for what was not given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signal {
    pub is_up: Option<bool>,
    /// In the tool's words, such as `IB-NDR`.
    pub speed: Option<String>,
    pub lanes: Option<u8>,
    /// The rate that the link is sold as.
    pub rate: Option<Gbps>,
    /// The link sends damaged blocks again (PLR), so they are not lost.
    pub retransmits: bool,
    pub diagnosis: Option<Diagnosis>,
    pub totals: Totals,
    pub module: Option<Module>,
    /// As it trained, and as it is enabled.
    pub pcie: Option<[PcieLink; 2]>,
}

impl Signal {
    /// Lanes of 50 Gb/s and more need error correction to work at all, and are held to stricter limits after it.
    pub fn has_fast_lanes(&self) -> bool {
        let lanes = f64::from(self.lanes.unwrap_or(4));
        self.rate.is_some_and(|rate| rate.0 / lanes >= 50.0)
    }

    /// With the encoding and the error correction, since errors are counted among all the bits on the wire.
    pub fn line_rate(&self) -> Option<Gbps> {
        Some(self.rate? * if self.has_fast_lanes() { 1.0625 } else { 1.03125 })
    }
}

/// What the firmware says is wrong.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnosis {
    pub trouble: Trouble,
    /// Such as `opcode 57: signal not detected`.
    pub quote: String,
}

/// Counted since they were last cleared.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    pub since_clear: Option<Duration>,
    /// Before error correction: for each lane, or one for all.
    pub raw: Vec<u64>,
    /// Left after error correction.
    pub effective: Option<u64>,
    /// Left after retransmission too.
    pub symbol: Option<u64>,
    pub link_downs: Option<u64>,
    pub recoveries: Option<u64>,
}

/// The transceiver, or the plug of a cable that has none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Module {
    pub label: Label,
    pub is_passive: bool,
    pub gauges: Vec<Gauge>,
}

/// What a return form asks for. Text that the module does not give is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Label {
    pub vendor: String,
    pub part_number: String,
    pub serial: String,
    /// A transceiver does not know how long its fibre is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metres: Option<f64>,
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let product = format!("{} {}", self.vendor, self.part_number).trim().to_owned();
        let serial = (!self.serial.is_empty()).then(|| format!("serial {}", self.serial));
        let parts = [Some(product), serial, self.metres.map(|metres| format!("{metres} m"))];
        f.write_str(&parts.iter().flatten().filter(|part| !part.is_empty()).join(", "))
    }
}

/// Something that a module measures, with its own alarm limits.
#[derive(Clone, Debug, PartialEq)]
pub struct Gauge {
    pub quantity: Quantity,
    /// For each lane, or one for the module.
    pub values: Vec<f64>,
    pub limits: Option<[f64; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantity {
    ReceivedLight,
    SentLight,
    LaserCurrent,
    Temperature,
    Voltage,
}
