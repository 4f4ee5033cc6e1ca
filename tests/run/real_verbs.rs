//! The kernel's own verbs, over Soft-RoCE between QEMU guests. One test, since booting them takes long.

use crate::report::{Report, median, run_in};
use crate::support::{Lab, Run};

/// Emulated guests on a busy machine are slow to answer.
const SSH: &str = "ssh: {timeout: 60s}";
const MATRIX: &str = "tests: {bandwidth: }";

#[test]
fn soft_roce_guests() {
    let Some(lab) = Lab::vm(4) else { return };
    let healthy = a_bare_plan_measures_every_pair(&lab);
    a_throttled_guest_fails_alone(&lab, healthy);
    every_kind_of_test_runs(&lab);
    packet_loss_shows_in_the_counters(&lab);
    too_little_locked_memory_is_named(&lab);
    a_link_that_goes_down_in_mid_run_blames_only_its_node(&lab);
    lab.expect_nothing_left();
}

/// Gives the median rate.
fn a_bare_plan_measures_every_pair(lab: &Lab) -> f64 {
    let report =
        Report::of(run_in(lab, "nodes: node[1-4]").args(["--connect-timeout", "60s"]).finish()).expect("pass", &[]);
    report.finding("warn bandwidth", &["12 pairs", "nothing judged"]);
    assert_eq!([report.of_test("latency").len(), report.rates("bisection").len()], [4, 4]);
    median(report.rates("bandwidth"))
}

fn a_throttled_guest_fails_alone(lab: &Lab, healthy: f64) {
    // On a busy machine the guests are slow in any case, and the throttle has to stand out from that.
    let limit = (healthy / 4.0).min(0.01);
    let tc = |words: &str| lab.head("tc").args(words.split(' ')).finish().expect_code(0);
    tc(&format!("qdisc add dev fabric1 root tbf rate {:.0}kbit burst 32k latency 400ms", limit * 1e6));

    let plan = format!("nodes: node[1-4]\n{SSH}\n{MATRIX}\nexpect: {{bandwidth: {:.0} kb/s}}", limit * 1.4e6);
    let report = Report::in_lab(lab, &plan).expect("fail", &["node1 bandwidth"]);
    let incoming = report.measurements.iter().filter(|measurement| measurement.to == "node1");
    let ours = incoming.filter_map(|measurement| measurement.gbps).fold(0.0, f64::max);
    let theirs = perftest(lab);
    eprintln!("throttled to {limit} Gb/s: shakedown reads {ours}, ib_write_bw {theirs}; other guests {healthy}");
    assert!((ours / theirs - 1.0).abs() <= 0.1, "we read {ours} Gb/s, and ib_write_bw {theirs}");
    tc("qdisc del dev fabric1 root");
}

/// What `ib_write_bw` reads from node2 to node1, in Gb/s.
fn perftest(lab: &Lab) -> f64 {
    let command = "ib_write_bw -d rxe0 -x 1 -F -n 64 -t 4 -u 16";
    let server = lab.head("ssh").args(["node1", command]).start();
    let client = lab.on("node2", &format!("for try in $(seq 60); do {command} node1 && exit; sleep 1; done; exit 1"));
    server.finish();
    let output = client.expect_code(0).stdout;
    let row = output
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .find(|row| row.first() == Some(&"65536"));
    // Its column of Gb/s has too few digits at this rate, and the message rate has six.
    row.unwrap()[4].parse::<f64>().unwrap() * 65536.0 * 8.0 / 1e3
}

fn every_kind_of_test_runs(lab: &Lab) {
    let plan = format!(
        "nodes: node[1-3]\n{SSH}\ntests:
  read: {{pairs: [[node1, node2]]}}
  send: {{pairs: [[node1, node2]]}}
  bidirectional: {{pairs: [[node1, node2]]}}
  latency: {{iterations: 20}}
  sweep: {{from: 4KiB, to: 8KiB}}
  all_rails:
  incast:
  bisection:
  soak: {{duration: 2s, interval: 1s}}
  tcp: {{streams: 2, pairs: [[node1, node2]]}}"
    );
    let report = Report::in_lab(lab, &plan).expect("pass", &[]);
    for test in ["read", "send", "bidirectional", "sweep", "all_rails", "incast", "bisection", "soak", "tcp"] {
        assert!(report.rates(test).iter().any(|&rate| rate > 0.0), "{test}: {:#?}", report.findings);
    }
    assert_eq!(report.of_test("tcp")[0].to_port, "eth1");
    assert!(report.of_test("latency").iter().all(|measurement| measurement.median_us.is_some()));
    for operation in ["write", "read"] {
        let plan = format!("nodes: node[1-2]\n{SSH}\ntests: {{latency: {{operation: {operation}, iterations: 20}}}}");
        let report = Report::in_lab(lab, &plan).expect("pass", &[]);
        assert_eq!(report.measurements.iter().filter(|measurement| measurement.median_us.is_some()).count(), 2);
    }
}

fn packet_loss_shows_in_the_counters(lab: &Lab) {
    lab.on("node2", "tc qdisc add dev eth1 root netem loss 2%").expect_code(0);
    let report = Report::in_lab(lab, &format!("nodes: node[2-3]\n{SSH}\n{MATRIX}"));
    report.finding("warn counters", &["node2"]);
    lab.on("node2", "tc qdisc del dev eth1 root").expect_code(0);
}

fn too_little_locked_memory_is_named(lab: &Lab) {
    lab.on("node3", "prlimit --memlock=65536:65536 --pid $(cat /run/sshd.pid)").expect_code(0);
    let run = run_in(lab, &format!("nodes: node[1-3]\n{SSH}\n{MATRIX}")).args(["--user", "alice"]).finish();
    let report = Report::of(run).expect("fail", &["node3 memlock"]);
    assert_eq!(report.measured_without("node3"), 2);
}

fn a_link_that_goes_down_in_mid_run_blames_only_its_node(lab: &Lab) {
    // Takes the link down once the port has carried some of the test's traffic.
    lab.write(
        "pull-cable",
        "packets() { cat /sys/class/net/eth1/statistics/rx_packets; }
         enough=$(($(packets) + 200)); for try in $(seq 600); do [ $(packets) -gt $enough ] && break; sleep 0.2; done
         ip link set eth1 down",
    );
    let cable = lab.head("ssh").args(["node4", "echo watching; sh /share/pull-cable"]).start();
    cable.wait_for_output(|text| text.contains("watching"));
    let report =
        Report::in_lab(lab, &format!("nodes: node[1-4]\n{SSH}\n{MATRIX}")).expect("fail", &["node4 link-state"]);
    cable.finish().expect_code(0);
    assert_eq!(report.measured_without("node4"), 6);
}
