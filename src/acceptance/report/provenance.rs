//! What a report is of, and what came before it, as labelled lines for every format.

use itertools::Itertools;
use jiff::Timestamp;

use super::{fold, parts};
use crate::acceptance::judge::finding::{Finding, Part};
use crate::acceptance::judge::judgement::{Judgement, moment};
use crate::hosts::hostset;
use crate::stats::grouped;

pub type Line = (&'static str, String);

pub const DIGEST: &str = "Record (BLAKE3)";

/// Who it is for, and which run it judges.
pub fn heading(record: &Judgement) -> Vec<Line> {
    let run = record.id.as_ref().map_or("the run".to_owned(), |id| format!("run {id}"));
    let again = |time| {
        format!(
            "on {}, from the record of {run} of {}; nothing was measured again",
            moment(time),
            moment(record.started)
        )
    };
    let lines = [
        ("Title", record.plan.title.clone()),
        ("Customer", record.plan.customer.clone()),
        ("Order", record.plan.order.clone()),
        ("Judged again", record.judged_again.map(again)),
        (
            "Retest of",
            record.retest_of.map(|time| format!("the run of {}, whose other results still count", moment(time))),
        ),
        (DIGEST, record.digest.clone()),
        ("Run", record.id.clone()),
    ];
    lines.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
}

/// The failures that a retest has cleared, each with when it was found.
pub fn mended(record: &Judgement) -> Vec<(String, Finding)> {
    let by_run = grouped(record.mended.iter().map(|repair| (repair.found, &repair.finding)));
    let of_run = |(found, findings)| fold::alike(findings).into_iter().map(move |finding| (moment(found), finding));
    by_run.into_iter().flat_map(of_run).collect()
}

/// For a retest, the ports that each of its runs was the last to measure. The latest come first.
pub fn last_measured(record: &Judgement) -> Vec<(String, Vec<String>)> {
    let Some(earlier) = record.retest_of else { return Vec::new() };
    let run = |time: Timestamp| (time >= record.started, time >= earlier, time.strftime("%F").to_string());
    let times = record.ports.iter().filter_map(|port| Some((port.last_measured?, Part::port(&port.name))));
    let described = grouped(times.map(|port| (run(port.0), port))).into_iter().rev().map(|((is_own, ..), ports)| {
        let (first, last) = ports.iter().map(|(time, _)| *time).minmax().into_option().unwrap_or_default();
        let span = [moment(first), moment(last)].iter().dedup().join(" to ");
        (span + if is_own { ", in this retest" } else { "" }, parts::folded(ports.iter().map(|(_, port)| port)))
    });
    described.collect()
}

pub fn unplaced(record: &Judgement) -> Option<Line> {
    let unmatched =
        record.locations.as_ref().map(|locations| &locations.unmatched).filter(|names| !names.is_empty())?;
    Some(("Locations that match no node or switch", hostset::fold(unmatched)))
}
