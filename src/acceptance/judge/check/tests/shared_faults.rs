//! Faults that most or all nodes share, which no comparison among nodes can find.

use super::judge;
use crate::acceptance::model::facts::samples::cluster;
use crate::acceptance::model::facts::{IdleCard, Node};

fn on_all(cards: usize, change: impl Fn(&mut Node)) -> Vec<Node> {
    let mut nodes = cluster(4, cards);
    nodes.iter_mut().for_each(change);
    nodes
}

#[test]
fn a_card_of_the_fabrics_kind_that_is_down_everywhere_is_incomplete_until_the_plan_counts_ports() {
    let mut nodes = on_all(2, |node| node.port(1).unplug());
    judge("expect: {link: HDR}", &nodes).is(&["inconclusive link-state node[1-4]"]).says(&["mlx5_1", "expect.ports"]);
    judge("expect: {ports: 2}", &nodes).is(&["fail link-state node[1-4]"]);
    judge("expect: {ports: 1}", &nodes).is(&[]);
    nodes.iter_mut().for_each(|node| node.card(1).board_id = "storage".into());
    judge("{}", &nodes).is(&[]);
}

#[test]
fn a_roce_rail_that_was_left_set_to_infiniband_is_not_overlooked() {
    let nodes = on_all(2, |node| {
        node.port(0).make_ethernet(200.0);
        node.port(1).unplug();
    });
    judge("{}", &nodes).is(&["inconclusive link-state node[1-4]"]);
}

#[test]
fn a_dead_roce_fabric_does_not_pass_on_the_management_network() {
    let nodes = on_all(2, |node| {
        (0..2).for_each(|card| node.port(card).make_ethernet(25.0));
        node.card(0).model = "MT4117".into();
        node.card(0).seat("gen3 x8", "gen3 x8", "gen3 x8");
        node.port(1).unplug();
    });
    judge("{}", &nodes).is(&["inconclusive link-state node[1-4]"]).says(&["could carry more"]);
}

#[test]
fn a_roce_rail_with_no_driver_on_any_node_is_incomplete() {
    let nodes = on_all(1, |node| {
        node.port(0).make_ethernet(200.0);
        node.host().idle_cards.push(IdleCard { ethernet: true, id: "15b3:101b".into(), ..IdleCard::default() });
    });
    judge("{}", &nodes).is(&["inconclusive device node[1-4]"]).says(&["expect.ports"]);
    judge("expect: {ports: 1}", &nodes).is(&[]);
}

#[test]
fn a_card_that_half_of_the_nodes_lack_is_incomplete() {
    let mut nodes = cluster(4, 2);
    (0..2).for_each(|node| nodes[node].host().devices.truncate(1));
    judge("{}", &nodes).is(&["inconclusive device"]).says(&["2 on node[3-4]; 1 on node[1-2]", "expect.ports"]);
    judge("groups: [{nodes: 'node[1-2]', expect: {ports: 1}}]", &nodes).is(&[]);
}

#[test]
fn a_whole_rail_below_its_siblings_is_incomplete_until_the_plan_says_what_is_enough() {
    for (link, check) in [("2xHDR", "link-width"), ("4xEDR", "link-speed")] {
        let nodes = on_all(3, |node| node.port(2).train(link));
        judge("{}", &nodes)
            .is(&[&format!("inconclusive {check} node[1-4]")])
            .says(&["4xHDR on another rail", "expect.link"]);
        judge("expect: {bandwidth: 90 Gb/s}", &nodes).is(&[&format!("warn {check} node[1-4]")]);
        judge(&format!("expect: {{link: {link}}}"), &nodes).is(&[]);
    }
}

#[test]
fn one_lane_on_every_node_does_not_pass() {
    judge("{}", &on_all(1, |node| node.port(0).train("1xHDR"))).is(&["inconclusive link-width node[1-4]"]);
}

#[test]
fn a_rail_in_slots_that_halve_it_is_incomplete_until_the_plan_names_the_slot() {
    let nodes = on_all(2, |node| node.card(1).seat("gen4 x8", "gen4 x16", "gen4 x8"));
    judge("{}", &nodes).is(&["inconclusive pcie node[1-4]"]).says(&["expect.pcie"]);
    judge("expect: {pcie: gen4 x8}", &nodes).is(&[]);
}

#[test]
fn pcie_that_trained_low_everywhere_fails_if_it_cannot_feed_both_ports() {
    let mut nodes = on_all(1, |node| {
        node.port(0).train("4xEDR");
        node.card(0).seat("gen4 x8", "gen4 x16", "gen4 x16");
    });
    judge("{}", &nodes).is(&["warn pcie node[1-4]"]);
    nodes.iter_mut().for_each(|node| _ = node.card(0).add_port());
    judge("{}", &nodes).is(&["fail pcie node[1-4]"]);
    judge("expect: {pcie: gen4 x8}", &nodes).is(&["warn pcie node[1-4]"]);
}
