use super::*;
use crate::acceptance::plan::from_yaml;
use crate::acceptance::record::evidence::TestName;
use crate::hosts::node::PortName;

fn port(node: &str, device: &str) -> PortName {
    PortName { node: node.into(), device: device.into(), port: 1 }
}

fn failure(check: Check) -> Finding {
    Finding { check, test: Some(TestName::Read), ..Finding::of(Code::PortSlower, Status::Fail, "x8 at SDR") }
}

fn apply_one(waiver: &str, failures: &[Finding], today: &str) -> Vec<Finding> {
    let waiver: Waiver = from_yaml(&format!("{{{waiver}, reason: RMA, expires: 2027-01-15}}")).unwrap();
    assert_eq!(waiver.flaw(), None);
    let nodes = waiver.nodes.iter().map(ToString::to_string).collect();
    let planned = hostset::expand("n[1-12]").unwrap();
    apply(failures.to_vec(), &[Resolved::new(&waiver, nodes, &planned)], today.parse().unwrap())
}

/// The ids of the parts that are waived.
fn waived(waiver: &str, failures: &[Finding]) -> String {
    let findings = apply_one(waiver, failures, "2027-01-15");
    findings.iter().filter(|finding| finding.waived).flat_map(|finding| &finding.parts).map(|part| &part.id).join(" ")
}

#[test]
fn a_waiver_covers_its_own_nodes_and_kind_through_its_last_day() {
    let failures = [
        failure(Check::Regression).on_nodes(["n1", "n10"]),
        Finding::of(Code::NodeChanged, Status::Fail, "").on_node("n2"),
    ];
    assert_eq!(waived("nodes: n1, check: regression", &failures), "n1");
    assert_eq!(waived("nodes: n1, check: pcie", &failures), "");
    assert_eq!(waived("nodes: [n1, n2], code: node.changed", &failures), "n2");
    assert_eq!(waived("nodes: [n1, n2], check: regression, code: node.changed", &failures), "n2");
    assert_eq!(waived("nodes: [n1, n2], check: pcie, code: port.slower", &failures), "n1");
    assert_eq!(waived("code: node.changed", &failures), "");
    let late = apply_one("nodes: n1, check: regression", &failures, "2027-01-16");
    assert!(late.iter().all(|f| f.status == Status::Fail) && late.iter().any(|f| f.message.contains("expired on")));
}

#[test]
fn matching_names_whole_ports_and_never_prose() {
    let ports = [port("n3", "mlx5_1"), port("n3", "mlx5_10"), port("n4", "mlx5_1")];
    let failures = [failure(Check::Pcie).on_ports(&ports)];
    let on_n3 = |matching| waived(&format!("nodes: n3, check: pcie, matching: '{matching}'"), &failures);
    for matching in
        ["mlx5_1", "MLX5_1:1", "mlx5_1 port 1", "n3 mlx5_1", "n3/mlx5_1:1", "read: mlx5_1", "mlx5_7, mlx5_1"]
    {
        assert_eq!(on_n3(matching), "n3/mlx5_1:1", "{matching}");
    }
    for matching in ["x8", "SDR", "mlx5", "mlx5_1:2", "n4/mlx5_1:1", "send: mlx5_1", ":"] {
        assert_eq!(on_n3(matching), "", "{matching}");
    }
    assert_eq!(waived("check: pcie, matching: 'n4/mlx5_1:1'", &failures), "n4/mlx5_1:1");
    assert_eq!(waived("check: pcie, matching: mlx5_1", &failures), "");

    let slot = |address, port| failure(Check::Pcie).on_part_behind(Part::pcie("n3", address), port);
    let slots = [slot("0000:1b:00.0", &ports[0]), slot("0000:3b:00.0", &ports[1])];
    for matching in ["mlx5_1", "1b:00.0", "n3/0000:1b:00.0"] {
        assert_eq!(waived(&format!("nodes: n3, check: pcie, matching: '{matching}'"), &slots), "n3/0000:1b:00.0");
    }
}

#[test]
fn matching_names_pairs_groups_and_cables() {
    let path = |from, to| Part::path(&Part::port(&port(from, "a")), &Part::port(&port(to, "a")));
    let uplink = |nodes| Part::uplink(hostset::expand(nodes).unwrap());
    let cables = [Part::cable([("leaf2", 35), ("spine3", 2)]), Part::cable([("leaf2", 3), ("spine3", 21)])];
    let failures = [
        failure(Check::Path).on_parts([path("n3", "n8"), path("n8", "n3"), path("n3", "n9")]),
        failure(Check::Uplink).on_parts([uplink("n[1-2,4]"), uplink("n[5-8]")]),
        failure(Check::FabricLink).on_parts(cables),
    ];
    for (matching, expected) in [
        ("n3 to n8", "n3/a:1>n8/a:1 n8/a:1>n3/a:1"),
        ("n3/a:1>n8/a:1", "n3/a:1>n8/a:1"),
        ("n9", "n3/a:1>n9/a:1"),
        ("leaf2 port 35", "leaf2:35~spine3:2"),
        ("spine3 port 2 <-> leaf2 port 35", "leaf2:35~spine3:2"),
        ("leaf2:3~spine3:21", "leaf2:3~spine3:21"),
        ("leaf2:35~spine3:21", ""),
    ] {
        assert_eq!(waived(&format!("check: path, matching: '{matching}'"), &failures), expected, "{matching}");
    }
    for (matching, expected) in [
        ("n[1-4]", "n[1-2,4]"),
        ("between n[5-8] and n[9-12]", "n[5-8]"),
        ("n[1-4,9-12]", "n[5-8]"),
        ("n[5-12]", "n[1-2,4]"),
        ("n[1-8]", ""),
        ("n5", ""),
    ] {
        assert_eq!(waived(&format!("check: uplink, matching: '{matching}'"), &failures), expected, "{matching}");
    }
}

#[test]
fn parts_that_cannot_be_told_apart_are_waived_together_by_naming_one() {
    let failures = [Finding { one_of: true, ..failure(Check::Path).on_nodes(["n1", "n2"]) }];
    assert_eq!(waived("nodes: n2, check: path", &failures), "n1 n2");
    assert_eq!(waived("nodes: n3, check: path", &failures), "");
}

#[test]
fn what_has_gone_is_waived_only_by_its_code() {
    let failures = [Finding::of(Code::PortGone, Status::Fail, "").on_port(&port("n1", "a"))];
    let findings = apply_one("nodes: n1, check: regression", &failures, "2027-01-01");
    assert!(findings.iter().any(|f| f.status == Status::Fail && f.message.contains("needs `code: port.gone`")));
    assert_eq!(waived("nodes: n1, code: port.gone", &failures), "n1/a:1");
}

#[test]
fn a_waiver_that_matches_nothing_is_reported_unless_its_nodes_are_not_in_the_run() {
    let report = |waiver| apply_one(waiver, &[], "2027-01-01").remove(0);
    let prose = report("nodes: n1, check: pcie, matching: x8");
    assert!(prose.status == Status::Warn && prose.code == Code::WaiverUnused && prose.advice.contains("`parts`"));
    assert_eq!(report("nodes: n99, check: pcie").status, Status::Skip);
}
