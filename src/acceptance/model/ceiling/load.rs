//! The ceiling of one or more ports in one slot, and what a rate measured elsewhere says about them.

use super::{Ceiling, Limit, Marks};
use crate::acceptance::judge::finding::{Bound, Code, Finding, Observed, Status};
use crate::units::{Gbps, Rate};

/// A reported rate can exceed the calculated one by this much, through rounding and clock error.
const MEASURING_ERROR: f64 = 1.01;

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

    pub fn judge(&self, measured: &Rate) -> Finding {
        let rate = measured.gbps();
        let shown =
            if measured.in_same_unit(rate).is_some() { format!("{measured} ({rate})") } else { measured.to_string() };
        let finding = |code, status, message| Finding::of(code, status, message).seeing(Observed::rate(rate));
        if rate > self.possible() * MEASURING_ERROR {
            let message = format!("{shown} is more than this hardware can carry, which is {}", self.possible());
            let most = Observed::rate(self.possible()).bound(Bound::AtMost);
            return finding(Code::MeasuredImpossible, Status::Inconclusive, message).expecting(most);
        }
        let marks = self.marks();
        let status = marks.judge(rate);
        let meaning = match status {
            Status::Pass if rate > self.rate() * MEASURING_ERROR => {
                "so the PCIe payload is larger than assumed, and all is well"
            }
            Status::Pass => "which is healthy",
            Status::Warn => "a little below what healthy links of this speed give",
            _ => "so something is holding it back",
        };
        let message = format!("{shown} is {:.1}% of the ceiling, {meaning}", 100.0 * (rate / self.rate()));
        let code = if status == Status::Pass { Code::MeasuredHeld } else { Code::MeasuredLow };
        let least = marks.warn_below.filter(|_| status == Status::Warn).unwrap_or(marks.fail_below);
        let lacks_slot = self.port.pcie.is_none() && status != Status::Pass;
        let first = if lacks_slot { "add --pcie, since the slot may be the limit; " } else { "" };
        let finding = finding(code, status, message).expecting(Observed::rate(least).bound(Bound::AtLeast));
        finding.advise(format!("{first}{}", code.advice()))
    }

    fn directions(&self) -> f64 {
        if self.both_directions { 2.0 } else { 1.0 }
    }
}
