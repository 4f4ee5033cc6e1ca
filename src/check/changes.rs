//! What happened to the ports between two looks at them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use itertools::Itertools;

use super::counters::{Meaning, symbol_errors_allowed, watched};
use super::{Notes, fail, inconclusive};
use crate::facts::{DeviceKind, Node, PortFacts};
use crate::finding::{Check, Finding, Status};
use crate::hostset;
use crate::inventory::FabricPort;
use crate::node::PortName;
use crate::tally::grouped;
use crate::text::counted;
use crate::units::LinkSpec;

const CHECK_THE_CABLE: &str = "reseat the cable, clean or swap it, then try another switch port";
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
    let (mut shared, mut watched_ports, mut unwatched) = (Vec::new(), 0, Vec::new());
    let shows_link_errors = |port: &PortFacts| watched(port).any(|(_, meaning, _)| meaning <= Meaning::SymbolError);
    let counting = ports.iter().map(|port| port.facts(before)).filter(|(_, port)| shows_link_errors(port));
    let counting_cards: BTreeSet<_> = counting.map(|(device, _)| device.card()).collect();
    for port in ports {
        let Some(later) = after.get(port.node.index()).and_then(|node| node.facts.as_ref()) else { continue };
        let (device, was) = port.facts(before);
        let mut blame = |finding| notes.blame_port(&port.name, device, finding);
        let Some((_, is)) = later.port(&port.name.local()).filter(|(_, is)| is.is_active()) else {
            blame(went_down(later.port(&port.name.local()).map(|(_, is)| is)));
            continue;
        };
        retrained(device.real_link(was), device.real_link(is)).into_iter().for_each(&mut blame);
        let (rises, gap) = rises(&port.name, was, is);
        if let Some(gap) = gap {
            let finding =
                inconclusive(Check::Counters, format!("error counters {gap}, so errors may have been missed"));
            blame(finding.advise("stop whatever clears the counters or reloads the driver, then run again"));
        }
        let (own, others): (Vec<_>, Vec<_>) =
            rises.into_iter().partition(|(meaning, _)| *meaning <= Meaning::SymbolError);
        link_errors(&own, elapsed).into_iter().for_each(&mut blame);
        shared.extend(others);
        // A software device has no cable of its own, and counts only what it lost.
        if shows_link_errors(was) || device.kind == DeviceKind::Software && watched(was).next().is_some() {
            watched_ports += 1;
        } else if counting_cards.contains(&device.card()) {
            let finding = inconclusive(Check::Counters, "shows no error counters, although like cards do");
            blame(finding.advise("read dmesg, and compare its driver with the other nodes'"));
        } else {
            unwatched.push(&port.name.node);
        }
    }
    if !unwatched.is_empty() {
        let (ports, nodes) = (counted(unwatched.len(), "port"), hostset::fold(unwatched));
        let message = format!("link errors were not watched on {ports} of {nodes}: the driver shows no counters");
        notes.add(Finding::new(Check::Counters, Status::Skip, message));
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

fn retrained(was: Option<LinkSpec>, is: Option<LinkSpec>) -> Option<Finding> {
    let (from, to) = was.zip(is).filter(|(from, to)| from != to)?;
    let check = match (from, to) {
        (LinkSpec::InfiniBand(from), LinkSpec::InfiniBand(to)) if from.speed == to.speed => Check::LinkWidth,
        _ => Check::LinkSpeed,
    };
    Some(fail(check, format!("retrained from {from} to {to} during the run")).advise(CHECK_THE_CABLE))
}

/// The counters that rose, and what kept any error counter from being compared.
fn rises<'a>(
    port: &'a PortName,
    was: &'a PortFacts,
    is: &PortFacts,
) -> (Vec<(Meaning, Rise<'a>)>, Option<&'static str>) {
    let later: BTreeMap<_, _> = watched(is).map(|(counter, _, value)| (counter, value)).collect();
    let (mut rises, mut gap) = (Vec::new(), None);
    for (counter, meaning, earlier) in watched(was) {
        match later.get(counter).map(|value| value.checked_sub(earlier)) {
            Some(Some(0)) => {}
            Some(Some(by)) => rises.push((meaning, Rise { port, counter, by })),
            // These wrap, or could not have failed the run.
            _ if meaning > Meaning::UpstreamError => {}
            Some(None) => gap = Some("were cleared during the run"),
            None => gap = Some("could not be read after the run"),
        }
    }
    (rises, gap)
}

fn link_errors(rises: &[(Meaning, Rise)], elapsed: Duration) -> Option<Finding> {
    let allowed = symbol_errors_allowed(elapsed);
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
            (Status::Fail, "packets arrived damaged by an earlier link", "find the link with `shakedown fabric`")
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
