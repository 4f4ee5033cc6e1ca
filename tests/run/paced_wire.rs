//! Real SSH and the real engine, on a stand-in libibverbs that paces its wire.

use std::fs;

use serde_json::json;

use crate::report::Report;
use crate::support::{Lab, Run};

const HDR: &str = "expect: {link: 4xHDR, bandwidth: 180 Gb/s}";

#[test]
fn a_healthy_cluster_reads_the_rate_of_its_wire_and_fits_one_screen() {
    let Some(lab) = Lab::mock(json!({"nodes": 6})) else { return };
    let report = Report::in_lab(&lab, &format!("nodes: node[001-006]\n{HDR}")).expect("pass", &[]);
    assert!(!report.simulated && report.rates("bandwidth").len() == 30);
    report.expect_median("bandwidth", 197.0, 0.02);

    let shown = lab.shakedown().args(["run", "plan.yaml"]).finish().expect_code(0);
    assert!(shown.stdout.starts_with("PASS") && shown.stderr.is_empty(), "{shown}");
    lab.expect_nothing_left();
}

#[test]
fn planned_rounds_use_queues_again_and_reruns_get_new_ones() {
    let Some(lab) = Lab::mock(json!({"nodes": 8})) else { return };
    let made = || lab.script().arg("queue-pairs").finish().expect_code(0).stdout.trim().parse::<usize>().unwrap();
    let report = Report::in_lab(&lab, "nodes: node[001-008]\ntests: {bandwidth: }").expect("pass", &[]);
    let (for_all_pairs, for_each_flow) = (made(), 2 * 2);
    assert!(for_all_pairs < report.rates("bandwidth").len() * for_each_flow * 2 / 3, "{for_all_pairs}");

    lab.carry("node002", 90.0);
    let plan = format!("nodes: node[001-002]\n{HDR}\ntests: {{bandwidth: {{pairs: [[node001, node002]]}}}}");
    let rounds = Report::in_lab(&lab, &plan).tests[0]["rounds"].as_u64().unwrap() as usize;
    assert!(rounds > 1 && made() - for_all_pairs == rounds * for_each_flow, "{rounds} rounds");
}

#[test]
fn each_kind_of_bad_node_is_named_and_the_rest_are_still_measured() {
    let cluster = json!({
        "nodes": 9,
        "node002": {"ssh": false},
        "node003": {"unreachable": true},
        "node004": {"gbps": 120},
        "node005": {"devices": []},
        "node006": {"corrupts": true},
        "node007": {"state": "1: DOWN", "phys_state": "2: Polling", "rate": "10 Gb/sec (4X)"},
    });
    let Some(lab) = Lab::mock(cluster) else { return };
    let culprits = [
        "node002 ssh",
        "node003 path",
        "node004 bandwidth",
        "node005 device",
        "node006 integrity",
        "node007 link-state",
    ];
    let report = Report::in_lab(&lab, &format!("nodes: node[001-009]\n{HDR}")).expect("fail", &culprits);
    report.finding("fail ssh", &["connect"]);
    assert_eq!(report.rates("bandwidth").len(), 5 * 4);
    lab.expect_nothing_left();
}

#[test]
fn a_node_without_libibverbs_is_a_finding() {
    let Some(lab) = Lab::mock(json!({"nodes": 3})) else { return };
    // The loader stops at a library that it finds and cannot load, as if the node had none.
    let enter = fs::read_to_string(lab.dir().join("enter")).unwrap();
    let broken = lab.write("libibverbs.so.1", "").parent().unwrap().display().to_string();
    let enter =
        enter.replace("\nexec ", &format!("\n[ \"$(hostname)\" != node002 ] || LD_LIBRARY_PATH={broken}\nexec "));
    fs::write(lab.dir().join("enter"), enter).unwrap();
    let report = Report::in_lab(&lab, "nodes: node[001-003]").expect("fail", &["node002 device"]);
    report.finding("fail device", &["libibverbs"]);
    assert_eq!(report.rates("bandwidth").len(), 2);
}

#[test]
fn hosts_that_need_relaxed_ordering_reach_their_rate() {
    let Some(lab) = Lab::mock(json!({"nodes": 2, "all": {"needs_relaxed_ordering": true}})) else { return };
    Report::in_lab(&lab, "nodes: node[001-002]").expect("pass", &[]).expect_median("bandwidth", 197.0, 0.02);
}

#[test]
fn a_link_that_stops_for_milliseconds_at_a_time_reads_slow() {
    let Some(lab) = Lab::mock(json!({"nodes": 3, "node002": {"stalls": true}})) else { return };
    let plan = format!("nodes: node[001-003]\n{HDR}\ntests: {{bandwidth: {{size: 16KiB, duration: 100ms}}}}");
    Report::in_lab(&lab, &plan).expect("fail", &["node002 bandwidth"]).finding("fail bandwidth", &["receives"]);
}

#[test]
fn a_slow_link_between_switches_blames_no_node() {
    let old = json!({"leaf": "old"});
    let cluster = json!({"nodes": 6, "uplinks": {"old": 7.9}, "node002": old, "node005": old});
    let Some(lab) = Lab::mock(cluster) else { return };
    for pairs in ["all", "ring"] {
        let plan = format!("nodes: node[001-006]\ntests: {{bandwidth: {{pairs: {pairs}}}}}");
        Report::in_lab(&lab, &plan).expect("fail", &[]).finding("fail uplink", &["node[002,005]"]);
    }
}

#[test]
fn every_kind_of_test_runs_and_reads_the_wire() {
    let Some(lab) = Lab::mock(json!({"nodes": 3})) else { return };
    let plan = "nodes: node[001-003]\ntests:
  bandwidth: {size: 1MiB, duration: 100ms, queue_pairs: 3}
  read:
  send:
  bidirectional:
  latency: {iterations: 100}
  sweep: {from: 32KiB, to: 128KiB}
  incast:
  bisection:
  soak: {duration: 400ms, interval: 200ms}
  tcp: {streams: 2, duration: 50ms}
  commands: [{run: uname -r, expect: same}]";
    let report = Report::in_lab(&lab, plan).expect("pass", &[]);
    for test in ["bandwidth", "read", "sweep", "bisection", "soak"] {
        report.expect_median(test, 197.0, 0.03);
    }
    // Here the receiver's CPU copies what is sent.
    report.expect_median("send", 197.0, 0.15);
    report.expect_median("bidirectional", 394.0, 0.03);
    assert!(report.of_test("bandwidth").iter().all(|measurement| measurement.window_ms >= Some(100.0)));
    assert_eq!(report.rates("incast").len(), 2);
    assert_eq!(report.rates("tcp").len(), 3);
    assert!(
        report
            .of_test("latency")
            .iter()
            .all(|m| Some(0.7) <= m.median_us && m.median_us <= m.p99_us && m.p99_us <= m.max_us),
        "{:?}",
        report.of_test("latency").iter().map(|m| (m.median_us, m.p99_us, m.max_us)).collect::<Vec<_>>()
    );
    report.finding("pass command", &["uname"]);
    lab.expect_nothing_left();
}

#[test]
fn tcp_serves_nodes_that_have_no_rdma() {
    let Some(lab) = Lab::mock(json!({"nodes": 2, "all": {"devices": []}})) else { return };
    let report = Report::in_lab(&lab, "nodes: node[001-002]\ntests: {tcp: {duration: 50ms, expect: 1 Mb/s}}")
        .expect("pass", &[]);
    assert_eq!((report.rates("tcp").len(), report.measurements.len()), (2, 2));
    assert!(report.not_tested.contains(&"RDMA bandwidth".to_owned()));
    let report = Report::in_lab(&lab, "nodes: node[001-002]\ntests: {tcp: {interface: nosuch0}}").expect("fail", &[]);
    report.finding("fail plan", &["nosuch0"]);
}

#[test]
fn the_ports_of_one_card_share_its_slot() {
    let card = json!({"ports": 2, "hca_type": "MT4099", "rate": "56 Gb/sec (4X FDR)", "gbps": 50.6, "bus_gbps": 54,
                      "pcie": ["8 GT/s", 8], "pcie_max": ["8 GT/s", 8], "slot_max": ["8 GT/s", 8]});
    let Some(lab) = Lab::mock(json!({"nodes": 2, "all": card})) else { return };
    let plan = "nodes: node[001-002]\ntests: {bandwidth: {across_rails: true}, all_rails: }";
    let report = Report::in_lab(&lab, plan).expect("pass", &[]);
    let matrix = report.of_test("bandwidth");
    assert_eq!((matrix.len(), matrix.iter().filter(|m| m.from_port != m.to_port).count()), (8, 4));
    report.expect_median("bandwidth", 50.6, 0.02);
    assert!(report.rates("all_rails").iter().all(|&both| both < 2.0 * 50.6 * 0.8));
    assert!(report.finding("pass pcie", &["share"]).advice.contains("double"));
}

#[test]
fn bw_measures_one_pair_and_shows_its_ceiling() {
    let Some(lab) = Lab::mock(json!({"nodes": 2})) else { return };
    let shown = lab.shakedown().args(["bw", "node001", "node002"]).finish().expect_code(0).stdout;
    assert!(["PASS", "198.6 Gb/s", "latency", "p99"].iter().all(|word| shown.contains(word)), "{shown}");
}
