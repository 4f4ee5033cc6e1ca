//! Which ports are on the fabric, and which of them belong together.

use super::judge;
use crate::acceptance::model::facts::samples::{cluster, device};
use crate::acceptance::model::facts::{DeviceKind, IdleCard, Node, PortState};
use crate::acceptance::model::inventory::Reason;

fn make_management_nic(node: &mut Node, card: usize) {
    node.card(card).model = "MT4117".into();
    node.port(card).make_ethernet(25.0);
}

#[test]
fn a_missing_card_leaves_a_hole_and_shifts_nothing() {
    let mut nodes = cluster(3, 3);
    nodes[0].host().devices.remove(0);
    let rails = ["mlx5_0:1 mlx5_0:1", "mlx5_1:1 mlx5_1:1 mlx5_1:1", "mlx5_2:1 mlx5_2:1 mlx5_2:1"];
    assert_eq!(judge("expect: {ports: 3}", &nodes).is(&["fail device node1"]).rails(), rails);
    assert_eq!(judge("{}", &nodes).is(&["fail device node1"]).rails(), rails);
    assert_eq!(
        judge("{expect: {ports: 3}, groups: [{nodes: node1, expect: {ports: 2}}]}", &nodes).is(&[]).rails(),
        rails
    );
    assert_eq!(
        judge("expect: {ports: 3}", &nodes[..2]).is(&["fail device node1", "inconclusive plan"]).rails().len(),
        2
    );
}

#[test]
fn a_second_port_that_nobody_cabled_is_left_out_unless_the_plan_wants_it() {
    let mut nodes = cluster(3, 1);
    nodes.iter_mut().for_each(|node| node.card(0).add_port().unplug());
    assert_eq!(judge("{}", &nodes).is(&[]).reasons(), [Reason::Spare; 3]);
    judge("devices: mlx5_0", &nodes).is(&[]);
    judge("expect: {ports: 2}", &nodes).is(&["fail link-state node[1-3]"]).says(&["mlx5_0:2: no link"]);
    judge("devices: [mlx5_0:1, mlx5_0:2]", &nodes).is(&["fail link-state node[1-3]"]);
}

#[test]
fn a_cable_in_the_other_port_is_on_the_same_rail() {
    let mut nodes = cluster(3, 1);
    for (node, uncabled) in nodes.iter_mut().zip([1, 1, 0]) {
        node.card(0).add_port();
        node.card(0).ports[uncabled].unplug();
    }
    assert_eq!(judge("{}", &nodes).is(&[]).rails(), ["mlx5_0:1 mlx5_0:1 mlx5_0:2"]);
    assert_eq!(judge("{}", &nodes[1..]).is(&[]).rails(), ["mlx5_0:1 mlx5_0:2"]);
}

#[test]
fn another_kind_of_server_joins_the_same_rails() {
    let mut nodes = cluster(3, 2);
    nodes[2].host().devices = vec![device(3, 4), device(3, 5)];
    assert_eq!(judge("{}", &nodes).is(&[]).rails(), ["mlx5_0:1 mlx5_0:1 mlx5_4:1", "mlx5_1:1 mlx5_1:1 mlx5_5:1"]);
}

#[test]
fn a_port_that_is_down_fails_where_most_like_nodes_have_it_up() {
    let mut nodes = cluster(5, 2);
    nodes[0].port(1).unplug();
    judge("{}", &nodes).is(&["fail link-state node1"]);
    (1..3).for_each(|node| nodes[node].port(1).unplug());
    judge("{}", &nodes).is(&["inconclusive link-state"]).says(&["2 on node[4-5]; 1 on node[1-3]", "expect.ports"]);
    judge("expect: {ports: 2}", &nodes).is(&["fail link-state node[1-3]"]);
}

#[test]
fn one_node_with_an_extra_card_blames_nobody() {
    let mut nodes = cluster(3, 1);
    nodes[1].host().devices.push(device(2, 1));
    assert_eq!(judge("{}", &nodes).is(&["inconclusive device"]).reasons(), [Reason::NoPartner]);
    judge("expect: {ports: 1}", &nodes).is(&["warn device node2"]);
    judge("groups: [{nodes: node2, expect: {ports: 2}}]", &nodes).is(&["inconclusive plan"]).says(&["node2 mlx5_1:1"]);
}

#[test]
fn a_dead_infiniband_switch_does_not_pass_on_the_management_network() {
    let mut nodes = cluster(3, 2);
    for node in &mut nodes {
        node.port(0).unplug();
        make_management_nic(node, 1);
    }
    assert!(judge("{}", &nodes).is(&["fail link-state node[1-3]"]).inventory.ports.is_empty());
    nodes.iter_mut().for_each(|node| node.card(1).model = "MT4123".into());
    assert_eq!(judge("expect: {ports: 1}", &nodes).is(&[]).inventory.ports.len(), 3);
}

#[test]
fn a_node_left_with_only_its_management_nic_fails() {
    let mut nodes = cluster(3, 2);
    nodes.iter_mut().for_each(|node| make_management_nic(node, 1));
    nodes[2].host().devices.remove(0);
    judge("{}", &nodes).is(&["fail device node3"]).says(&["no usable fabric port", "mlx5_1:1"]);
}

#[test]
fn a_slower_kind_of_card_beside_a_roce_fabric_is_left_out() {
    let mut nodes = cluster(3, 3);
    for node in &mut nodes {
        make_management_nic(node, 0);
        (1..3).for_each(|card| node.port(card).make_ethernet(200.0));
    }
    for plan in ["{}", "expect: {link: 200GbE, ports: 2}"] {
        assert_eq!(judge(plan, &nodes).is(&[]).reasons(), [Reason::SlowerNetwork; 3]);
    }
    nodes[0].host().devices.truncate(1);
    for plan in ["{}", "expect: {link: 200GbE, ports: 2}"] {
        judge(plan, &nodes).is(&["fail device node1"]);
    }
}

#[test]
fn a_whole_rail_of_like_cards_that_trained_low_is_not_taken_for_a_side_network() {
    let mut nodes = cluster(3, 2);
    nodes.iter_mut().for_each(|node| node.port(1).train("4xEDR"));
    judge("expect: {link: HDR}", &nodes).is(&["fail link-speed node[1-3]"]);
}

#[test]
fn the_plan_names_rails_by_address_or_name() {
    let mut nodes = cluster(3, 3);
    let plan = "rails: {r10: '10:00.0', r2: mlx5_2}";
    let judged = judge(plan, &nodes);
    assert_eq!(judged.is(&[]).inventory.rails, ["r2", "r10"]);
    assert_eq!(judged.reasons(), [Reason::NotChosen; 3]);
    nodes[1].host().devices.pop();
    judge(plan, &nodes).is(&["fail device node2"]);
}

#[test]
fn a_device_that_no_node_has_fails_the_plan() {
    judge("devices: [mlx5_0, mlx5_9]", &cluster(2, 1)).is(&["fail plan"]).says(&["mlx5_9"]);
}

#[test]
fn a_node_that_cannot_use_its_port_fails_once_and_the_rest_go_on() {
    let mut nodes = cluster(8, 1);
    nodes[0].host().verbs_error = Some("libibverbs.so.1 not found".into());
    nodes[1].card(0).open_error = Some("Permission denied".into());
    nodes[2].card(0).kind = DeviceKind::Unsupported;
    nodes[3].host().devices.clear();
    nodes[4].port(0).state = PortState::Init;
    nodes[5].facts = None;
    let judged = judge("expect: {link: HDR, ports: 1}", &nodes);
    judged.is(&["fail device node[3-4]", "fail device node1", "fail device node2", "fail subnet-manager node5"]);
    assert_eq!(judged.says(&["iWARP"]).inventory.ports.len(), 2);
}

#[test]
fn a_mellanox_nic_without_rdma_is_no_fault_beside_a_complete_fabric() {
    let mut nodes = cluster(2, 1);
    nodes[0].host().idle_cards.push(IdleCard { ethernet: true, id: "15b3:1015".into(), ..IdleCard::default() });
    judge("{}", &nodes).is(&[]);
}

#[test]
fn nodes_need_no_rdma_where_the_plan_says_so() {
    let mut nodes = cluster(3, 1);
    nodes[0].host().devices.clear();
    judge("tests: {tcp: true}", &nodes).is(&[]);
    judge("groups: [{nodes: node1, expect: {ports: 0}}]", &nodes).is(&[]);
    judge("tests: {tcp: true, latency: true}", &nodes).is(&["fail device node1"]);
}
