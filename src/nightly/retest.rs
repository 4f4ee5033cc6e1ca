//! Narrows a plan to what failed in an earlier run, and enough good partners to judge it by.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use crate::accept::Setup;
use crate::campaign::{choose_pairs, spelled_out};
use crate::evidence::TestName;
use crate::facts::Node;
use crate::finding::{Check, Finding, Status};
use crate::judgement::Judgement;
use crate::plan::{NodePlan, Pairs, Plan, Switch};
use crate::tally::grouped;
use crate::units::Gbps;

const PARTNERS: usize = 3;

/// Changes `plan`, and gives the nodes to run it on. Where the failure is not that of some nodes or pairs, or too few
/// good nodes are left, the plan stays whole.
pub fn narrow(plan: &mut Plan, whole: &Setup, earlier: &Judgement) -> Vec<String> {
    let everyone = earlier.planned_nodes();
    let chosen = choose(whole, earlier).filter(|_| !earlier.interrupted);
    let Some(pairs) = chosen.filter(|pairs| !pairs.is_empty()) else { return everyone.map(str::to_owned).collect() };
    let listed = Pairs::List(pairs.iter().map(|&(from, to)| (from.to_owned(), to.to_owned())).collect());
    choose_pairs(plan, |_| Some(listed.clone()));
    let tests = spelled_out(plan);
    (tests.incast, tests.bisection, tests.jobs) = (Switch::Off, Switch::Off, Vec::new());
    plan.expect.bisection = None;
    plan.groups.iter_mut().for_each(|group| group.expect.bisection = None);
    let paired: BTreeSet<&str> = pairs.into_iter().flat_map(|(from, to)| [from, to]).collect();
    everyone.filter(|name| paired.contains(name)).map(str::to_owned).collect()
}

fn needs_everyone(finding: &Finding, earlier: &Judgement) -> bool {
    let has_jobs = earlier.plan.tests.as_ref().is_some_and(|tests| !tests.jobs.is_empty());
    match finding.check {
        Check::Congestion | Check::FabricLink | Check::Cabling => true,
        Check::Command if has_jobs => true,
        check if check.judges_pairs() => finding.status != Status::Fail,
        _ => finding.nodes.is_empty(),
    }
}

fn choose<'a>(whole: &Setup, earlier: &'a Judgement) -> Option<Vec<(&'a str, &'a str)>> {
    let troubles = earlier.findings.iter().filter(|finding| finding.status <= Status::Inconclusive).collect_vec();
    let left_out = [TestName::Incast, TestName::Bisection].map(|test| earlier.measurements_of(test));
    let failed_under_load = left_out.into_iter().flatten().any(|measurement| measurement.status == Status::Fail);
    if failed_under_load || troubles.iter().any(|finding| needs_everyone(finding, earlier)) {
        return None;
    }
    let waived = earlier.findings.iter().filter(|finding| finding.waived);
    let known: BTreeSet<&str> = waived.flat_map(|finding| &finding.nodes).map(String::as_str).collect();
    let mut suspects: BTreeSet<&str> = troubles.iter().flat_map(|finding| &finding.nodes).map(String::as_str).collect();
    let mut pairs = Vec::new();
    if troubles.iter().any(|finding| finding.nodes.is_empty()) {
        let failed = earlier.failed_between_nodes();
        if failed.is_empty() || failed.iter().any(|measurement| measurement.is_under_load()) {
            return None;
        }
        pairs.extend(failed.iter().map(|measurement| (&*measurement.from, &*measurement.to)));
        suspects.extend(pairs.iter().flat_map(|&(from, to)| [from, to]));
    }
    pairs.extend(with_partners(whole, earlier, &suspects, &known)?);
    Some(pairs.into_iter().unique().collect())
}

/// What makes two nodes a standard for each other.
#[derive(PartialEq)]
struct Build<'a> {
    wanted: Option<&'a NodePlan>,
    boards: Vec<&'a str>,
    ceilings: Vec<Option<Gbps>>,
}

fn builds<'a>(whole: &'a Setup, earlier: &'a Judgement) -> HashMap<&'a str, Build<'a>> {
    let wanted: HashMap<_, _> = whole.names.iter().zip(&whole.wanted).collect();
    let mut ceilings = grouped(earlier.ports.iter().map(|port| (&port.name.node, port.ceiling_gbps)));
    let build = |Node { name, facts }: &'a Node| {
        let boards = facts.iter().flat_map(|facts| &facts.devices).map(|device| device.board_id.as_str()).collect();
        let ceilings = ceilings.remove(name).unwrap_or_default();
        (name.as_str(), Build { wanted: wanted.get(name).copied(), boards, ceilings })
    };
    earlier.nodes.iter().map(build).collect()
}

/// Several checks go by the majority of like nodes, so a suspect's partners are like it and outnumber the suspects.
/// `None` where they are too few, or differ so that a few of them would set another standard than all did. Partners
/// also meet each other, which shows what they can do.
fn with_partners<'a>(
    whole: &Setup,
    earlier: &'a Judgement,
    suspects: &BTreeSet<&'a str>,
    known: &BTreeSet<&str>,
) -> Option<Vec<(&'a str, &'a str)>> {
    let (builds, tested) = (builds(whole, earlier), earlier.tested_nodes());
    let sound = earlier.standings().into_iter().filter(|(name, _)| !suspects.contains(name) && !known.contains(name));
    let sound = sound.filter(|(name, _)| tested.contains(name)).sorted_by_key(|&(_, status)| status != Status::Pass);
    let sound = sound.filter_map(|(name, _)| Some((name, builds.get(name)?))).collect_vec();
    let partners_of = |suspect: &str| {
        let own = builds.get(suspect)?;
        let mut like = sound.iter().filter(|(_, other)| other.wanted == own.wanted).collect_vec();
        // One that was not reached, or has lost a card, has the same cards as no other.
        if like.iter().any(|(_, other)| other.boards == own.boards) {
            like.retain(|(_, other)| other.boards == own.boards);
        }
        let is_standard = like.len() > suspects.len() && like.iter().map(|(_, build)| build).all_equal();
        is_standard.then(|| like.iter().map(|(name, _)| *name).take(PARTNERS.max(suspects.len() + 1)).collect_vec())
    };

    let partnered: Option<Vec<_>> = suspects.iter().map(|&suspect| Some((partners_of(suspect)?, suspect))).collect();
    let mut pairs = Vec::new();
    for (partners, alike) in grouped(partnered?) {
        for (position, suspect) in alike.into_iter().enumerate() {
            let own = partners.iter().cycle().skip(position).take(PARTNERS);
            pairs.extend(own.flat_map(|&partner| [(suspect, partner), (partner, suspect)]));
        }
        pairs.extend(partners.into_iter().circular_tuple_windows::<(_, _)>());
    }
    Some(pairs)
}
