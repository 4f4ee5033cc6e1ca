//! What a run does not vouch for.

use std::collections::HashSet;

use crate::campaign::{SMALLEST_JUDGED, Testbed};
use crate::evidence::TestName;
use crate::finding::{Check, Finding, Status};
use crate::hostset;
use crate::judgement::Judgement;
use crate::plan::Expect;
use crate::tally::grouped;
use crate::text::counted;
use crate::units::RateMark;

const ONE_WAY_RATES: [TestName; 3] = [TestName::Bandwidth, TestName::Read, TestName::Send];

pub fn not_tested(record: &Judgement) -> Vec<String> {
    let lacks = |tests: &[TestName]| !record.tests.iter().any(|test| test.rounds > 0 && tests.contains(&test.test));
    let has_rails = record.rails.len() > 1;
    let by_test = [
        (lacks(&ONE_WAY_RATES), "RDMA bandwidth"),
        (lacks(&[TestName::Latency]), "latency"),
        (lacks(&[TestName::Bisection]), "the fabric under full load"),
        (has_rails && lacks(&[TestName::AllRails]), "all rails at once"),
        (lacks(&[TestName::Soak]), "a long soak"),
        (true, "GPU memory (GPUDirect)"),
        (true, "bit error rates"),
    ];
    let missing = by_test.into_iter().filter(|(is_missing, _)| *is_missing).map(|(_, what)| what.to_owned());
    unpaired(record).into_iter().chain(missing).collect()
}

/// The pairs and the nodes that the bandwidth test passed over.
fn unpaired(record: &Judgement) -> Vec<String> {
    let measured = record.measurements_of(TestName::Bandwidth);
    let rails = grouped(record.ports.iter().map(|port| (port.rail, ())));
    let possible: usize = rails.values().map(|ports| ports.len() * (ports.len() - 1)).sum();
    let count = measured.clone().filter(|measurement| measurement.rail.is_some()).count();
    if count == 0 || count >= possible {
        return Vec::new();
    }
    let paired: HashSet<&str> = measured.flat_map(|measurement| [&*measurement.from, &*measurement.to]).collect();
    let nodes =
        hostset::fold(record.ports.iter().map(|port| &port.name.node).filter(|node| !paired.contains(node.as_str())));
    let pairs = format!("{} of {}", possible - count, counted(possible, "pair"));
    [pairs].into_iter().chain((!nodes.is_empty()).then(|| format!("any pair with {nodes}"))).collect()
}

/// Two names for one machine would be measured against each other in loopback, which says nothing about the cable.
pub fn aliases(testbed: &Testbed) -> Vec<Finding> {
    let machines = testbed.inventory.ports.iter().filter_map(|port| {
        let facts = testbed.nodes[port.node.index()].facts.as_ref()?;
        Some(((&facts.host_name, &facts.boot_id, port.name.local()), &port.name.node))
    });
    let repeated = grouped(machines).into_values().filter(|names| names.len() > 1);
    let finding = |names: Vec<&String>| {
        let message = format!("{} are one machine, and traffic between them crosses no cable", hostset::fold(names));
        Finding::new(Check::Plan, Status::Inconclusive, message)
            .advise("name each machine once, and check DNS and /etc/hosts")
    };
    repeated.map(finding).collect()
}

/// Expectations whose test the plan turns off.
pub fn unjudged_expectations(testbed: &Testbed) -> Vec<Finding> {
    let tests = &testbed.tests;
    let expects = |has: fn(&Expect) -> bool| testbed.wanted.iter().any(|node| has(&node.expect));
    let judges = [
        (expects(|expect| expect.bandwidth.is_some()), &ONE_WAY_RATES[..]),
        (expects(|expect| expect.latency.is_some()), &[TestName::Latency]),
        (expects(|expect| expect.bisection.is_some()), &[TestName::Bisection]),
    ];
    let unjudged =
        judges.into_iter().filter(|(is_set, judges)| *is_set && !tests.iter().any(|test| judges.contains(&test.name)));
    let warn =
        |key| Finding::new(Check::Plan, Status::Warn, format!("expect.{key} was not checked, since its test is off"));
    unjudged.map(|(_, judges)| warn(judges[0])).collect()
}

/// A share of the ceiling, where every test that could judge it has messages too small to have one.
pub fn unjudged_share(testbed: &Testbed) -> Option<Finding> {
    let is_share = |mark: &RateMark| !matches!(mark, RateMark::Rate(_));
    testbed.wanted.iter().filter_map(|node| node.expect.bandwidth.as_ref()).find(|mark| is_share(mark))?;
    let judges = testbed.tests.iter().filter(|test| ONE_WAY_RATES.contains(&test.name));
    let largest = judges.map(|test| test.traffic.size).max().filter(|&size| size < SMALLEST_JUDGED)?;
    let message =
        format!("expect.bandwidth was not checked: it is a share of the ceiling, and {largest} messages have none");
    let advice = format!("give expect.bandwidth as a rate, or test with a size of at least {SMALLEST_JUDGED}");
    Some(Finding::new(Check::Plan, Status::Inconclusive, message).advise(advice))
}
