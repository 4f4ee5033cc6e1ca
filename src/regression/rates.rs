//! Ports that have become slower. A fall is laid at a port's door only if its partners have shown that they can do better.

use itertools::Itertools;

use super::standard::{FEWEST_RUNS, Standard, Usual};
use super::summary::{Figures, Reading, readings};
use crate::evidence::Role;
use crate::finding::{Check, Finding, Status};
use crate::hostset;
use crate::judgement::{Judgement, moment};
use crate::tally::{grouped, median};
use crate::text::counted;
use crate::units::Gbps;

const ONE_FELL: &str = "confirm it with `run --retest`; check that the node is idle, and what has changed on it; \
                        then reseat the cable and the card";
const MANY_FELL: &str = "look for what they share: a firmware, driver, BIOS or switch change, or other traffic; \
                         to accept the new level, set regression.since";

/// A port that is below its floor in one role.
struct Fall<'a> {
    port: usize,
    role: Role,
    rate: Gbps,
    usual: &'a Usual,
    floor: Gbps,
    partners: Vec<usize>,
}

impl Fall<'_> {
    fn percent(&self) -> f64 {
        100.0 * (1.0 - self.rate / self.usual.rate)
    }
}

pub fn judge(record: &Judgement, now: &Figures, standard: &Standard<'_>) -> Vec<Finding> {
    let names = record.ports.iter().map(|port| &port.name).collect_vec();
    let (floors, readings) = (standard.floors(now, &names), readings(record, now.test));
    let mut by_port = vec![[Vec::<&Reading>::new(), Vec::new()]; names.len()];
    readings.iter().for_each(|reading| (0..2).for_each(|role| by_port[reading.ports[role]][role].push(reading)));

    let (mut falls, mut judged, mut unjudged) = (Vec::new(), Vec::new(), Vec::new());
    for (port, role) in (0..names.len()).cartesian_product(Role::BOTH) {
        let Some(rate) = now.of(names[port], role) else { continue };
        let Some((usual, floor)) = &floors[port][role as usize] else {
            unjudged.push(&names[port].node);
            continue;
        };
        judged.push(port);
        if rate < *floor {
            let telling = by_port[port][role as usize].iter().filter(|reading| reading.tells_of[role as usize]);
            let partners = telling.map(|reading| reading.ports[role.other() as usize]).collect();
            falls.push(Fall { port, role, rate, usual, floor: *floor, partners });
        }
    }
    judged.dedup();

    let has_reached = |port: usize, role: Role, rate| by_port[port][role as usize].iter().any(|r| r.rate >= rate);
    let falls = grouped(falls.into_iter().map(|fall| (fall.port, fall)));
    let is_to_blame = |own: &[Fall<'_>]| {
        let has_witness =
            |fall: &Fall<'_>, role| fall.partners.iter().any(|&other| has_reached(other, role, fall.floor));
        // In a ring no partner has a second flow in its role. A port that fell both ways, between two that each fell
        // only towards it, is still the one thing that they have in common.
        let is_between = own.len() == 2 && own.iter().all(|fall| has_witness(fall, fall.role));
        is_between || own.iter().any(|fall| has_witness(fall, fall.role.other()))
    };
    let (blamed, others): (Vec<_>, Vec<_>) = falls.values().partition(|own| is_to_blame(own));
    let is_blamed = |port: &usize| blamed.binary_search_by_key(port, |own| own[0].port).is_ok();
    let open = others.into_iter().flatten().filter(|fall| !fall.partners.iter().all(is_blamed)).collect_vec();

    let mut findings = blamed.iter().map(|own| blame(record, now, own, standard)).collect_vec();
    findings.extend(unexplained(record, now, &open, judged.len()));
    if findings.is_empty() && !judged.is_empty() {
        let message = format!("{}: none of {} has become slower", now.test, counted(judged.len(), "port"));
        findings.push(Finding::new(Check::Regression, Status::Pass, message));
    }
    if !unjudged.is_empty() {
        // A baseline that was asked for, and has none of these ports, is that of another cluster.
        let status = if standard.pinned.is_some() && judged.is_empty() { Status::Inconclusive } else { Status::Skip };
        let why = match standard.pinned {
            Some((_, name)) => format!("{name} has no figure for them"),
            None => format!("that takes {FEWEST_RUNS} passing runs with these test settings"),
        };
        let message = format!("{} of {} was not checked for regression: {why}", now.test, hostset::fold(unjudged));
        findings.push(Finding::new(Check::Regression, status, message));
    }
    findings
}

fn blame(record: &Judgement, now: &Figures, own: &[Fall<'_>], standard: &Standard<'_>) -> Finding {
    let (name, first) = (&record.ports[own[0].port].name, &own[0]);
    let describe = |fall: &Fall<'_>| {
        let verb = if fall.role == Role::Source { "sends" } else { "receives" };
        format!("{verb} {} ({:.1}% down from {})", fall.rate, fall.percent(), fall.usual.rate)
    };
    let (falls, allowed) = (own.iter().map(describe).join(" and "), 100.0 * (1.0 - first.floor / first.usual.rate));
    let mut message =
        format!("{}: {} {falls}, against {}; {allowed:.1}% is allowed", now.test, name.local(), first.usual.source);
    if let Some(when) = standard.last_held(name, first.role, first.floor) {
        message += &format!("; last within that on {}", moment(when));
    }
    Finding::new(Check::Regression, Status::Fail, message).on_port(name).advise(ONE_FELL)
}

/// Falls that no partner bears witness to, as when every port is slower.
fn unexplained(record: &Judgement, now: &Figures, falls: &[&Fall<'_>], judged: usize) -> Option<Finding> {
    let typical = median(falls.iter().map(|fall| fall.percent()))?;
    let ports = falls.iter().map(|fall| fall.port).dedup().count();
    // One reading may have been bad luck.
    let is_sure = falls.len() > 2 && 2 * ports > judged || falls.iter().any(|fall| fall.partners.len() > 1);
    let nodes = hostset::fold(falls.iter().map(|fall| &record.ports[fall.port].name.node));
    let message = format!(
        "{} among {nodes} is {typical:.1}% down, against {}, and no pair shows which end is at fault",
        now.test, falls[0].usual.source
    );
    Some(Finding::new(Check::Regression, if is_sure { Status::Fail } else { Status::Warn }, message).advise(MANY_FELL))
}
