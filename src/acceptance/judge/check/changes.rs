//! What happened to the ports between two looks at them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use itertools::Itertools;

use super::Notes;
use super::counters::{Meaning, symbol_errors_allowed, watched};
use crate::acceptance::judge::finding::{Bound, Code, Finding, Observed, Status};
use crate::acceptance::model::facts::{DeviceKind, Node, PortFacts, PortState};
use crate::acceptance::model::inventory::FabricPort;
use crate::hosts::hostset;
use crate::hosts::node::PortName;
use crate::stats::grouped;
use crate::text::counted;
use crate::units::LinkSpec;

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
            let message = format!("error counters {gap}, so errors may have been missed");
            blame(Finding::of(Code::CountersLost, Status::Inconclusive, message));
        }
        let (own, others): (Vec<_>, Vec<_>) =
            rises.into_iter().partition(|(meaning, _)| *meaning <= Meaning::SymbolError);
        link_errors(&own, elapsed).into_iter().for_each(&mut blame);
        shared.extend(others);
        // A software device has no cable of its own, and counts only what it lost.
        if shows_link_errors(was) || device.kind == DeviceKind::Software && watched(was).next().is_some() {
            watched_ports += 1;
        } else if counting_cards.contains(&device.card()) {
            let message = "shows no error counters, although like cards do";
            blame(Finding::of(Code::CountersMissing, Status::Inconclusive, message));
        } else {
            unwatched.push(&port.name.node);
        }
    }
    if !unwatched.is_empty() {
        let (ports, nodes) = (counted(unwatched.len(), "port"), hostset::fold(unwatched));
        let message = format!("link errors were not watched on {ports} of {nodes}: the driver shows no counters");
        notes.add(Finding::of(Code::CountersUnsupported, Status::Skip, message));
    }
    for (meaning, rises) in grouped(shared) {
        notes.add(fabric_wide(meaning, &rises));
    }
    if watched_ports > 0 {
        notes.held(Code::CountersHeld, format!("no error counter rose on {}", counted(watched_ports, "port")));
    }
    notes.into_findings()
}

fn went_down(port: Option<&PortFacts>) -> Finding {
    let state = port.map_or("gone".to_owned(), |port| format!("{}, {}", port.state, port.physical_state));
    Finding::of(Code::LinkLost, Status::Fail, format!("went down during the run (now {state})")).with_names(
        port.map_or("gone".to_owned(), |port| port.state.to_string()),
        Bound::Equal,
        PortState::Active,
    )
}

fn retrained(was: Option<LinkSpec>, is: Option<LinkSpec>) -> Option<Finding> {
    let (from, to) = was.zip(is).filter(|(from, to)| from != to)?;
    let code = match (from, to) {
        (LinkSpec::InfiniBand(from), LinkSpec::InfiniBand(to)) if from.speed == to.speed => Code::LinkWidthChanged,
        _ => Code::LinkSpeedChanged,
    };
    let message = format!("retrained from {from} to {to} during the run");
    Some(Finding::of(code, Status::Fail, message).with_names(to, Bound::Equal, from))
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
            // These counters wrap around, and their rise never fails a run.
            _ if meaning > Meaning::UpstreamError => {}
            Some(None) => gap = Some("were cleared during the run"),
            None => gap = Some("could not be read after the run"),
        }
    }
    (rises, gap)
}

/// One finding, with the code of the worst counter that rose.
fn link_errors(rises: &[(Meaning, Rise)], elapsed: Duration) -> Option<Finding> {
    let &(worst, _) = rises.iter().min_by_key(|(meaning, _)| meaning)?;
    let allowed = if worst == Meaning::SymbolError { symbol_errors_allowed(elapsed) } else { 0 };
    let most = rises.iter().filter(|(meaning, _)| *meaning == worst).map(|(_, rise)| rise.by).max()?;
    let status = if most > allowed { Status::Fail } else { Status::Warn };
    let listed = rises.iter().map(|(_, rise)| format!("{} +{}", rise.counter, rise.by)).join(", ");
    let finding = Finding::of(worst.code(), status, format!("link errors rose during the run: {listed}"));
    Some(finding.with_numbers(most as f64, Bound::AtMost, allowed as f64, "errors"))
}

/// A healthy port counts these when its partner or a switch is at fault, so no node is blamed.
fn fabric_wide(meaning: Meaning, rises: &[Rise]) -> Finding {
    let (status, what) = match meaning {
        Meaning::Congestion => (Status::Pass, "flow control slowed senders, as it does under load"),
        Meaning::Retransmission => (Status::Warn, "packets were lost and sent again"),
        Meaning::Partition => (Status::Warn, "packets failed a partition check"),
        Meaning::Discard => (Status::Warn, "packets were discarded"),
        _ => (Status::Fail, "packets arrived damaged by an earlier link"),
    };
    let by_counter = grouped(rises.iter().map(|rise| (rise.counter, rise.by)));
    let total = |amounts: &[u64]| amounts.iter().fold(0_u64, |total, &by| total.saturating_add(by));
    let counters = by_counter.iter().map(|(counter, amounts)| format!("{counter} +{}", total(amounts))).join(", ");
    let by_port = grouped(rises.iter().map(|rise| (rise.port, rise.by)));
    let worst = by_port.iter().map(|(port, amounts)| (port, total(amounts))).sorted_by_key(|&(_, by)| Reverse(by));
    let worst = worst.take(PORTS_LISTED).map(|(port, by)| format!("{port} +{by}")).join(", ");
    let message = format!("{what}: {counters} on {}; most on {worst}", counted(by_port.len(), "port"));
    let (finding, rise) = (Finding::of(meaning.code(), status, message), rises.iter().map(|rise| rise.by as f64).sum());
    match status {
        Status::Pass => finding.seeing(Observed::number(rise, "events")),
        _ => finding.with_numbers(rise, Bound::AtMost, 0.0, "errors"),
    }
}
