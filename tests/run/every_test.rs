//! The tests beyond the bandwidth matrix, on simulated clusters.

use crate::report::Report;

#[test]
fn an_expectation_turns_on_the_test_that_judges_it() {
    let tests = |plan: &str| {
        let report = Report::simulate(&format!("nodes: n[1-4]\nsimulate:\n{plan}"));
        report.tests.iter().map(|test| test["test"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(tests("expect: {latency: 2us, bisection: 90%}"), ["bandwidth", "latency", "bisection"]);
    assert_eq!(tests("expect: {bandwidth: 90%}\ntests: {sweep: }"), ["bandwidth", "sweep"]);
    assert_eq!(tests("expect: {latency: 2us}\ntests: {read: true, latency: false}"), ["read"]);
    assert!(tests("tests: {}").is_empty());
}

#[test]
fn latency_is_held_to_the_plan_and_a_longer_route_blames_no_node() {
    let run = |most: &str| {
        Report::simulate(&format!("nodes: n[1-8]\nexpect: {{latency: {most}}}\nsimulate: {{nodes_per_leaf: 4}}"))
    };
    run("1.54 µs").expect("pass", &[]).finding("pass latency", &["1.10 us"]);
    run("1.2 us").expect("fail", &[]).finding("fail latency", &["n[1-4]", "n[5-8]", "1.40 us", "at most 1.20 us"]);
    assert_eq!(run("1 us").culprits().len(), 8);
}

#[test]
fn an_old_card_at_its_ceiling_passes_one_way_and_both_ways_in_the_unit_of_the_plan() {
    let plan = "nodes: n[1-4]\nexpect: {bandwidth: 1300 MiB/s}\ntests: {bandwidth: , bidirectional: }\n\
                simulate: {link: 4xDDR, pcie: gen1 x8, faults: [{nodes: 'n[1-4]', rate: 1410 MiB/s}]}";
    let report = Report::simulate(plan).expect("pass", &[]);
    report.finding("pass bandwidth", &["1410 MiB/s"]);
    report.finding("pass bandwidth", &["both ways", "2820 MiB/s"]);
}

#[test]
fn five_flows_into_one_node_fill_its_slot_and_the_shares_are_given() {
    let plan = "nodes: n[1-6]\ntests: {incast: {to: n3, senders: 5}}\nsimulate: {link: 4xDDR, pcie: gen1 x8}";
    let report = Report::simulate(plan).expect("pass", &[]);
    report.finding("pass congestion", &["n3", "5 senders", "slot is full", "fairness 1.00"]);
    assert_eq!(report.of_test("incast").iter().filter(|measurement| measurement.to == "n3").count(), 5);
}

#[test]
fn an_incast_that_leaves_its_receiver_short_fails() {
    let plan = "nodes: n[1-4]\ntests: {incast: }\nsimulate: {faults: [{nodes: n2, to: n1, rate: 1 Gb/s}]}";
    Report::simulate(plan).expect("fail", &[]).finding("fail congestion", &["67% of its ceiling", "fairness 0.6"]);
}

#[test]
fn congestion_fails_only_where_the_plan_expects_a_bisection() {
    let run = |expect: &str, uplink: u32| {
        Report::simulate(&format!(
            "nodes: n[1-8]\n{expect}\ntests: {{bisection: }}\nsimulate: {{nodes_per_leaf: 4, uplink: {uplink} Gb/s}}"
        ))
    };
    run("expect: {bisection: 90%}", 800).expect("pass", &[]).finding("pass congestion", &["99%"]);
    run("expect: {bisection: 90%}", 400).expect("fail", &[]).finding("fail congestion", &["50%"]);
    run("", 400).expect("pass", &[]).finding("warn congestion", &["50%"]);
}

#[test]
fn a_slow_port_is_not_counted_again_as_a_poor_bisection() {
    let plan = "nodes: n[1-6]\nexpect: {bisection: 90%}\nsimulate: {faults: [{nodes: n2, rate: 10 Gb/s}]}";
    Report::simulate(plan).expect("fail", &["n2 bandwidth"]).finding("pass congestion", &["5 nodes"]);
}

#[test]
fn rails_that_are_fast_alone_and_slow_together_share_something() {
    let plan = "nodes: n[1-6]\ntests: {bandwidth: , all_rails: }\n\
                simulate: {rails: 2, faults: [{nodes: n4, node_rate: 220 Gb/s}]}";
    let report = Report::simulate(plan).expect("fail", &["n4 bandwidth"]);
    assert!(report.finding("fail bandwidth", &["all rails at once", "220"]).advice.contains("PCIe"));
}

#[test]
fn a_soak_catches_a_port_that_fades_and_dates_its_errors() {
    let run = |fault: &str| {
        let soak = "{soak: {duration: 10min, interval: 1min}}";
        Report::simulate(&format!("nodes: n[1-6]\ntests: {soak}\nsimulate: {{faults: [{fault}]}}"))
    };
    let healthy = run("").expect("pass", &[]);
    assert!(healthy.tests[0]["seconds"].as_f64() >= Some(600.0));
    run("{nodes: n3, rate: 150 Gb/s, after: 270s}").expect("fail", &["n3 bandwidth"]);
    let noisy = run("{nodes: n3, symptom: symbol-errors, after: 270s}").expect("fail", &["n3 counters"]);
    noisy.finding("fail counters", &["symbol_error", "first seen within 6 min"]);
}

#[test]
fn a_sweep_covers_each_power_of_two() {
    let report =
        Report::simulate("nodes: n[1-4]\ntests: {sweep: {from: 1KiB, to: 6KiB}}\nsimulate:").expect("pass", &[]);
    let sizes: Vec<_> = report.of_test("sweep").iter().map(|measurement| measurement.size_bytes.unwrap()).collect();
    assert_eq!(sizes, [1024, 2048, 4096, 6144]);
}

#[test]
fn small_messages_are_not_held_to_the_ceiling() {
    let report = Report::simulate("nodes: n[1-4]\ntests: {bandwidth: {size: 64B}}\nsimulate:").expect("pass", &[]);
    report.finding("warn bandwidth", &["nothing judged"]);
    for mark in ["90%", "180 Gb/s"] {
        let plan = format!(
            "nodes: n[1-4]\nexpect: {{bandwidth: {mark}}}\ntests: {{bandwidth: , send: {{size: 8B}}}}\nsimulate:"
        );
        Report::simulate(&plan).expect("pass", &[]);
    }
}

#[test]
fn a_share_of_the_ceiling_that_no_test_can_judge_does_not_pass() {
    let run =
        |tests| Report::simulate(&format!("nodes: n[1-4]\nexpect: {{bandwidth: 90%}}\ntests: {tests}\nsimulate:"));
    run("{bandwidth: {size: 4KiB}}").expect("incomplete", &[]).finding("inconclusive plan", &["expect.bandwidth"]);
    run("{bandwidth: {size: 4KiB}, read: }").expect("pass", &[]);
}

#[test]
fn a_port_far_below_its_peers_fails_at_any_message_size() {
    let plan = "nodes: n[1-6]\ntests: {bandwidth: {size: 8KiB}}\nsimulate: {faults: [{nodes: n5, rate: 20 Gb/s}]}";
    Report::simulate(plan).expect("fail", &["n5 bandwidth"]).finding("fail bandwidth", &["50% below"]);
}

#[test]
fn an_expectation_that_no_test_judges_does_not_pass() {
    let plan = "nodes: n[1-4]\nexpect: {bandwidth: 90%}\ntests: {bandwidth: false, latency: }\nsimulate:";
    Report::simulate(plan).expect("incomplete", &[]).finding("inconclusive plan", &["expect.bandwidth"]);
}

#[test]
fn a_link_that_goes_down_under_load_is_one_failure() {
    let plan =
        "nodes: n[1-4]\ntests: {bisection: }\nsimulate: {faults: [{nodes: n2, symptom: link-down, after: 50ms}]}";
    let report = Report::simulate(plan).expect("fail", &["n2 link-state"]);
    assert_eq!(report.findings.iter().filter(|finding| finding.status == "fail").count(), 1);
}

#[test]
fn one_tcp_stream_is_shown_beside_the_rdma_figure_and_never_as_it() {
    let plan = "nodes: n[1-3]\ntests: {bandwidth: , tcp: {streams: 1}}\nsimulate: {link: 4xFDR}";
    let report = Report::simulate(plan).expect("pass", &[]);
    let finding =
        report.finding("warn bandwidth", &["TCP with 1 stream", "13.0 Gb/s", "RDMA write gives 53.6", "not at fault"]);
    assert!(finding.advice.contains("bound by a core"));
    report.expect_median("bandwidth", 53.6, 0.01);
}

#[test]
fn a_soak_goes_on_for_the_neighbours_of_a_node_that_drops_out() {
    for (symptom, dropout) in [("no-ssh", "n3 ssh"), ("no-locked-memory", "n3 memlock")] {
        let faults =
            format!("{{nodes: n3, symptom: {symptom}, after: 15s}}, {{nodes: n2, send_rate: 9 Gb/s, after: 45s}}");
        let report = Report::simulate(&format!("nodes: n[1-6]\ntests: {{soak: }}\nsimulate: {{faults: [{faults}]}}"));
        let bridge = report.of_test("soak").into_iter().find(|flow| flow.from == "n2" && flow.to == "n4").unwrap();
        assert!(bridge.gbps < Some(10.0), "{bridge:?}");
        assert!(report.culprits().contains(dropout));
    }
}

#[test]
fn a_port_that_faded_is_not_counted_again_as_a_poor_bisection() {
    let plan = "nodes: n[1-6]\nexpect: {bisection: 90%}\nsimulate: {faults: [{nodes: n3, rate: 5 Gb/s, after: 50ms}]}";
    Report::simulate(plan).expect("fail", &["n3 bandwidth"]).finding("pass congestion", &["5 nodes"]);
}

#[test]
fn a_node_that_no_other_matches_in_rails_does_not_pass_all_rails_unseen() {
    let run = |rails: u32, ports: u32, tests: &str| {
        Report::simulate(&format!(
            "nodes: n[1-4]\ngroups: [{{nodes: n4, expect: {{ports: {ports}}}}}]\ntests: {tests}\n\
             simulate: {{rails: {rails}, faults: [{{nodes: n4, rail: 1, symptom: link-down}}]}}"
        ))
    };
    let both = "{bandwidth: , all_rails: }";
    run(3, 2, both).expect("incomplete", &[]).finding("inconclusive bandwidth", &["all_rails", "n4"]);
    run(2, 1, "{all_rails: }").expect("incomplete", &[]);
    assert!(run(2, 1, both).expect("pass", &[]).not_tested.contains(&"RDMA write on all rails at once on n4".into()));
    let down = "{nodes: n4, rail: 1, symptom: link-down}";
    let report = Report::simulate(&format!("nodes: n[1-4]\ntests: {both}\nsimulate: {{rails: 3, faults: [{down}]}}"));
    assert_eq!(report.expect("fail", &["n4 link-state"]).troubles().len(), 1);
}

#[test]
fn a_listed_pair_with_no_rail_in_common_does_not_pass() {
    let plan = "nodes: n[1-6]\ngroups: [{nodes: 'n[5-6]', expect: {ports: 1}}]\n\
                tests: {bandwidth: {pairs: [[n1, n2], [n5, n6]]}}\n\
                simulate: {rails: 2, faults: [{nodes: n5, rail: 0, symptom: link-down}, {nodes: n6, rail: 1, symptom: link-down}]}";
    Report::simulate(plan).expect("incomplete", &[]).finding("inconclusive bandwidth", &["n5 to n6"]);
}
