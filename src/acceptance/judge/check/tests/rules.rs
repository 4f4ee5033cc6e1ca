//! The rules for marks, links, PCIe and firmware.

use itertools::Itertools;

use super::judge;
use crate::acceptance::judge::finding::Status;
use crate::acceptance::model::facts::samples::cluster;
use crate::acceptance::model::facts::{DeviceKind, PciHop};
use crate::units::Mtu;

#[test]
fn a_healthy_cluster_gets_one_pass_for_each_check_and_nothing_else() {
    let plan = "expect: {link: HDR, ports: 2, pcie: gen4 x16, firmware: same, bandwidth: 180 Gb/s, mtu: 4096}";
    let judged = judge(plan, &cluster(4, 2));
    let checks = judged.findings.iter().map(|finding| finding.check).sorted();
    assert_eq!(
        checks.into_iter().join(" "),
        "device link-state subnet-manager link-speed link-width pcie firmware hardware memlock mtu plan"
    );
    assert!(judged.findings.iter().all(|finding| finding.status == Status::Pass && finding.nodes.is_empty()));
}

#[test]
fn each_way_of_training_low_is_one_finding_and_gets_its_own_mark() {
    let mut nodes = cluster(6, 1);
    nodes[0].port(0).train("4xEDR");
    nodes[1].port(0).train("1xHDR");
    nodes[2].card(0).seat("gen3 x16", "gen4 x16", "gen4 x16");
    for plan in ["expect: {link: HDR, bandwidth: 180 Gb/s}", "expect: {bandwidth: 180 Gb/s}"] {
        let judged = judge(plan, &nodes);
        judged.is(&["fail link-speed node1", "fail link-width node2", "fail pcie node3"]);
        assert_eq!(judged.marks(), ["84.4", "42.2", "86.8", "180.0", "180.0", "180.0"]);
    }
}

#[test]
fn a_rate_that_no_node_can_give_fails_the_plan_and_no_node() {
    let mut nodes = cluster(2, 1);
    nodes.iter_mut().for_each(|node| node.port(0).train("4xQDR"));
    let judged = judge("expect: {link: QDR, bandwidth: 36 Gb/s}", &nodes);
    assert_eq!(judged.is(&["fail plan"]).says(&["sold as 40 Gb/s, carries 32.0 Gb/s"]).marks(), ["27.0"; 2]);
}

#[test]
fn a_rate_that_some_nodes_cannot_give_fails_them_on_what_limits_them() {
    let mut nodes = cluster(5, 1);
    nodes[0].port(0).train("4xEDR");
    nodes[1].port(0).train("2xHDR");
    nodes[2].card(0).seat("gen3 x16", "gen3 x16", "gen4 x16");
    nodes[2].card(0).board_id = "another".into();
    nodes[3].port(0).mtu = Mtu::from_code(1);
    let judged = judge("expect: {link: EDR, bandwidth: 190 Gb/s}", &nodes);
    judged.is(&[
        "fail link-speed node1",
        "fail link-width node2",
        "fail pcie node3",
        "fail mtu node4",
        "warn hardware node3",
    ]);
}

#[test]
fn a_rate_between_the_cautious_and_the_generous_pcie_figure_stands() {
    let mut nodes = cluster(2, 1);
    nodes.iter_mut().for_each(|node| node.card(0).seat("gen3 x16", "gen3 x16", "gen3 x16"));
    assert_eq!(judge("expect: {bandwidth: 110 Gb/s}", &nodes).is(&[]).marks(), ["110.0"; 2]);
    nodes.iter_mut().for_each(|node| node.card(0).pci.as_mut().unwrap().max_payload = Some(128));
    judge("expect: {bandwidth: 110 Gb/s}", &nodes).is(&["fail plan"]);
}

#[test]
fn a_group_makes_a_slower_generation_normal() {
    let mut nodes = cluster(4, 1);
    nodes[3].port(0).train("4xEDR");
    nodes[3].card(0).model = "MT4119".into();
    let judged = judge("{expect: {bandwidth: 90%}, groups: [{nodes: node4, expect: {link: EDR}}]}", &nodes);
    assert_eq!(judged.is(&[]).marks(), ["178.8", "178.8", "178.8", "89.4"]);
    assert_ne!(judged.inventory.ports[0].likeness, judged.inventory.ports[3].likeness);
}

#[test]
fn one_faster_node_blames_nobody() {
    let mut nodes = cluster(3, 1);
    (0..2).for_each(|node| nodes[node].port(0).train("4xEDR"));
    judge("{}", &nodes).is(&["inconclusive link-speed"]).says(&["4xEDR on node[1-2]; 4xHDR on node3"]);
    judge("expect: {bandwidth: 180 Gb/s}", &nodes).is(&["fail link-speed node[1-2]"]);
}

#[test]
fn a_card_of_another_board_that_trained_far_below_its_chip_fails() {
    for (link, failure) in [("4xSDR", "fail link-speed node2"), ("1xHDR", "fail link-width node2")] {
        let mut nodes = cluster(3, 1);
        nodes[1].card(0).board_id = "another".into();
        nodes[1].port(0).train(link);
        judge("{}", &nodes).is(&[failure, "warn hardware node2"]).says(&["most with this chip have 4xHDR"]);
    }
}

#[test]
fn a_link_with_no_readable_rate_is_held_to_like_ports() {
    let mut nodes = cluster(3, 1);
    nodes[1].port(0).link = None;
    assert_eq!(judge("{}", &nodes).is(&["warn link-speed node2"]).marks(), ["168.8"; 3]);
    judge("{}", &nodes[1..2]).is(&["inconclusive link-speed node2"]).says(&["not checked"]);
    judge("expect: {bandwidth: 90%}", &nodes[1..2]).is(&["inconclusive link-speed node2"]);
}

#[test]
fn the_wrong_link_layer_fails() {
    judge("expect: {link: 100GbE}", &cluster(2, 1)).is(&["fail link-speed node[1-2]"]).says(&["mlxconfig"]);
}

#[test]
fn pcie_that_trained_below_like_nodes_fails_even_if_it_does_not_limit_the_link() {
    let mut nodes = cluster(3, 1);
    nodes.iter_mut().for_each(|node| node.port(0).train("4xEDR"));
    nodes[0].card(0).seat("gen4 x8", "gen4 x16", "gen4 x16");
    judge("{}", &nodes).is(&["fail pcie node1"]);
    judge("expect: {pcie: gen4 x16}", &nodes).is(&["fail pcie node1"]);
}

#[test]
fn a_slow_link_above_a_pcie_switch_is_found_and_an_emulated_bridge_is_not_believed() {
    let mut nodes = cluster(2, 1);
    for (node, max) in nodes.iter_mut().zip(["gen4 x16", "gen1 x1"]) {
        let hop =
            |address: &str| PciHop { address: address.into(), current: "gen1 x1".parse().ok(), max: max.parse().ok() };
        node.card(0).pci.as_mut().unwrap().path.extend([hop("0000:08:00.0"), hop("0000:00:09.0")]);
    }
    let judged = judge("{}", &nodes);
    assert_eq!(judged.is(&["fail pcie node1"]).says(&["bridge at 0000:08:00.0"]).marks(), ["1.4", "168.8"]);
}

#[test]
fn what_a_node_cannot_show_is_never_a_pass() {
    let mut nodes = cluster(1, 1);
    (nodes[0].card(0).kind, nodes[0].card(0).pci, nodes[0].port(0).mtu) = (DeviceKind::Software, None, None);
    nodes[0].card(0).firmware.clear();
    nodes[0].port(0).make_ethernet(2.5);
    let judged = judge("{}", &nodes);
    assert_eq!((&judged.is(&[]).inventory.ports[0].marks, judged.inventory.ports[0].likeness), (&None, None));
    judge("expect: {link: 100GbE, pcie: gen4 x16, firmware: same, mtu: 1024}", &nodes).is(&[
        "inconclusive link-speed node1",
        "inconclusive pcie node1",
        "inconclusive firmware node1",
        "inconclusive mtu node1",
    ]);
}

#[test]
fn firmware_is_compared_as_numbers_and_a_tie_blames_nobody() {
    let mut nodes = cluster(3, 1);
    nodes[0].card(0).firmware = "20.4.1000".into();
    for rule in ["same", "20.39.1002", "20.39", "'>= 20.39'"] {
        judge(&format!("expect: {{firmware: {rule}}}"), &nodes).is(&["fail firmware node1"]);
    }
    judge("expect: {firmware: '>= 20.4'}", &nodes).is(&[]);
    judge("{}", &nodes).is(&["warn firmware node1"]);
    judge("expect: {firmware: same}", &nodes[..2]).is(&["fail firmware"]).says(&["no majority"]);
    judge("expect: {firmware: '>= 16.35'}", &nodes[..1]).is(&["warn firmware node1"]).says(&["another chip"]);
}

#[test]
fn an_mtu_below_the_plan_or_like_ports_fails() {
    let mut nodes = cluster(3, 1);
    nodes.iter_mut().for_each(|node| node.port(0).make_ethernet(100.0));
    nodes[0].port(0).mtu = Mtu::from_code(3);
    judge("expect: {mtu: 4096}", &nodes).is(&["fail mtu node1"]).says(&["1024", "4096", "4200"]);
    judge("{}", &nodes).is(&["fail mtu node1"]);
    assert_eq!(judge("rdma: {mtu: 1024}", &nodes).is(&[]).marks(), ["78.7"; 3]);
}

#[test]
fn a_full_error_counter_warns_and_is_incomplete_if_no_other_can_stand_in() {
    let mut nodes = cluster(3, 1);
    nodes[0].port(0).counters.insert("link_downed".into(), 255);
    nodes[1].port(0).counters.insert("symbol_error".into(), 255);
    nodes[2].port(0).counters.insert("port_xmit_data".into(), u32::MAX.into());
    judge("{}", &nodes).is(&["inconclusive counters node1"]);
    nodes[1].port(0).counters.insert("symbol_error".into(), 65535);
    judge("{}", &nodes[1..]).is(&["warn counters node2"]);
}
