//! What a signal means, wherever it was read. These findings name no part, which is for their caller to add.

use std::time::Duration;

use itertools::Itertools;

use super::words;
use crate::acceptance::judge::finding::{Bound, Code, Finding, Observed, Status};
use crate::acceptance::model::signal::{Gauge, Interval, Quantity, Signal};
use crate::acceptance::plan::Expect;
use crate::text::counted;
use crate::units::{Ber, Span};

struct Limits {
    warn: Ber,
    fail: Ber,
}

/// docs/cables.md says whose limits these are.
const RAW: Limits = Limits { warn: Ber(1e-7), fail: Ber(1e-5) };
const LOST_ON_FAST_LANES: Limits = Limits { warn: Ber(1e-15), fail: Ber(1e-14) };
const LOST_ON_SLOW_LANES: Limits = Limits { warn: Ber(1e-15), fail: Ber(1e-12) };
const RESENT: Limits = Limits { warn: Ber(5e-12), fail: Ber(1e-11) };
/// A healthy slow lane makes an error every few minutes, so this few give no rate.
const STRAY_ERRORS: u64 = 10;

impl Limits {
    fn or_planned(self, planned: Option<Ber>) -> Self {
        planned.map_or(self, |limit| Self { warn: limit, fail: limit })
    }

    /// The worse of the limits that `rate` is past.
    fn broken_by(&self, rate: Ber) -> Option<(Status, Ber)> {
        [(Status::Fail, self.fail), (Status::Warn, self.warn)].into_iter().find(|&(_, limit)| rate > limit)
    }
}

/// The raw error rate above which a link fails.
pub fn raw_limit(expect: &Expect) -> Ber {
    expect.raw_ber.map_or(RAW.fail, |limit| limit.0)
}

/// The link's state, in the firmware's own diagnosis.
pub fn state(signal: &Signal) -> Option<Finding> {
    let cause = words::cause(signal);
    let finding = match signal.is_up? {
        false => {
            let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
            Finding::of(Code::LinkDown, Status::Fail, format!("the link is down{cause}"))
        }
        true => {
            let speed = signal.speed.as_ref().map(|speed| format!(" at {speed}")).unwrap_or_default();
            Finding::of(Code::SignalDiagnosed, Status::Warn, format!("the link is up{speed}, but {}", cause?))
        }
    };
    Some(words::with_remedy(finding, signal))
}

/// The module against its own alarm limits, and the card's slot. A link that is down turns its lasers off.
pub fn hardware(signal: &Signal) -> Vec<Finding> {
    let gauges = signal.module.iter().filter(|_| signal.is_up == Some(true)).flat_map(|module| &module.gauges);
    let slot = signal.pcie.filter(|[trained, enabled]| trained != enabled).map(|[trained, enabled]| {
        Finding::of(Code::PcieDegraded, Status::Warn, format!("PCIe trained at {trained}; the card supports {enabled}"))
            .seeing(Observed::text(trained))
            .expecting(Observed::text(enabled).bound(Bound::AtLeast))
    });
    gauges.filter_map(|gauge| alarm(gauge, signal.lanes)).chain(slot).collect()
}

fn alarm(gauge: &Gauge, lanes: Option<u8>) -> Option<Finding> {
    let [low, high] = gauge.limits?;
    // A module may have more lanes than its link, and those are dark.
    let spare = lanes.map_or(0, |lanes| gauge.values.len().saturating_sub(lanes.into()));
    let has_low = gauge.values.iter().filter(|&&value| value < low).count() > spare;
    let past = gauge.values.iter().copied().enumerate().filter(|&(_, value)| value > high || has_low && value < low);
    let past = past.collect_vec();
    let excess = |value: &f64| (low - value).max(value - high);
    let worst = past.iter().map(|&(_, value)| value).max_by(|a, b| excess(a).total_cmp(&excess(b)))?;
    let (code, name, unit) = match gauge.quantity {
        Quantity::ReceivedLight => (Code::OpticReceivedLight, "received light", "dBm"),
        Quantity::SentLight => (Code::OpticSentLight, "sent light", "dBm"),
        Quantity::LaserCurrent => (Code::OpticLaserCurrent, "the laser's current", "mA"),
        Quantity::Temperature => (Code::OpticTemperature, "the module's temperature", "C"),
        Quantity::Voltage => (Code::OpticVoltage, "the module's supply", "mV"),
    };
    let on_lane = |lane| if gauge.values.len() > 1 { format!(" on lane {lane}") } else { String::new() };
    let values = past.iter().map(|&(lane, value)| format!("{value} {unit}{}", on_lane(lane))).join(", ");
    let message = format!("{name} is {values}; the module's own limits are {low} to {high} {unit}");
    let limit = |limit| Observed::number(limit, unit);
    let expected = if worst < low { limit(low).bound(Bound::AtLeast) } else { limit(high).bound(Bound::AtMost) };
    Some(Finding::of(code, Status::Fail, message).seeing(Observed::number(worst, unit)).expecting(expected))
}

/// The error rates after correction and before it.
pub fn errors(signal: &Signal, interval: &Interval, expect: &Expect) -> Vec<Finding> {
    let planned = expect.ber.map(|limit| limit.0);
    let lost = interval.lost().filter(|&errors| errors > 0).and_then(|errors| {
        let what = format!("{} left after correction", counted(errors as usize, "error"));
        let mut limits = if signal.has_fast_lanes() { LOST_ON_FAST_LANES } else { LOST_ON_SLOW_LANES };
        if !signal.has_fast_lanes() && errors <= STRAY_ERRORS {
            limits.fail = Ber(f64::INFINITY);
        }
        let unrated = || Finding::of(Code::SignalUncorrected, Status::Warn, format!("{what}, at an unknown link rate"));
        match interval.bits > 0.0 {
            true => rated(Code::SignalUncorrected, &what, errors, interval, limits.or_planned(planned)),
            false => Some(unrated()),
        }
    });
    let resent = || {
        let what = format!("{} that the link had to resend", counted(interval.resent()? as usize, "error"));
        rated(Code::SignalResent, &what, interval.resent()?, interval, RESENT)
    };
    let raw = || {
        let errors = interval.raw_errors()?;
        let (lane, most) = interval.counted.raw.iter().enumerate().max_by_key(|&(_, count)| count)?;
        let is_one_lane = interval.counted.raw.len() > 1 && *most > errors / 4 * 3;
        let lane = if is_one_lane { format!(", most on lane {lane},") } else { String::new() };
        let limits = RAW.or_planned(expect.raw_ber.map(|limit| limit.0));
        rated(Code::SignalRaw, &format!("{errors} errors before correction{lane}"), errors, interval, limits)
    };
    [lost, resent(), raw()].into_iter().flatten().collect()
}

fn rated(code: Code, what: &str, errors: u64, interval: &Interval, limits: Limits) -> Option<Finding> {
    let rate = Ber::of(errors, interval.bits)?;
    let (status, limit) = limits.broken_by(rate)?;
    let standard = if status == Status::Fail { "the limit is" } else { "healthy links stay below" };
    let message = format!("{what} in {}, a bit error rate of {rate}; {standard} {limit}", roughly(interval.length));
    let finding = Finding::of(code, status, message).seeing(Observed::number(rate.0, "errors/bit"));
    Some(finding.expecting(Observed::number(limit.0, "errors/bit").bound(Bound::AtMost)))
}

/// For an interval in which nobody should have touched the link.
pub fn flaps(interval: &Interval) -> Option<Finding> {
    let (downs, recoveries) = (interval.counted.link_downs, interval.counted.recoveries);
    let kinds = [(Code::LinkFlapped, "went down", downs), (Code::LinkErrors, "had to retrain", recoveries)];
    let (code, what, times) =
        kinds.into_iter().find_map(|(code, what, times)| Some((code, what, times.filter(|&times| times > 0)?)))?;
    let message = format!("the link {what} {} in {}", counted(times as usize, "time"), roughly(interval.length));
    let none = Observed::number(0.0, "times").bound(Bound::AtMost);
    Some(Finding::of(code, Status::Fail, message).seeing(Observed::number(times as f64, "times")).expecting(none))
}

pub(super) fn roughly(length: Duration) -> Span {
    let steps = [(36_000_000, 3_600_000), (600_000, 60_000), (10_000, 1000), (1000, 100)];
    let millis = length.as_millis().min(u64::MAX as u128 / 2) as u64;
    let step = steps.into_iter().find(|&(from, _)| millis >= from).map_or(1, |(_, step)| step);
    Span(Duration::from_millis((millis + step / 2) / step * step))
}
