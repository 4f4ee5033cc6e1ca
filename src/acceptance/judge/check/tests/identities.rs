//! The codes, parts and figures that programs read.

use itertools::Itertools;

use super::{Judged, judge};
use crate::acceptance::judge::check::command;
use crate::acceptance::judge::finding::{Finding, Status};
use crate::acceptance::judge::waiver::{self, Resolved};
use crate::acceptance::model::facts::samples::cluster;
use crate::acceptance::model::facts::{CommandResult, Memlock, PciHop};
use crate::acceptance::plan::{Plan, Waiver, from_yaml};
use crate::units::{Bytes, Mtu};

impl Judged {
    /// Asserts all findings other than passes, each as code, parts, observed and expected, in alphabetical order.
    #[track_caller]
    pub(super) fn names(&self, expected: &[&str]) {
        let brief = |f: &Finding| {
            let figures = [serde_json::to_string(&f.observed).unwrap(), serde_json::to_string(&f.expected).unwrap()];
            format!("{} {} {}", f.code, f.parts.iter().join(" "), figures.join(" "))
        };
        assert_eq!(
            self.findings.iter().filter(|f| f.status != Status::Pass).map(brief).sorted().collect_vec(),
            expected
        );
    }
}

#[test]
fn each_fault_names_its_part_and_its_figures() {
    let mut nodes = cluster(5, 2);
    (0..2).for_each(|card| nodes[0].port(card).train("4xEDR"));
    nodes[1].port(0).unplug();
    nodes[1].port(1).mtu = Mtu::from_code(3);
    nodes[2].card(0).firmware = "20.4.1000".into();
    nodes[3].host().devices.pop();
    nodes[4].host().memlock = Some(Memlock::Limited(Bytes::mib(8)));
    judge("expect: {ports: 2, firmware: '>= 20.39'}", &nodes).names(&[
        r#"card.missing node node4 {"value":1.0,"unit":"ports"} {"at_least":2.0,"unit":"ports"}"#,
        r#"firmware.wrong port node3/mlx5_0:1 {"value":"20.4.1000"} {"at_least":"20.39"}"#,
        r#"link.down port node2/mlx5_0:1 {"value":"DOWN"} {"equal":"ACTIVE"}"#,
        r#"link.slow port node1/mlx5_0:1 {"value":"4xEDR"} {"at_least":"4xHDR"}"#,
        r#"link.slow port node1/mlx5_1:1 {"value":"4xEDR"} {"at_least":"4xHDR"}"#,
        r#"memlock.low-for-logins node node5 {"value":8388608.0,"unit":"B"} {"at_least":1073741824.0,"unit":"B"}"#,
        r#"mtu.low port node2/mlx5_1:1 {"value":1024.0,"unit":"B"} {"at_least":4096.0,"unit":"B"}"#,
    ]);
}

#[test]
fn ports_behind_one_pcie_link_are_one_part() {
    let mut nodes = cluster(2, 2);
    let second_function = nodes[0].card(1).pci.as_mut().unwrap();
    (second_function.address, second_function.path[0].address) = ("0000:10:00.1".into(), "0000:10:00.1".into());
    for card in 0..2 {
        nodes[0].card(card).seat("gen4 x8", "gen4 x16", "gen4 x16");
        let hop = |address: &str| PciHop { address: address.into(), current: "gen3 x16".parse().ok(), max: None };
        nodes[1].card(card).pci.as_mut().unwrap().path.extend([hop("0000:08:00.0"), hop("0000:00:09.0")]);
    }
    let judged = judge("{rails: {a: mlx5_0, b: mlx5_1}, expect: {pcie: gen4 x16}}", &nodes);
    judged.says(&["mlx5_0, mlx5_1: PCIe trained"]).names(&[
        r#"pcie.degraded pcie node1/0000:10:00.0 {"value":"gen4 x8"} {"at_least":"gen4 x16"}"#,
        r#"pcie.degraded pcie node2/0000:08:00.0 {"value":"gen3 x16"} {"at_least":"gen4 x16"}"#,
    ]);
    assert!(judged.findings.iter().filter(|f| f.status == Status::Fail).all(|f| f.ports.len() == 2));
}

#[test]
fn commands_that_fail_on_one_node_are_told_apart_and_waived_by_name() {
    let plan = "tests: {commands: [{name: 'GPUs, up and idle', run: a}, {name: GPUs up, run: b}, {run: c}, {run: c, expect: same}]}";
    let failed = CommandResult { status: Some(1), ..CommandResult::default() };
    let commands = Plan::parse(plan, "plan.yaml").unwrap().tests.unwrap().commands;
    let findings = commands.iter().flat_map(|own| command(own, &[("n1", &failed), ("n2", &failed)])).collect_vec();
    assert!(findings.len() == 8 && findings.iter().map(Finding::identity).all_unique());
    let waived = |matching: &str| {
        let text = format!("{{nodes: n1, check: command, matching: '{matching}', reason: RMA, expires: 2027-01-15}}");
        let waiver: Waiver = from_yaml(&text).unwrap();
        let resolved = Resolved::new(&waiver, vec!["n1".into()], &["n1".into(), "n2".into()]);
        let findings = waiver::apply(findings.clone(), &[resolved], "2027-01-01".parse().unwrap());
        findings
            .iter()
            .filter(|f| f.waived)
            .map(|f| format!("{} on {}", f.subject, f.nodes.join(",")))
            .sorted()
            .join("; ")
    };
    assert_eq!(waived("gpus, up and idle"), "GPUs, up and idle on n1");
    assert_eq!(waived("GPUs up, c (2)"), "GPUs up on n1; c (2) on n1");
    assert_eq!(waived("c"), "c on n1");
    assert_eq!(waived("up"), "");
}
