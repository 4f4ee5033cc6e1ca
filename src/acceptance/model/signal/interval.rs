//! What a link counted in a stretch of time. The rates that mlxlink prints average weeks, and so hide a new fault.

use std::time::Duration;

use super::{Signal, Totals};
use crate::units::Ber;

#[derive(Clone, Debug, PartialEq)]
pub struct Interval {
    pub length: Duration,
    /// On the wire, which is never silent: an idle link sends idle symbols. Zero where the link's rate is unknown.
    pub bits: f64,
    pub counted: Totals,
    retransmits: bool,
}

impl Interval {
    /// Without `elapsed`, it goes by the tool's own minutes, which move in steps of six seconds.
    ///
    /// `None` if the counters were cleared in between, or the readings are of different cables.
    pub fn between(before: &Signal, after: &Signal, elapsed: Option<Duration>) -> Option<Self> {
        let (old, new) = (&before.totals, &after.totals);
        let serial = |signal: &Signal| Some(signal.module.as_ref()?.label.serial.clone());
        if serial(before).zip(serial(after)).is_some_and(|(old, new)| old != new) {
            return None;
        }
        let rise = |old: Option<u64>, new: Option<u64>| match old.zip(new) {
            Some((old, new)) => new.checked_sub(old).map(Some),
            None => Some(None),
        };
        let by_tool = match old.since_clear.zip(new.since_clear) {
            Some((old, new)) => Some(new.checked_sub(old)?),
            None => None,
        };
        let lanes = old.raw.iter().zip(&new.raw).filter(|_| old.raw.len() == new.raw.len());
        let counted = Totals {
            since_clear: None,
            raw: lanes.map(|(old, new)| new.checked_sub(*old)).collect::<Option<_>>()?,
            effective: rise(old.effective, new.effective)?,
            symbol: rise(old.symbol, new.symbol)?,
            link_downs: rise(old.link_downs, new.link_downs)?,
            recoveries: rise(old.recoveries, new.recoveries)?,
        };
        Some(Self::new(after, elapsed.or(by_tool)?, counted))
    }

    /// All that one reading can tell.
    pub fn since_clear(signal: &Signal) -> Option<Self> {
        Some(Self::new(signal, signal.totals.since_clear?, signal.totals.clone()))
    }

    pub fn new(signal: &Signal, length: Duration, counted: Totals) -> Self {
        let bits = signal.line_rate().map_or(0.0, |rate| rate.0 * 1e9 * length.as_secs_f64());
        Self { length, bits, counted, retransmits: signal.retransmits }
    }

    pub fn raw_errors(&self) -> Option<u64> {
        self.counted.raw.iter().copied().reduce(u64::saturating_add)
    }

    pub fn raw_ber(&self) -> Option<Ber> {
        Ber::of(self.raw_errors()?, self.bits)
    }

    /// The errors that nothing put right, which are those that applications feel.
    pub fn lost(&self) -> Option<u64> {
        if self.retransmits { self.counted.symbol } else { self.counted.symbol.max(self.counted.effective) }
    }

    /// The errors that correction left, and that the link made good by sending again.
    pub fn resent(&self) -> Option<u64> {
        self.counted.effective.filter(|_| self.retransmits)
    }

    /// The link loses fewer bits than this, at 95% confidence.
    pub fn rules_out(&self) -> Option<Ber> {
        Ber::ruled_out_by(self.lost().or(self.resent())?, self.bits)
    }
}
