//! Follows each cable by its serial, and tells when it has become worse than it first was.

use std::collections::HashMap;

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Summary;
use crate::acceptance::judge::finding::{Bound, Code, Finding, Observed, Status};
use crate::acceptance::judge::judgement::{Judgement, PlugRecord, moment};
use crate::stats::median;
use crate::units::{Ber, Dbm};

const RAW_GROWTH: f64 = 10.0;
const LIGHT_FALL_DB: f64 = 2.0;
/// A cable is held to its first nights, and not its latest, so that a slow decline shows too.
const FIRST_RUNS: usize = 3;
/// Fewer give no rate worth comparing.
const FEWEST_ERRORS: u64 = 30;

/// One end of a cable, in one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vitals {
    at: String,
    serial: String,
    /// The light comes from there.
    far_serial: Option<String>,
    /// With few errors, the most that it could have been.
    raw_ber: Option<Ber>,
    light: Vec<Dbm>,
}

impl Vitals {
    pub fn of(run: &Judgement) -> Vec<Self> {
        let serial = |plug: &PlugRecord| Some(plug.cable.as_ref()?.serial.clone()).filter(|serial| !serial.is_empty());
        let by_part = run.cables.iter().into_group_map_by(|plug| &plug.part);
        let vitals = |plug: &PlugRecord| {
            let far = by_part[&plug.part].iter().filter(|other| other.at != plug.at).exactly_one().ok();
            let raw_ber = match plug.raw_errors {
                Some(errors @ 1..FEWEST_ERRORS) => {
                    plug.raw_ber.and_then(|rate| Ber::ruled_out_by(errors, errors as f64 / rate.0))
                }
                Some(0) => plug.ber_below,
                _ => plug.raw_ber,
            };
            let (far_serial, light) = (far.and_then(|far| serial(far)), plug.received_dbm.clone());
            Some(Self { at: plug.at.clone(), serial: serial(plug)?, far_serial, raw_ber, light })
        };
        run.cables.iter().filter_map(vitals).collect()
    }

    /// Among an earlier run's ends with its serial. Both ends of a cable may have one serial, and either may have moved.
    fn among<'a>(&self, then: &[&'a Self], now: &[&Self]) -> Option<&'a Self> {
        let mut vacated = then.iter().filter(|old| now.iter().all(|new| new.at != old.at));
        let moved = || vacated.next().filter(|_| vacated.next().is_none());
        let same = *then.iter().find(|old| old.at == self.at).or_else(moved)?;
        same.far_serial.as_ref().zip(self.far_serial.as_ref()).is_none_or(|(old, new)| old == new).then_some(same)
    }
}

fn by_serial(run: &Summary) -> HashMap<&str, Vec<&Vitals>> {
    run.cables.iter().into_group_map_by(|vitals| vitals.serial.as_str())
}

/// `earlier` is oldest first.
pub fn findings(run: &Judgement, now: &Summary, earlier: &[&Summary]) -> Vec<Finding> {
    let (current, mut firsts) = (by_serial(now), HashMap::<&str, Vec<(Timestamp, &Vitals)>>::new());
    for old in earlier.iter().filter(|_| !now.cables.is_empty()) {
        let then = by_serial(old);
        for vitals in &now.cables {
            let (first, serial) = (firsts.entry(&vitals.at).or_default(), vitals.serial.as_str());
            let same = then.get(serial).and_then(|then| vitals.among(then, &current[serial]));
            let is_wanted =
                |same: &&Vitals| first.len() < FIRST_RUNS && (same.raw_ber.is_some() || !same.light.is_empty());
            if let Some(same) = same.filter(is_wanted) {
                first.push((old.started, same));
            }
        }
    }
    let judge = |plug: &PlugRecord| {
        let first = firsts.get(plug.at.as_str()).filter(|first| !first.is_empty())?;
        let then = first.iter().map(|(_, vitals)| *vitals).collect_vec();
        let (plug, label, since) = (plug.clone(), plug.cable.clone()?, moment(first[0].0));
        Some([noisier(&plug, &then), dimmer(&plug, &then)].into_iter().flatten().map(move |finding| {
            let message = format!("at {}, {} since {since}", plug.at, finding.message);
            let advice = format!("{}; the cable at {} is {label}", finding.advice, plug.at);
            let finding = Finding { message, advice, ..finding }.about(&plug.at);
            match &plug.port {
                Some(port) => finding.on_port(port),
                None => finding.on_parts([plug.part.clone()]),
            }
        }))
    };
    run.cables.iter().filter_map(judge).flatten().collect()
}

fn noisier(plug: &PlugRecord, then: &[&Vitals]) -> Option<Finding> {
    let was = Ber(median(then.iter().filter_map(|vitals| Some(vitals.raw_ber?.0)))?);
    let is = plug.raw_ber.filter(|is| is.0 >= was.0 * RAW_GROWTH && plug.raw_errors >= Some(FEWEST_ERRORS))?;
    let finding =
        Finding::of(Code::CableNoisier, Status::Warn, format!("the raw bit error rate has grown from {was} to {is}"));
    let most = Observed::number(was.0 * RAW_GROWTH, "errors/bit").bound(Bound::AtMost);
    Some(finding.seeing(Observed::number(is.0, "errors/bit")).expecting(most))
}

fn dimmer(plug: &PlugRecord, then: &[&Vitals]) -> Option<Finding> {
    let lanes = plug.received_dbm.iter().enumerate().filter_map(|(lane, &is)| {
        Some((lane, Dbm(median(then.iter().filter_map(|vitals| Some(vitals.light.get(lane)?.0)))?), is))
    });
    let fall = |&(_, was, is): &(usize, Dbm, Dbm)| was.0 - is.0;
    let (lane, was, is) =
        lanes.max_by(|a, b| fall(a).total_cmp(&fall(b))).filter(|worst| fall(worst) > LIGHT_FALL_DB - 1e-9)?;
    let finding =
        Finding::of(Code::CableDimmer, Status::Warn, format!("the light on lane {lane} has fallen from {was} to {is}"));
    let least = Observed::number(was.0 - LIGHT_FALL_DB, "dBm").bound(Bound::AtLeast);
    Some(finding.seeing(Observed::number(is.0, "dBm")).expecting(least))
}
