//! Each end of a cable, with all that a record holds of it.

use std::collections::HashMap;
use std::time::Duration;

use crate::acceptance::model::signal::{Interval, Label, Signal, Totals};
use crate::acceptance::record::signal::{Plug, PlugAnswer};
use crate::acceptance::record::switches::ToolError;
use crate::acceptance::record::{Observation, Record};

#[derive(Default)]
pub struct Watch<'r> {
    /// Oldest first, each with its time from the start of the sitting. Nothing was repaired between them.
    pub signals: Vec<(Duration, Signal)>,
    /// How many of them are from the latest segment.
    pub fresh: usize,
    /// Why the tool last gave nothing in that segment.
    pub error: Option<&'r ToolError>,
    pub was_asked: bool,
    /// The tool printed something that is no reading.
    pub is_garbled: bool,
}

/// What the counters tell of a run.
pub struct Counted {
    pub interval: Interval,
    /// They were cleared on the way, so there may have been more errors than these.
    pub is_partial: bool,
}

pub fn watches(record: &Record) -> HashMap<&Plug, Watch<'_>> {
    let (sitting, mut watches) = (record.sitting(), HashMap::<_, Watch<'_>>::new());
    for (position, segment) in (1..).zip(sitting) {
        let began = segment.opening.started.duration_since(sitting[0].opening.started).unsigned_abs();
        let passes = segment.observations.iter().filter_map(|seen| match seen {
            Observation::Plugs(pass) => Some(pass),
            _ => None,
        });
        for (plug, at, answer) in passes.flat_map(|pass| &pass.readings) {
            let (watch, signal) = (watches.entry(plug).or_default(), signal_of(answer));
            if position == sitting.len() {
                (watch.was_asked, watch.fresh) = (true, watch.fresh + usize::from(signal.is_some()));
                watch.is_garbled = answer.has_output() && signal.is_none();
                watch.error = answer.tool.as_ref().and_then(|answer| answer.as_ref().err());
            }
            watch.signals.extend(signal.map(|signal| (began.saturating_add(*at), signal)));
        }
    }
    watches
}

fn signal_of(answer: &PlugAnswer) -> Option<Signal> {
    let printed = answer.tool.as_ref().and_then(|answer| answer.as_ref().ok());
    printed.and_then(|printed| Signal::from_mlxlink(&printed.stdout)).or(answer.driver.as_ref().map(Signal::from))
}

impl Watch<'_> {
    pub fn latest(&self) -> Option<&Signal> {
        self.signals.last().map(|(_, signal)| signal)
    }

    pub fn label(&self) -> Option<&Label> {
        let labels = self.signals.iter().rev().filter_map(|(_, signal)| Some(&signal.module.as_ref()?.label));
        labels.into_iter().find(|label| **label != Label::default())
    }

    pub fn was_ever_up(&self) -> bool {
        self.signals.iter().any(|(_, signal)| signal.is_up == Some(true))
    }

    /// From as early as the counters allow, so that a resume does not forgive what rose before it.
    pub fn counted(&self) -> Option<Counted> {
        let ((ended, after), earlier) = self.signals.split_last()?;
        // The tool and the driver count in different units.
        let is_comparable =
            |before: &Signal| before.is_up == Some(true) && before.speed.is_some() == after.speed.is_some();
        let mut earlier = earlier.iter().filter(|(_, before)| is_comparable(before) && after.is_up == Some(true));
        let whole = |(at, before): &(Duration, Signal)| Interval::between(before, after, Some(ended.checked_sub(*at)?));
        if let Some(interval) = earlier.clone().find_map(whole) {
            return Some(Counted { interval, is_partial: self.fresh < 2 });
        }
        let (at, before) = earlier.next_back()?;
        let (elapsed, mut interval) = (ended.checked_sub(*at)?, Interval::since_clear(after)?);
        // What was counted since the clearing belongs to the run. The counts of link-downs may have survived it.
        let rise = |count: fn(&Totals) -> Option<u64>| count(&after.totals)?.checked_sub(count(&before.totals)?);
        (interval.counted.link_downs, interval.counted.recoveries) = (rise(|t| t.link_downs), rise(|t| t.recoveries));
        let is_within = interval.length <= elapsed && after.totals.since_clear < before.totals.since_clear;
        is_within.then(|| Counted { interval: Interval::new(after, elapsed, interval.counted), is_partial: true })
    }
}
