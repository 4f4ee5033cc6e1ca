//! The ceiling of one or more ports in one slot.

use super::{Ceiling, Limit, Marks};
use crate::units::Gbps;

/// Like ports that share a slot and are all busy. Rates are their totals.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Load {
    pub port: Ceiling,
    pub ports: u32,
    pub both_directions: bool,
}

impl Load {
    pub fn link_rate(&self) -> Gbps {
        self.port.link_rate() * f64::from(self.ports) * self.directions()
    }

    pub fn pcie_rate(&self) -> Option<Gbps> {
        self.port.pcie_rate().map(|rate| rate * self.directions())
    }

    pub fn rate(&self) -> Gbps {
        self.pcie_rate().map_or(self.link_rate(), |pcie| pcie.min(self.link_rate()))
    }

    pub fn possible(&self) -> Gbps {
        Ceiling { cables: self.ports, ..self.port }.possible() * self.directions()
    }

    pub fn limited_by(&self) -> Limit {
        if self.rate() < self.link_rate() { Limit::Pcie } else { Limit::Link }
    }

    pub fn marks(&self) -> Marks {
        let is_one_stream = self.ports == 1 && !self.both_directions;
        Marks::by_default(self.rate(), is_one_stream && self.port.is_modern_and_link_bound())
    }

    fn directions(&self) -> f64 {
        if self.both_directions { 2.0 } else { 1.0 }
    }
}
