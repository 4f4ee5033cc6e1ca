//! Judges the error counters of switch ports by their rise.

use std::collections::HashMap;
use std::time::Duration;

use itertools::Itertools;

use crate::acceptance::judge::check::symbol_errors_allowed;
use crate::acceptance::judge::finding::{Bound, Code, Finding, Observed, Status};
use crate::acceptance::model::topology::{CableId, Counters, Hop, PortCounters, Topology};
use crate::stats::grouped;
use crate::text::{counted, some_of};

struct Rule {
    counter: &'static str,
    /// Where the counter stops, unless the switch has the extended ones.
    top: u64,
    fails: Fails,
}

/// Which rise fails. Any other is a warning.
#[derive(Clone, Copy, PartialEq)]
enum Fails {
    Always,
    AtHighRate,
    Never,
}

/// The counters that tell of the cable in their own port. Those left out tell of congestion or of another link.
const RULES: [Rule; 7] = [
    Rule { counter: "SymbolErrorCounter", top: 0xffff, fails: Fails::AtHighRate },
    Rule { counter: "LinkErrorRecoveryCounter", top: 0xff, fails: Fails::Always },
    Rule { counter: "LinkDownedCounter", top: 0xff, fails: Fails::Always },
    Rule { counter: "PortRcvErrors", top: 0xffff, fails: Fails::Always },
    Rule { counter: "LocalLinkIntegrityErrors", top: 0xf, fails: Fails::Always },
    Rule { counter: "ExcessiveBufferOverrunErrors", top: 0xf, fails: Fails::Always },
    Rule { counter: "PortXmitDiscards", top: 0xffff, fails: Fails::Never },
];

type Errors = [u64; RULES.len()];

/// What two readings show.
pub struct CounterReport {
    pub rises: Vec<Finding>,
    /// Set when only some switches answered.
    pub partial: Option<Finding>,
    /// Set when a counter has stopped at its maximum.
    pub full: Option<Finding>,
}

impl CounterReport {
    pub fn pass(&self) -> Option<Finding> {
        let is_clean = self.rises.is_empty() && self.partial.is_none() && self.full.is_none();
        is_clean.then(|| Finding::of(Code::SwitchCountersSteady, Status::Pass, "no switch port's error counters rose"))
    }
}

pub fn judge(
    before: &Counters,
    after: &Counters,
    topology: &Topology,
    is_judged: impl Fn(CableId) -> bool,
) -> CounterReport {
    let errors = |port: &PortCounters| RULES.each_ref().map(|rule| port.errors(rule.counter));
    let switches: HashMap<_, _> = topology.switches().map(|(_, switch)| (switch.guid, switch)).collect();
    let missed = |reading: &Counters| switches.len().saturating_sub(reading.switches_asked);
    let mut rises = Vec::new();
    let (mut full, mut doubtful) = (Vec::new(), Vec::new());
    for (key @ (guid, port), now) in &after.ports {
        let hop = switches.get(guid).and_then(|switch| switch.exit(*port));
        let Some(hop) = hop.filter(|hop| is_judged(hop.cable())) else { continue };
        let then = before.ports.get(key).map(errors).unwrap_or_default();
        let now = errors(now);
        let mut risen = rises_at(hop, [then, now], after.read_at.saturating_sub(before.read_at));
        // An old total looks like a rise if this is a port that did not answer before.
        if before.unanswered + missed(before) > 0 && !before.ports.contains_key(key) {
            doubtful.extend(risen.find(Rise::fails).map(|_| topology.name_end(topology.near(hop))));
            continue;
        }
        rises.extend(risen.map(|rise| (hop.cable(), rise)));
        let stuck = RULES
            .iter()
            .enumerate()
            .filter(|&(i, rule)| rule.fails != Fails::Never && then[i] == rule.top && now[i] == rule.top);
        full.extend(stuck.map(|(_, rule)| format!("{} on {}", rule.counter, topology.name_end(topology.near(hop)))));
    }
    let (unanswered, missed) = (after.unanswered.max(before.unanswered), missed(after).max(missed(before)));
    let gaps = [
        (unanswered > 0).then(|| format!("{} for switch counters went unanswered", counted(unanswered, "request"))),
        (missed > 0).then(|| format!("ibqueryerrors did not reach {}", counted(missed, "switch"))),
        (!doubtful.is_empty()).then(|| format!("errors on {} may be new", some_of(&doubtful))),
    ];
    let partial = Some(gaps.into_iter().flatten().join("; ")).filter(|gaps| !gaps.is_empty());
    let full =
        (!full.is_empty()).then(|| format!("switch counters are full, so a rise cannot be seen: {}", some_of(full)));
    CounterReport {
        rises: grouped(rises).values().filter_map(|rises| judge_cable(topology, rises)).collect(),
        partial: partial.map(|gaps| Finding::of(Code::SwitchCountersUnseen, Status::Inconclusive, gaps)),
        full: full.map(|full| Finding::of(Code::SwitchCountersFull, Status::Inconclusive, full)),
    }
}

/// How far one counter rose, at the switch port that `hop` leaves.
struct Rise {
    hop: Hop,
    rule: &'static Rule,
    count: u64,
    /// The most that does not fail.
    allowed: Option<u64>,
}

impl Rise {
    fn fails(&self) -> bool {
        self.allowed.is_some_and(|allowed| self.count > allowed)
    }
}

fn rises_at(hop: Hop, [then, now]: [Errors; 2], elapsed: Duration) -> impl Iterator<Item = Rise> {
    let rise = move |((rule, then), now): ((&'static Rule, u64), u64)| {
        let allowed = match rule.fails {
            Fails::Always => Some(0),
            Fails::AtHighRate => Some(symbol_errors_allowed(elapsed)),
            Fails::Never => None,
        };
        // A counter that fell was cleared in between, so all that it holds is new.
        Rise { hop, rule, count: now.checked_sub(then).unwrap_or(now), allowed }
    };
    RULES.iter().zip(then).zip(now).map(rise).filter(|rise| rise.count > 0)
}

/// One finding for what both ends of a cable counted.
fn judge_cable(topology: &Topology, rises: &[Rise]) -> Option<Finding> {
    let worst = rises.iter().max_by_key(|rise| (rise.fails(), rise.allowed.is_some(), rise.count))?;
    let at_end = |rises: &[Rise]| {
        let counts = rises.iter().map(|rise| format!("{} rose by {}", rise.rule.counter, rise.count)).join(", ");
        format!("{counts} on {}", topology.name_end(topology.near(rises[0].hop)))
    };
    let ends = rises.chunk_by(|a, b| a.hop == b.hop).map(at_end).collect_vec();
    let message = match &ends[..] {
        [one] => format!("{one}, which is cabled to {}", topology.name_end(topology.far(worst.hop))),
        both => both.join(", and at the cable's other end "),
    };
    let count = |count: u64| Observed::number(count as f64, worst.rule.counter);
    let Some(allowed) = worst.allowed else {
        return Some(Finding::of(Code::SwitchDiscards, Status::Warn, message).seeing(count(worst.count)));
    };
    let finding = Finding::of(Code::CableErrors, if worst.fails() { Status::Fail } else { Status::Warn }, message);
    let finding = finding.seeing(count(worst.count)).expecting(count(allowed).bound(Bound::AtMost));
    Some(finding.on_cable(topology, worst.hop.cable()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::acceptance::model::topology::fat_tree::FatTree;
    use crate::acceptance::model::topology::tests::parsed;
    use crate::units::Bytes;

    fn reading(ports: &[(u8, &str)], footer: &str) -> Counters {
        let guid = FatTree::two_tier(2, 1, 2).guid("leaf1");
        let lines = ports.iter().map(|(port, values)| format!("   GUID {guid:#x} port {port}: {values}\n")).join("");
        let all = format!("   GUID {guid:#x} port ALL: [LinkDownedCounter == 77]\n");
        Counters::parse(&format!("Errors for {guid:#x} \"leaf1\"\n{all}{lines}\n## Summary: 3 nodes\n{footer}"))
            .unwrap()
    }

    fn judged(before: &Counters, after: &Counters) -> Vec<String> {
        let report = judge(before, after, &parsed(&FatTree::two_tier(2, 1, 2)), |_| true);
        let others = [report.pass(), report.partial, report.full].into_iter().flatten();
        report
            .rises
            .into_iter()
            .chain(others)
            .map(|f| format!("{} [{}] {}", f.status, f.nodes.join(","), f.message))
            .collect()
    }

    #[test]
    fn old_totals_pass_and_a_rise_names_the_cable() {
        let before = reading(&[(3, "[LinkDownedCounter == 4] [PortXmitWait == 5]")], "");
        assert_eq!(judged(&before, &before), ["pass [] no switch port's error counters rose"]);
        let ports = [
            (1, "[PortRcvErrors == 2 (2.000)]"),
            (2, "[PortXmitDiscards == 900]"),
            (3, "[SymbolErrorCounter == 1] [LinkDownedCounter == 4] [PortXmitWait == 99999]"),
        ];
        assert_eq!(
            judged(&before, &reading(&ports, "")),
            [
                "fail [node001] PortRcvErrors rose by 2 on leaf1 port 1, which is cabled to node001 mlx5_0 port 1",
                "warn [] PortXmitDiscards rose by 900 on leaf1 port 2, which is cabled to node002 mlx5_0 port 1",
                "warn [] SymbolErrorCounter rose by 1 on leaf1 port 3, which is cabled to spine1 port 1",
            ]
        );
    }

    #[test]
    fn errors_at_both_ends_of_a_cable_are_one_finding() {
        let tree = FatTree::two_tier(2, 1, 2);
        let spine = format!("GUID {:#x} port 1: [PortRcvErrors == 7]\n", tree.guid("spine1"));
        let after = reading(&[(3, "[SymbolErrorCounter == 1]")], &spine);
        let [rise] = &judge(&reading(&[], ""), &after, &parsed(&tree), |_| true).rises[..] else { panic!() };
        assert_eq!((rise.status, &*rise.parts[0].id), (Status::Fail, "leaf1:3~spine1:1"));
        assert_eq!(rise.observed, Some(Observed::number(7.0, "PortRcvErrors")));
    }

    #[test]
    fn symbol_errors_are_judged_as_a_rate() {
        for (seconds, outcome) in [(10, "fail [node001]"), (3600, "warn [node001]")] {
            let mut after = reading(&[(1, "[SymbolErrorCounter == 100]")], "");
            after.read_at = Duration::from_secs(seconds);
            assert!(judged(&reading(&[], ""), &after)[0].starts_with(outcome));
        }
    }

    #[test]
    fn full_counters_and_switches_that_did_not_answer_never_pass() {
        let full = reading(&[(3, "[LinkDownedCounter == 255]")], "");
        assert!(judged(&full, &full)[0].starts_with("inconclusive [] switch counters are full"));
        assert_eq!(
            judged(&reading(&[], "##          1 PMA query failures\n"), &full),
            ["inconclusive [] 1 request for switch counters went unanswered; errors on leaf1 port 3 may be new"]
        );
        let summary = |switches, ports, failures| {
            let text = format!(
                "## Summary: {switches} nodes checked, 0 bad nodes found\n\
                 ## {ports} ports checked, 0 ports have errors beyond threshold\n## {failures} PMA query failures\n"
            );
            Counters::parse(&text).unwrap()
        };
        assert_eq!(
            judged(&summary(3, 12, 0), &summary(2, 8, 0)),
            ["inconclusive [] ibqueryerrors did not reach 1 switch"]
        );
        assert_eq!(
            [summary(0, 0, 0), summary(3, 12, 15), summary(3, 12, 5)].map(|it| it.is_silent()),
            [true, true, false]
        );
        assert!(Counters::parse("ibqueryerrors: iberror: failed").is_err());
    }

    #[test]
    fn data_counters_count_words_and_can_be_full() {
        let topology = parsed(&FatTree::two_tier(2, 1, 2));
        let hop = topology.switches().next().unwrap().1.exit(3).unwrap();
        let at =
            |words: u64| reading(&[(3, &format!("[PortXmitData == {words} (1.0KB)] [PortRcvData == 7 (28B)]"))], "");
        assert_eq!(at(300).sent_since(&at(50), &topology, hop), Some(Bytes(1000)));
        assert_eq!(at(0xffff_ffff).sent_since(&at(50), &topology, hop), None);
    }
}
