//! RDMA devices that are not the fabric, and must neither fail a node nor take the fabric's place.

use super::judge;
use crate::acceptance::model::facts::samples::{cluster, device};
use crate::acceptance::model::facts::{DeviceFacts, DeviceKind, Node, PortState};
use crate::acceptance::model::inventory::Reason;

/// Two 400GbE rails, and four InfiniBand functions of one slower chip with the same LIDs on every node.
fn hgx(size: usize, change: impl Fn(&mut DeviceFacts)) -> Vec<Node> {
    let mut nodes = cluster(size, 2);
    for node in &mut nodes {
        for card in 0..2 {
            node.card(card).seat("gen5 x16", "gen5 x16", "gen5 x16");
            node.port(card).make_ethernet(400.0);
        }
        for function in 0..4 {
            let mut bridge =
                DeviceFacts { name: format!("mlx5_1{function}"), board_id: "bridge".into(), ..device(0, 9) };
            let pci = bridge.pci.as_mut().unwrap();
            pci.address = format!("0000:e1:00.{function}");
            pci.path[0].address = pci.address.clone();
            bridge.ports[0].train("2xHDR");
            change(&mut bridge);
            node.host().devices.push(bridge);
        }
    }
    nodes
}

fn add_virtual_function(node: &mut Node) {
    let mut function = DeviceFacts { name: "mlx5_20".into(), ..node.card(0).clone() };
    let pci = function.pci.as_mut().unwrap();
    (pci.address, pci.virtual_function) = ("0000:10:00.2".into(), true);
    node.host().devices.push(function);
}

#[test]
fn a_marked_nvswitch_bridge_is_left_out_even_by_a_wildcard() {
    let nodes = hgx(2, |bridge| bridge.kind = DeviceKind::NvSwitchBridge);
    for plan in ["{}", "devices: mlx5_*"] {
        assert_eq!(judge(plan, &nodes).is(&[]).reasons(), [Reason::NvSwitchBridge; 8]);
    }
}

#[test]
fn without_the_mark_slower_ports_that_reach_no_other_node_are_left_out() {
    assert_eq!(judge("{}", &hgx(2, |_| {})).is(&[]).reasons(), [Reason::ReachesNoNode; 8]);
}

#[test]
fn on_one_node_with_no_fabric_manager_the_bridge_is_known_by_its_shape() {
    let nodes = hgx(1, |bridge| {
        bridge.seat("gen3 x2", "gen3 x2", "gen3 x2");
        bridge.ports[0].state = PortState::Init;
    });
    assert_eq!(judge("{}", &nodes).is(&[]).reasons(), [Reason::NvSwitchBridge; 4]);
}

#[test]
fn a_slower_infiniband_network_never_outvotes_roce_rails_in_silence() {
    let mut nodes = hgx(2, |_| {});
    (2..6).for_each(|card| nodes[1].port(card).lid = 77);
    judge("{}", &nodes)
        .is(&["inconclusive device node[1-2]"])
        .says(&["at 400GbE this may be the fabric", "expect.link"]);
    assert_eq!(judge("expect: {link: 400GbE}", &nodes).is(&[]).rails().len(), 2);
}

#[test]
fn a_management_device_is_left_out_even_where_the_plan_names_its_address() {
    let mut nodes = cluster(2, 1);
    for node in &mut nodes {
        let smi = DeviceFacts { name: "smi0".into(), kind: DeviceKind::Management, ..node.card(0).clone() };
        node.host().devices.push(smi);
    }
    for plan in ["{}", "devices: '10:00.0'"] {
        assert_eq!(judge(plan, &nodes).is(&[]).reasons(), [Reason::Management; 2]);
    }
}

#[test]
fn a_virtual_function_is_tested_only_in_place_of_its_parent() {
    let mut nodes = cluster(2, 1);
    nodes.iter_mut().for_each(add_virtual_function);
    assert_eq!(judge("{}", &nodes).is(&[]).reasons(), [Reason::VirtualFunction; 2]);
    assert_eq!(judge("devices: mlx5_20", &nodes).is(&[]).rails(), ["mlx5_20:1 mlx5_20:1"]);
    nodes[0].card(0).open_error = Some("No such file or directory".into());
    nodes[1].host().devices.remove(0);
    assert_eq!(judge("{}", &nodes).is(&[]).rails(), ["mlx5_20:1 mlx5_20:1"]);
}

#[test]
fn a_container_is_judged_by_the_devices_that_it_was_granted() {
    let mut nodes = cluster(3, 2);
    nodes[0].card(1).open_error = Some("Permission denied".into());
    judge("{}", &nodes)
        .is(&["fail device node1"])
        .says(&["cannot open mlx5_1: Permission denied", "like nodes have 2"]);
    (1..3).for_each(|node| nodes[node].card(node - 1).open_error = Some("Permission denied".into()));
    assert_eq!(judge("{}", &nodes).is(&[]).reasons(), [Reason::NotGranted; 3]);
    judge("devices: [mlx5_0, mlx5_1]", &nodes[..1]).is(&["fail device node1"]);
}

#[test]
fn a_fabric_that_will_not_open_does_not_pass_on_the_management_network() {
    let mut nodes = cluster(2, 2);
    for node in &mut nodes {
        node.card(0).open_error = Some("Permission denied".into());
        node.port(1).make_ethernet(25.0);
    }
    judge("{}", &nodes).is(&["inconclusive device node[1-2]"]).says(&["cannot open", "4xHDR"]);
}
