//! The counters of switch ports, from `ibqueryerrors`, judged by their rise.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use itertools::Itertools;

use super::ReadError;
use super::graph::{CableId, Hop, Topology};
use crate::check::symbol_errors_allowed;
use crate::facts::Guid;
use crate::finding::{Check, Finding, Status};
use crate::text::{counted, some_of};
use crate::units::Bytes;

struct Rule {
    counter: &'static str,
    /// Where the counter stops, unless the switch has the extended ones.
    top: u64,
    fails: Fails,
}

/// Which rise fails. Any other is a warning.
#[derive(Clone, Copy)]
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

#[derive(Clone, Debug, Default)]
struct PortCounters {
    /// In the order of `RULES`.
    errors: Errors,
    /// In units of four bytes.
    sent: Option<u64>,
}

/// One reading of every switch port.
#[derive(Clone, Debug, Default)]
pub struct Counters {
    ports: BTreeMap<(Guid, u8), PortCounters>,
    /// Ports that did not answer. The tool leaves those out, just as it does ports with no errors.
    unanswered: usize,
    /// From any start that the readings share.
    pub read_at: Duration,
}

impl Counters {
    /// Reads the error listing, the `--counters` listing, or one after the other.
    pub fn parse(text: &str) -> Result<Self, ReadError> {
        if !text.contains("## Summary") {
            return Err(ReadError("ibqueryerrors did not finish".to_owned()));
        }
        let mut counters = Self::default();
        for line in text.lines() {
            match line.split_whitespace().collect_vec()[..] {
                ["GUID", guid, "port", port, ref values @ ..] => {
                    if let (Ok(guid), Ok(port)) = (guid.parse(), port.trim_end_matches(':').parse()) {
                        counters.ports.entry((guid, port)).or_default().take(values);
                    }
                }
                ["##", failures, "PMA", ..] => counters.unanswered += failures.parse().unwrap_or(1),
                _ => {}
            }
        }
        Ok(counters)
    }

    /// What left a switch by this hop since `before`. `None` if the counter was not read, is full or was cleared.
    pub fn sent_since(&self, before: &Self, topology: &Topology, hop: Hop) -> Option<Bytes> {
        let end = topology.near(hop);
        let [then, now] = [before, self].map(|reading| reading.ports.get(&(end.guid, end.port))?.sent);
        let then = then.filter(|&words| words != u64::from(u32::MAX))?;
        Some(Bytes(now?.checked_sub(then)?.saturating_mul(4)))
    }

    /// Each finding comes with the cable that it is about, if there is one.
    pub fn judge_since(
        &self,
        before: &Self,
        topology: &Topology,
        is_judged: impl Fn(CableId) -> bool,
    ) -> Vec<(Option<CableId>, Finding)> {
        let switches: HashMap<_, _> = topology.switches().map(|(_, switch)| (switch.guid, switch)).collect();
        let mut findings = Vec::new();
        let (mut full, mut doubtful) = (Vec::new(), Vec::new());
        for (key @ (guid, port), now) in &self.ports {
            let hop = switches.get(guid).and_then(|switch| switch.exit(*port));
            let Some(hop) = hop.filter(|hop| is_judged(hop.cable())) else { continue };
            let then = before.ports.get(key).map(|then| then.errors).unwrap_or_default();
            let rise = rise(topology, hop, [then, now.errors], self.read_at.saturating_sub(before.read_at));
            // An old total looks like a rise if this is a port that did not answer before.
            if before.unanswered > 0 && !before.ports.contains_key(key) {
                doubtful.extend(
                    rise.filter(|rise| rise.status == Status::Fail).map(|_| topology.name_end(topology.near(hop))),
                );
                continue;
            }
            findings.extend(rise.map(|finding| (Some(hop.cable()), finding)));
            let stuck = RULES.iter().enumerate().filter(|&(i, rule)| then[i] == rule.top && now.errors[i] == rule.top);
            full.extend(
                stuck.map(|(_, rule)| format!("{} on {}", rule.counter, topology.name_end(topology.near(hop)))),
            );
        }
        let about_all = |status, message: String| Finding::new(Check::Counters, status, message);
        if !doubtful.is_empty() {
            let message = format!("errors on {} may be new: not every switch answered at first", some_of(doubtful));
            findings
                .push((None, about_all(Status::Inconclusive, message).advise("clear them with `ibqueryerrors -k`")));
        }
        if findings.is_empty() {
            findings.push((None, about_all(Status::Pass, "no switch port's error counters rose".to_owned())));
        }
        if !full.is_empty() {
            let message = format!("switch counters are full, so a rise cannot be seen: {}", some_of(full));
            findings.push((None, about_all(Status::Warn, message).advise("clear them with `ibqueryerrors -k`")));
        }
        if let unanswered @ 1.. = self.unanswered.max(before.unanswered) {
            let message = format!("{} for switch counters went unanswered", counted(unanswered, "request"));
            findings.push((None, about_all(Status::Warn, message)));
        }
        findings
    }
}

impl PortCounters {
    /// Takes the words of `[PortRcvErrors == 3] [PortXmitData == 6264 (24.469KB)]`.
    fn take(&mut self, words: &[&str]) {
        for (name, _, value) in words.iter().tuple_windows().filter(|&(_, &sign, _)| sign == "==") {
            let (name, value) = (name.trim_start_matches('['), value.trim_end_matches(']').parse().ok());
            match RULES.iter().position(|rule| rule.counter == name) {
                Some(index) => self.errors[index] = value.unwrap_or(0),
                None if name == "PortXmitData" => self.sent = value,
                None => {}
            }
        }
    }
}

fn rise(topology: &Topology, hop: Hop, [then, now]: [Errors; 2], elapsed: Duration) -> Option<Finding> {
    // A counter that fell was cleared in between, so all that it holds is new.
    let rises = RULES.iter().zip(then).zip(now).map(|((rule, then), now)| (rule, now.checked_sub(then).unwrap_or(now)));
    let rises = rises.filter(|&(_, rise)| rise > 0).collect_vec();
    let fails = rises.iter().any(|(rule, rise)| match rule.fails {
        Fails::Always => true,
        Fails::AtHighRate => *rise > symbol_errors_allowed(elapsed),
        Fails::Never => false,
    });
    let message = format!(
        "{} on {}, which is cabled to {}",
        rises.iter().map(|(rule, rise)| format!("{} rose by {rise}", rule.counter)).join(", "),
        topology.name_end(topology.near(hop)),
        topology.name_end(topology.far(hop)),
    );
    let finding = Finding::new(Check::Counters, if fails { Status::Fail } else { Status::Warn }, message);
    Some(match rises[..] {
        [] => return None,
        [(Rule { fails: Fails::Never, .. }, _)] => {
            finding.advise("look for congestion or a stalled receiver beyond this port")
        }
        _ => finding.on_nodes(topology.hosts_on(hop.cable())).advise("reseat and clean both ends, then swap the cable"),
    })
}

#[cfg(test)]
mod tests {
    use super::super::fat_tree::FatTree;
    use super::super::tests::parsed;
    use super::*;

    fn reading(ports: &[(u8, &str)], footer: &str) -> Counters {
        let guid = FatTree::two_tier(2, 1, 2).guid("leaf1");
        let lines = ports.iter().map(|(port, values)| format!("   GUID {guid:#x} port {port}: {values}\n")).join("");
        let all = format!("   GUID {guid:#x} port ALL: [LinkDownedCounter == 77]\n");
        Counters::parse(&format!("Errors for {guid:#x} \"leaf1\"\n{all}{lines}\n## Summary: 3 nodes\n{footer}"))
            .unwrap()
    }

    fn judged(before: &Counters, after: &Counters) -> Vec<String> {
        let findings = after.judge_since(before, &parsed(&FatTree::two_tier(2, 1, 2)), |_| true);
        findings.iter().map(|(_, f)| format!("{} [{}] {}", f.status, f.nodes.join(","), f.message)).collect()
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
    fn symbol_errors_are_judged_as_a_rate() {
        for (seconds, outcome) in [(10, "fail [node001]"), (3600, "warn [node001]")] {
            let read_at = Duration::from_secs(seconds);
            let after = Counters { read_at, ..reading(&[(1, "[SymbolErrorCounter == 100]")], "") };
            assert!(judged(&reading(&[], ""), &after)[0].starts_with(outcome));
        }
    }

    #[test]
    fn full_counters_and_unanswered_ports_are_warnings() {
        let full = reading(&[(3, "[LinkDownedCounter == 255]")], "");
        assert!(judged(&full, &full)[1].starts_with("warn [] switch counters are full"));
        let found = judged(&reading(&[], "##          1 PMA query failures\n"), &full);
        assert!(found[0].starts_with("inconclusive [] errors on leaf1 port 3 may be new"), "{found:?}");
        assert_eq!(found[1..], ["warn [] 1 request for switch counters went unanswered"]);
        assert!(Counters::parse("ibqueryerrors: iberror: failed").is_err());
    }

    #[test]
    fn data_counters_count_words_and_can_be_full() {
        let topology = parsed(&FatTree::two_tier(2, 1, 2));
        let hop = topology.switches().next().unwrap().1.exit(3).unwrap();
        let at =
            |words: u64| reading(&[(3, &format!("[PortXmitData == {words} (1.0KB)] [PortRcvData == 7 (28B)]"))], "");
        assert_eq!(at(300).sent_since(&at(50), &topology, hop), Some(Bytes(1000)));
        assert_eq!(at(0xffff_ffff).sent_since(&at(0xffff_ffff), &topology, hop), None);
    }
}
