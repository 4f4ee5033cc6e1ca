//! What the readings vouch for, and what they do not.

use std::collections::HashSet;

use itertools::Itertools;

use super::End;
use super::rules::roughly;
use crate::acceptance::judge::finding::{Bound, Code, Finding, Observed, Status};
use crate::acceptance::model::Cluster;
use crate::acceptance::model::signal::{Interval, Numbering};
use crate::acceptance::record::switches::Cause;
use crate::acceptance::record::{Observation, Record};
use crate::stats::grouped;
use crate::text::{counted, some_of};
use crate::units::{Ber, Span};

const SUBJECT: &str = "bit error rates";

/// Why an end has no error rate, most telling first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    NoTool,
    NoAccess,
    TooSlow,
    Unreadable,
    Cleared,
    OnlyRaw,
    NoCounters,
    OutOfTime,
    UnknownPanel,
    NotRead,
}

impl Gap {
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::NoTool => ("no mlxlink", ""),
            Self::NoAccess => ("no access", ""),
            Self::TooSlow => ("mlxlink did not finish", ""),
            Self::Unreadable => ("mlxlink's output was not understood", "update mlxlink"),
            Self::Cleared => ("counters were cleared", "stop whatever clears the counters, then run again"),
            Self::OnlyRaw => ("only corrected errors are counted", "install mlxlink, or a newer kernel"),
            Self::NoCounters => ("the card shows none", "test on the host of a virtual function, with a newer driver"),
            Self::OutOfTime => ("left for lack of time", "set `cable_health: true` to read them all"),
            Self::UnknownPanel => ("XDR switches cannot be read", ""),
            Self::NotRead => ("not read", "run again, with a test that sends traffic"),
        }
    }
}

/// Adds the pass, and what keeps the run from one. Gives what was not tested.
pub(super) fn account(
    record: &Record,
    cluster: &Cluster,
    ends: &[End<'_>],
    findings: &mut Vec<Finding>,
) -> Vec<String> {
    let latest = record.latest();
    let absent: HashSet<_> = latest.absences().map(|(node, _)| node).collect();
    let failed: HashSet<_> =
        findings.iter().filter(|f| f.status == Status::Fail).flat_map(|f| f.parts.clone()).collect();
    // A node that is gone and a link that went down have findings of their own.
    let is_due = |end: &&End<'_>| {
        let is_down = end.watch.was_ever_up() && end.watch.latest().is_some_and(|signal| signal.is_up == Some(false));
        end.socket.is_in_use && !is_down && end.socket.host.as_ref().is_none_or(|(node, _)| !absent.contains(node))
    };
    let ran_out =
        latest.observations.iter().any(|seen| matches!(seen, Observation::Plugs(pass) if pass.ran_out_of_time));
    let (measured, unmeasured): (Vec<_>, Vec<_>) =
        ends.iter().filter(is_due).partition(|end| end.interval().and_then(Interval::rules_out).is_some());
    let sound = measured.iter().copied().filter(|end| !failed.contains(&end.part)).collect_vec();
    findings.extend(unproven(&sound).into_iter().chain(pass(&sound)));

    let gaps = grouped(unmeasured.into_iter().map(|end| (gap(end, cluster, ran_out), end)));
    for (&gap, ends) in gaps.iter().filter(|(gap, _)| **gap != Gap::UnknownPanel) {
        let is_required = |end: &&&End<'_>| {
            cluster.plan.cable_health.settings().is_some() || end.expect.limits_errors() || end.debt.is_some()
        };
        // Switches that no node could read are no news beside those nodes.
        let is_news =
            gap != Gap::NotRead || gaps.len() == 1 || !measured.is_empty() || ends.iter().any(|end| end.debt.is_some());
        findings.extend(unread(gap, &ends.iter().filter(is_required).copied().collect_vec()).filter(|_| is_news));
    }
    if ends.is_empty() && cluster.plan.requires_cables() {
        findings.push(Finding::of(
            Code::SignalUnread,
            Status::Inconclusive,
            format!("there is no link to read {SUBJECT} on"),
        ));
    }

    if !measured.iter().chain(gaps.values().flatten()).any(|end| end.has_counts()) {
        let why = gaps.keys().next().filter(|&&gap| gap != Gap::NotRead).map(|gap| format!(" ({})", gap.words().0));
        return vec![format!("{SUBJECT}{}", why.unwrap_or_default())];
    }
    let some =
        gaps.iter().map(|(gap, ends)| format!("{SUBJECT} at {} ({})", counted(ends.len(), "link end"), gap.words().0));
    let sees_switches = ends.iter().any(|end| end.socket.switch.is_some());
    some.chain((!sees_switches).then(|| format!("{SUBJECT} at the switches' ends"))).collect()
}

fn gap(end: &End<'_>, cluster: &Cluster, ran_out: bool) -> Gap {
    let switch = end.socket.switch.zip(cluster.switches.map.as_ref());
    match end.watch.error.map(|error| error.cause) {
        _ if end.has_counts() => Gap::OnlyRaw,
        Some(Cause::NothingToAsk) => Gap::NotRead,
        Some(Cause::NotInstalled) => Gap::NoTool,
        Some(Cause::CutOff) => Gap::TooSlow,
        Some(Cause::NoReply | Cause::Failed) => Gap::NoAccess,
        None if switch.is_some_and(|(switch, map)| Numbering::of(&map.topology, switch).is_none()) => Gap::UnknownPanel,
        None if switch.is_none() && end.socket.query.is_none() || end.interval().is_some() => Gap::NoCounters,
        None if end.watch.fresh > 0 && !end.watch.was_ever_up() => Gap::NoCounters,
        None if end.watch.fresh > 1 => Gap::Cleared,
        None if end.watch.is_garbled => Gap::Unreadable,
        None if end.watch.was_asked && end.watch.latest().is_none_or(|signal| signal.totals.raw.is_empty()) => {
            Gap::NoCounters
        }
        None if ran_out && switch.is_some() => Gap::OutOfTime,
        None => Gap::NotRead,
    }
}

fn unread(gap: Gap, ends: &[&End<'_>]) -> Option<Finding> {
    let (first, (why, advice)) = (ends.first()?, gap.words());
    let error = first.watch.error.filter(|_| gap != Gap::OnlyRaw);
    let (why, advice) = error.map_or((why, advice), |error| (&error.message, &error.advice));
    let (count, places) = (counted(ends.len(), "link end"), some_of(ends.iter().map(|end| &end.socket.plug)));
    let message = format!("{SUBJECT} were not measured at {count} ({places}): {why}");
    Some(Finding::of(Code::SignalUnread, Status::Inconclusive, message).about(format!("{gap:?}")).advise(advice))
}

/// The end that rules out least.
fn weakest<'e>(ends: impl Iterator<Item = &'e End<'e>>) -> Option<(&'e End<'e>, &'e Interval, Ber)> {
    let bounds = ends.filter_map(|end| Some((end, end.interval()?, end.interval()?.rules_out()?)));
    bounds.max_by(|a, b| a.2.0.total_cmp(&b.2.0))
}

/// A short run can fail a link on `expect.ber`, and cannot show that it meets it. Nor can it show a repair.
fn unproven(ends: &[&End<'_>]) -> Option<Finding> {
    let limit = |end: &End<'_>| end.expect.ber.map(|limit| limit.0).or(end.debt.and_then(|debt| debt.rate));
    let is_open = |end: &&End<'_>| limit(end).is_some() && end.interval().and_then(Interval::rules_out) > limit(end);
    let open = ends.iter().copied().filter(is_open);
    let (end, interval, bound) = weakest(open.clone())?;
    let soak = open.clone().filter_map(|end| Some(limit(end)?.time_to_rule_out(end.watch.latest()?.rate?))).max()?;
    let (count, time, limit) = (counted(open.count(), "link end"), roughly(interval.length), limit(end)?);
    let message =
        format!("a bit error rate below {limit} is not shown at {count}: {time} rules out only those above {bound}");
    let finding = Finding::of(Code::SignalUnproven, Status::Inconclusive, message)
        .seeing(Observed::number(bound.0, "errors/bit"))
        .expecting(Observed::number(limit.0, "errors/bit").bound(Bound::AtMost));
    // An error or two, which the limit allows, take longer to tell from a higher rate.
    let soak = if interval.length < soak { Span(soak) } else { roughly(interval.length * 2) };
    Some(finding.advise(format!("give tests.soak a duration of {soak}")))
}

fn pass(ends: &[&End<'_>]) -> Option<Finding> {
    let (_, interval, bound) = weakest(ends.iter().copied())?;
    let errors = ends.iter().filter_map(|end| end.interval()?.lost()).fold(0, u64::saturating_add);
    let errors = if errors == 0 { "no error".to_owned() } else { counted(errors as usize, "error") };
    let raw = ends.iter().filter_map(|end| end.interval()?.raw_ber()).max_by(|a, b| a.0.total_cmp(&b.0));
    let raw = raw.map(|raw| format!("; the highest raw rate is {raw}")).unwrap_or_default();
    let (count, time) = (counted(ends.len(), "link end"), roughly(interval.length));
    let message =
        format!("{errors} after correction at {count}, and {time} rules out bit error rates above {bound}{raw}");
    Some(Finding::of(Code::SignalHeld, Status::Pass, message).seeing(Observed::number(bound.0, "errors/bit")))
}
