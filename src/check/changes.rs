//! What happened to the ports between two looks at them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;

use super::counters::{Meaning, watched};
use super::{Notes, fail, warn};
use crate::ceiling::data_rate;
use crate::facts::{DeviceKind, Node, PortFacts};
use crate::finding::{Check, Finding, Status};
use crate::inventory::FabricPort;
use crate::node::PortName;
use crate::tally::grouped;
use crate::text::counted;
use crate::units::LinkSpec;

const CHECK_THE_CABLE: &str = "reseat the cable, clean or swap it, then try another switch port";
/// The limit of one error in 10^12 bits, as it is usually applied.
const SYMBOL_ERRORS_PER_HOUR: f64 = 120.0;
/// So few say nothing of a rate, however short the run.
const STRAY_SYMBOL_ERRORS: u64 = 10;
const PORTS_LISTED: usize = 4;

#[derive(Clone, Copy)]
struct Rise<'a> {
    port: &'a PortName,
    counter: &'a str,
    by: u64,
}

/// Compares `ports` in two lists of the same nodes, `elapsed` apart. A node with no facts in `after` is passed over.
pub fn changes(ports: &[FabricPort], before: &[Node], after: &[Node], elapsed: Duration) -> Vec<Finding> {
    let mut notes = Notes::default();
    let (mut shared, mut watched_ports) = (Vec::new(), 0);
    for port in ports {
        let Some(later) = after.get(port.node.index()).and_then(|node| node.facts.as_ref()) else { continue };
        let (device, was) = port.facts(before);
        let mut blame = |finding| notes.blame_port(&port.name, device, finding);
        let Some((_, is)) = later.port(&port.name.local()).filter(|(_, is)| is.is_active()) else {
            blame(went_down(later.port(&port.name.local()).map(|(_, is)| is)));
            continue;
        };
        retrained(was, is).filter(|_| device.kind != DeviceKind::Software).into_iter().for_each(&mut blame);
        let (rises, were_cleared) = rises(&port.name, was, is);
        if were_cleared {
            blame(warn(Check::Counters, "error counters were cleared during the run, so errors may have been missed"));
        }
        let (own, others): (Vec<_>, Vec<_>) =
            rises.into_iter().partition(|(meaning, _)| *meaning <= Meaning::SymbolError);
        link_errors(&own, elapsed).into_iter().for_each(blame);
        shared.extend(others);
        watched_ports += usize::from(watched(is).next().is_some());
    }
    for (meaning, rises) in grouped(shared) {
        notes.add(fabric_wide(meaning, &rises));
    }
    if watched_ports > 0 {
        notes.held(Check::Counters, format!("no error counter rose on {}", counted(watched_ports, "port")));
    }
    notes.into_findings()
}

fn went_down(port: Option<&PortFacts>) -> Finding {
    let state = port.map_or("gone".to_owned(), |port| format!("{}, {}", port.state, port.physical_state));
    fail(Check::LinkState, format!("went down during the run (now {state})"))
        .advise(format!("read dmesg, {CHECK_THE_CABLE}"))
}

fn retrained(was: &PortFacts, is: &PortFacts) -> Option<Finding> {
    let (from, to) = was.trained_link().zip(is.trained_link()).filter(|(from, to)| from != to)?;
    let check = match (from, to) {
        (LinkSpec::InfiniBand(from), LinkSpec::InfiniBand(to)) if from.speed == to.speed => Check::LinkWidth,
        _ => Check::LinkSpeed,
    };
    let status = if data_rate(to) < data_rate(from) { Status::Fail } else { Status::Warn };
    Some(Finding::new(check, status, format!("retrained from {from} to {to} during the run")).advise(CHECK_THE_CABLE))
}

/// The counters that rose, and whether any error counter fell.
fn rises<'a>(port: &'a PortName, was: &PortFacts, is: &'a PortFacts) -> (Vec<(Meaning, Rise<'a>)>, bool) {
    let earlier: BTreeMap<_, _> = watched(was).map(|(counter, _, value)| (counter, value)).collect();
    let (mut rises, mut were_cleared) = (Vec::new(), false);
    for (counter, meaning, value) in watched(is) {
        match earlier.get(counter).map(|&earlier| value.checked_sub(earlier)) {
            Some(Some(by)) if by > 0 => rises.push((meaning, Rise { port, counter, by })),
            // The others wrap.
            Some(None) => were_cleared |= meaning < Meaning::Retransmission,
            _ => {}
        }
    }
    (rises, were_cleared)
}

fn link_errors(rises: &[(Meaning, Rise)], elapsed: Duration) -> Option<Finding> {
    let allowed = STRAY_SYMBOL_ERRORS.max((SYMBOL_ERRORS_PER_HOUR * elapsed.as_secs_f64() / 3600.0) as u64);
    let is_fault = |(meaning, rise): &(Meaning, Rise)| *meaning == Meaning::LinkError || rise.by > allowed;
    let status = if rises.iter().any(is_fault) { Status::Fail } else { Status::Warn };
    let listed = rises.iter().map(|(_, rise)| format!("{} +{}", rise.counter, rise.by)).join(", ");
    let message = format!("link errors rose during the run: {listed}");
    (!rises.is_empty()).then(|| Finding::new(Check::Counters, status, message).advise(CHECK_THE_CABLE))
}

/// A healthy port counts these when its partner or a switch is at fault, so no node is blamed.
fn fabric_wide(meaning: Meaning, rises: &[Rise]) -> Finding {
    let (status, what, advice) = match meaning {
        Meaning::Congestion => (Status::Pass, "flow control slowed senders, as it does under load", ""),
        Meaning::Retransmission => (
            Status::Warn,
            "packets were lost and sent again",
            "start with the port that counted most; on RoCE, check PFC, ECN and the traffic class on hosts and switches",
        ),
        Meaning::Partition => (Status::Warn, "packets failed a partition check", "check P_Keys in partitions.conf"),
        Meaning::Discard => (Status::Warn, "packets were discarded", "look for a congested or stalled switch port"),
        Meaning::UpstreamError | Meaning::LinkError | Meaning::SymbolError => {
            (Status::Warn, "packets arrived damaged by an earlier link", "find the link with `shakedown fabric`")
        }
    };
    let by_counter = grouped(rises.iter().map(|rise| (rise.counter, rise.by)));
    let total = |amounts: &[u64]| amounts.iter().fold(0_u64, |total, &by| total.saturating_add(by));
    let counters = by_counter.iter().map(|(counter, amounts)| format!("{counter} +{}", total(amounts))).join(", ");
    let by_port = grouped(rises.iter().map(|rise| (rise.port, rise.by)));
    let worst = by_port.iter().map(|(port, amounts)| (port, total(amounts))).sorted_by_key(|&(_, by)| Reverse(by));
    let worst = worst.take(PORTS_LISTED).map(|(port, by)| format!("{port} +{by}")).join(", ");
    let message = format!("{what}: {counters} on {}; most on {worst}", counted(by_port.len(), "port"));
    Finding::new(Check::Counters, status, message).advise(advice)
}
