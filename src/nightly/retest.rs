//! Narrows a plan to what failed in an earlier run, and enough good partners to judge it by.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use crate::campaign::{choose_pairs, spelled_out};
use crate::evidence::TestName;
use crate::finding::{Check, Finding, Status};
use crate::plan::{Pairs, Plan, Switch};
use crate::record::Record;
use crate::tally::grouped;

const PARTNERS: usize = 3;

/// Changes `plan`, and gives the nodes to run it on. Where the failure is not that of some nodes or pairs, or too few
/// good nodes are left, the plan stays whole.
pub fn narrow(plan: &mut Plan, earlier: &Record) -> Vec<String> {
    let everyone = earlier.planned_nodes();
    let chosen = choose(earlier).filter(|_| !earlier.interrupted);
    let Some(pairs) = chosen.filter(|pairs| !pairs.is_empty()) else { return everyone.map(str::to_owned).collect() };
    let listed = Pairs::List(pairs.iter().map(|&(from, to)| (from.to_owned(), to.to_owned())).collect());
    choose_pairs(plan, |_| Some(listed.clone()));
    let tests = spelled_out(plan);
    (tests.incast, tests.bisection, tests.jobs) = (Switch::Off, Switch::Off, Vec::new());
    plan.groups
        .iter_mut()
        .map(|group| &mut group.expect)
        .chain([&mut plan.expect])
        .for_each(|expect| expect.bisection = None);
    let paired: BTreeSet<&str> = pairs.into_iter().flat_map(|(from, to)| [from, to]).collect();
    everyone.filter(|name| paired.contains(name)).map(str::to_owned).collect()
}

fn needs_everyone(finding: &Finding, earlier: &Record) -> bool {
    let has_jobs = earlier.plan.tests.as_ref().is_some_and(|tests| !tests.jobs.is_empty());
    match finding.check {
        Check::Congestion | Check::FabricLink | Check::Cabling => true,
        Check::Command if has_jobs => true,
        Check::Path | Check::Uplink | Check::Latency | Check::Mtu | Check::Integrity => finding.status != Status::Fail,
        _ => finding.nodes.is_empty(),
    }
}

fn choose(earlier: &Record) -> Option<Vec<(&str, &str)>> {
    let troubles = earlier.findings.iter().filter(|finding| finding.status <= Status::Inconclusive).collect_vec();
    if troubles.iter().any(|finding| needs_everyone(finding, earlier)) {
        return None;
    }
    let waived = earlier.findings.iter().filter(|finding| finding.waived);
    let known: BTreeSet<&str> = waived.flat_map(|finding| &finding.nodes).map(String::as_str).collect();
    let mut suspects: BTreeSet<&str> = troubles.iter().flat_map(|finding| &finding.nodes).map(String::as_str).collect();
    let mut pairs = Vec::new();
    if troubles.iter().any(|finding| finding.nodes.is_empty()) {
        let is_explained = |node: &str| suspects.contains(node) || known.contains(node);
        let failed = earlier.measurements.iter().filter(|m| m.status == Status::Fail);
        let failed = failed.filter(|m| !is_explained(&m.from) && !is_explained(&m.to)).collect_vec();
        let is_load =
            |test| matches!(test, TestName::Incast | TestName::Bisection | TestName::Soak | TestName::AllRails);
        if failed.is_empty() || failed.iter().any(|measurement| is_load(measurement.test)) {
            return None;
        }
        pairs.extend(failed.iter().map(|measurement| (&*measurement.from, &*measurement.to)));
        suspects.extend(pairs.iter().flat_map(|&(from, to)| [from, to]));
    }
    pairs.extend(with_partners(earlier, &suspects, &known)?);
    Some(pairs.into_iter().unique().collect())
}

/// Partners outnumber the suspects that are like them, since several checks go by the majority. They also meet each
/// other, which shows what they can do.
fn with_partners<'a>(
    earlier: &'a Record,
    suspects: &BTreeSet<&'a str>,
    known: &BTreeSet<&str>,
) -> Option<Vec<(&'a str, &'a str)>> {
    let cards = |facts: &'a crate::facts::NodeFacts| facts.devices.iter().map(|device| &device.board_id).collect_vec();
    let kinds: HashMap<&str, _> =
        earlier.nodes.iter().map(|node| (&*node.name, node.facts.as_ref().map(cards))).collect();
    let tested = earlier.tested_nodes();
    let sound = earlier.standings().into_iter().filter(|(name, _)| !suspects.contains(name) && !known.contains(name));
    let sound = sound.filter(|(name, _)| tested.contains(name)).sorted_by_key(|&(_, status)| status != Status::Pass);
    let sound = sound.map(|(name, _)| name).collect_vec();

    let mut pairs = Vec::new();
    for (kind, alike) in grouped(suspects.iter().map(|&name| (kinds.get(name), name))) {
        let wanted = PARTNERS.max(suspects.len() + 1);
        let partners = sound.iter().copied().sorted_by_key(|name| kinds.get(name) != kind).take(wanted).collect_vec();
        if partners.len() <= suspects.len() {
            return None;
        }
        for (position, suspect) in alike.into_iter().enumerate() {
            let own = partners.iter().cycle().skip(position).take(PARTNERS);
            pairs.extend(own.flat_map(|&partner| [(suspect, partner), (partner, suspect)]));
        }
        pairs.extend(partners.iter().copied().circular_tuple_windows::<(_, _)>());
    }
    Some(pairs)
}
