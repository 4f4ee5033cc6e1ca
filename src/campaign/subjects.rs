//! How each test's findings are worded, and what they advise.

use super::suite::{Kind, Test};
use super::testbed::Testbed;
use crate::diagnose::{Advice, Subject, Unit};
use crate::evidence::TestName;
use crate::finding::Status;
use crate::units::RateMark;

const RDMA: Advice = Advice {
    one_slow: "check that the node is idle, and compare its BIOS power, ACS and IOMMU settings with a good node's; \
               then reseat the cable, try another switch port, and swap the cable, then the card",
    all_slow: "look for what they share: other traffic, BIOS power, ACS and IOMMU settings, card firmware and driver, \
               rate limits on the switches",
    unjudged: "set expect.bandwidth to a rate",
};

const ALL_RAILS: Advice = Advice {
    one_slow: "if each rail is fast alone, its cards share a PCIe link or memory channel: compare `lspci -tv` and the \
               DIMM layout with a good node's, then move a card",
    all_slow: "if each rail is fast alone, the cards share a PCIe link or the rails share a switch link: see `lspci -tv`",
    ..RDMA
};

const LATENCY: Advice = Advice {
    one_slow: "check that the node is idle; then its CPU governor, C-states and PCIe power saving (ASPM)",
    all_slow: "check the CPU governor, C-states and PCIe power saving (ASPM); then the switch hops and FEC mode",
    unjudged: "set expect.latency",
};

const TCP: Advice = Advice {
    one_slow: "one TCP stream may be bound by a core: try more streams, then check the interface's MTU, offloads and \
               interrupt affinity",
    all_slow: "one TCP stream may be bound by a core: try more streams, then a larger MTU and socket buffers",
    unjudged: "one TCP stream may be bound by a core, so try more streams; set tests.tcp.expect to judge it",
};

pub fn of(testbed: &Testbed, test: &Test) -> Subject {
    let operation = test.traffic.operation;
    let (name, advice) = match test.name {
        TestName::Latency => (format!("RDMA {operation} latency"), &LATENCY),
        TestName::Tcp => (format!("TCP with {}", crate::text::counted(test.traffic.lanes as usize, "stream")), &TCP),
        TestName::AllRails => ("RDMA write on all rails at once".to_owned(), &ALL_RAILS),
        TestName::Bidirectional => ("RDMA write both ways".to_owned(), &RDMA),
        TestName::Soak => ("RDMA write in the soak".to_owned(), &RDMA),
        _ => (format!("RDMA {operation}"), &RDMA),
    };
    let unit = match (test.name, &testbed.plan.expect.bandwidth) {
        (TestName::Latency, _) => Unit::Delay,
        (_, Some(RateMark::Rate(rate))) => Unit::Rate(Some(rate.clone())),
        _ => Unit::Rate(None),
    };
    let rails = &testbed.inventory.rails;
    let networks = match (test.name, &test.kind) {
        _ if rails.len() < 2 => Vec::new(),
        (TestName::Tcp | TestName::AllRails, _) => Vec::new(),
        (_, Kind::Matrix { across_rails: true, .. }) => vec!["all rails".to_owned()],
        _ => rails.clone(),
    };
    let is_symmetric = matches!(test.name, TestName::Latency | TestName::Bidirectional);
    // No ceiling predicts latency, so beside a test that is judged it is only for information.
    let is_aside = test.name == TestName::Latency && testbed.tests.len() > 1;
    let unjudged = if is_aside { Status::Skip } else { Status::Warn };
    Subject { name, check: test.check(), unit, is_symmetric, networks, unjudged, advice }
}
