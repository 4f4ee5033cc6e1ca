//! Who is blamed, and who is not, in simulated clusters.

use crate::report::Report;

fn cluster(nodes: usize, settings: &str, faults: &str) -> Report {
    with_tests(nodes, settings, faults, "{bandwidth: {}}")
}

fn with_tests(nodes: usize, settings: &str, faults: &str, tests: &str) -> Report {
    Report::simulate(&format!(
        "nodes: n[01-{nodes:02}]\ntests: {tests}\nsimulate: {{noise: 0.5%, faults: [{faults}], {settings}}}"
    ))
}

#[test]
fn a_healthy_cluster_passes_without_a_warning_or_a_rerun() {
    let report = cluster(9, "", "").expect("pass", &[]);
    assert!(report.simulated && report.troubles().is_empty(), "{:#?}", report.troubles());
    assert_eq!((report.rates("bandwidth").len(), &report.tests[0]["rounds"]), (72, &18.into()));
    assert!(report.not_tested.iter().any(|what| what.contains("GPU memory")));
}

#[test]
fn a_port_above_the_mark_fails_when_it_is_well_below_its_peers() {
    let report = cluster(8, "", "{nodes: n05, rate: 179 Gb/s}").expect("fail", &["n05 bandwidth"]);
    report.finding("fail bandwidth", &["sends 179", "receives 179", "7% below"]);
}

#[test]
fn one_direction_of_a_port_is_judged_by_itself() {
    let report = cluster(6, "", "{nodes: n02, send_rate: 100 Gb/s}").expect("fail", &["n02 bandwidth"]);
    assert!(!report.finding("fail bandwidth", &["sends"]).message.contains("receives"));
}

#[test]
fn a_cluster_that_is_slow_throughout_fails_against_its_ceiling() {
    let all = ["n01 bandwidth", "n02 bandwidth", "n03 bandwidth", "n04 bandwidth"];
    cluster(4, "", "{nodes: 'n[01-04]', rate: 13 Gb/s}")
        .expect("fail", &all)
        .finding("fail bandwidth", &["every pair", "85%"]);
}

#[test]
fn modern_links_a_little_below_their_ceiling_earn_a_warning() {
    cluster(4, "", "{nodes: 'n[01-04]', rate: 178 Gb/s}").expect("pass", &[]).finding("warn bandwidth", &["184.7"]);
}

#[test]
fn two_nodes_cannot_tell_which_is_slow() {
    let report = cluster(2, "", "{nodes: n01, rate: 50 Gb/s}").expect("fail", &["n01 bandwidth", "n02 bandwidth"]);
    report.finding("fail bandwidth", &["a third node"]);
    cluster(2, "", "{nodes: n01, symptom: unreachable}").expect("fail", &[]).finding("fail path", &["a third node"]);
    cluster(2, "", "{nodes: n01, symptom: corrupts}").expect("fail", &[]).finding("fail integrity", &["n01 to n02"]);
}

#[test]
fn a_test_without_pairs_never_passes() {
    cluster(1, "", "").expect("incomplete", &[]).finding("inconclusive bandwidth", &["no two usable ports"]);
    let report = cluster(3, "", "{nodes: 'n[01-03]', symptom: no-ssh}").expect("incomplete", &[]);
    report.finding("inconclusive ssh", &["n[01-03]", "connect"]);
}

#[test]
fn a_slow_uplink_names_its_groups_and_blames_no_node() {
    let report = cluster(12, "nodes_per_leaf: 4", "{nodes: n05, uplink: 7.9 Gb/s}").expect("fail", &[]);
    report.finding("fail uplink", &["n[05-08]", "n[01-04,09-12]"]);
    assert_eq!(report.troubles().len(), 1, "{:#?}", report.troubles());
}

#[test]
fn a_lone_node_is_held_to_its_own_mark_by_partners_that_can_reach_it() {
    let run = |mark: &str, faults: &str| {
        let group = format!("groups: [{{nodes: n3, expect: {{bandwidth: {mark} Gb/s}}}}]");
        Report::simulate(&format!("nodes: n[1-6]\n{group}\nsimulate: {{faults: [{faults}]}}"))
    };
    run("195", "").expect("pass", &[]);
    run("195", "{nodes: n3, rate: 188 Gb/s}").expect("fail", &["n3 bandwidth"]).finding("fail bandwidth", &["195"]);
    run("195", "{nodes: 'n[1-2,4-6]', rate: 190 Gb/s}")
        .expect("incomplete", &[])
        .finding("inconclusive bandwidth", &["no partner as fast"]);
}

#[test]
fn weaker_cards_do_not_hide_an_uplink_that_only_holds_back_stronger_ones() {
    let plan = "nodes: n[01-08]\ngroups: [{nodes: 'n[01,05]', expect: {link: 4xEDR}}]\n\
                simulate: {nodes_per_leaf: 4, faults: [{nodes: 'n[01,05]', link: 4xEDR}, {nodes: n01, uplink: 150 Gb/s}]}";
    Report::simulate(plan).expect("fail", &[]).finding("fail uplink", &["n[02-04]", "n[06-08]"]);
}

#[test]
fn the_only_fast_card_behind_a_slow_uplink_is_not_blamed_for_it() {
    let plan = "nodes: n[01-08]\ngroups: [{nodes: 'n[06-08]', expect: {link: 4xEDR}}]\n\
                simulate: {nodes_per_leaf: 4, faults: [{nodes: 'n[06-08]', link: 4xEDR}, {nodes: n05, uplink: 8 Gb/s}]}";
    Report::simulate(plan).expect("fail", &[]).finding("fail uplink", &["n[05-08]"]);
}

#[test]
fn of_two_fast_cards_among_slower_ones_neither_is_blamed_without_proof() {
    let plan = |rate| {
        format!(
            "nodes: n[01-06]\ngroups: [{{nodes: 'n[03-06]', expect: {{link: 4xEDR}}}}]\n\
             simulate: {{faults: [{{nodes: 'n[03-06]', link: 4xEDR}}, {{nodes: n02, rate: {rate} Gb/s}}]}}"
        )
    };
    Report::simulate(&plan(120)).expect("fail", &[]).finding("fail path", &["n01 to n02"]);
    Report::simulate(&plan(60)).expect("fail", &["n02 bandwidth"]);
}

#[test]
fn one_slow_path_is_named_and_its_ends_are_not_blamed() {
    let report = cluster(8, "", "{nodes: n02, to: n07, rate: 100 Gb/s}").expect("fail", &[]);
    assert_eq!(report.failures(), ["path.slow n02/sim_0:1>n07/sim_0:1"]);
}

#[test]
fn pairs_that_collide_and_recover_alone_are_congestion() {
    let report = cluster(8, "nodes_per_leaf: 4, uplink: 200 Gb/s", "").expect("pass", &[]);
    assert!(report.finding("warn congestion", &[]).nodes.is_empty());
    let rerun = report.measurements.iter().find(|measurement| !measurement.attempts.is_empty()).unwrap();
    assert!(rerun.attempts[0]["gbps"].as_f64() < Some(110.0) && rerun.gbps > Some(190.0), "{rerun:?}");
}

#[test]
fn an_oversubscribed_fabric_passes_only_once_every_slow_pair_is_cleared() {
    let run = |faults, budget| {
        with_tests(64, "nodes_per_leaf: 8, uplink: 200 Gb/s", faults, &format!("{{bandwidth: {{}}{budget}}}"))
    };
    run("", "").expect("pass", &[]).finding("warn congestion", &["recovered"]);
    let hurried = run("", ", rerun_budget: 2s").expect("incomplete", &[]);
    assert!(hurried.tests[0]["rounds"].as_u64() < Some(126 + 250), "{}", hurried.tests[0]);
    run("{nodes: n40, rate: 150 Gb/s}", ", rerun_budget: 2s").expect("fail", &["n40 bandwidth"]);
    let faulty = run("{nodes: n40, to: n60, rate: 2 Gb/s}", ", rerun_budget: 2s").expect("fail", &[]);
    faulty.finding("fail path", &["n40 to n60"]);
    faulty.finding("inconclusive bandwidth", &["too few reruns"]);
}

#[test]
fn a_port_that_nobody_reaches_is_dropped_early() {
    let report = cluster(40, "", "{nodes: n17, symptom: unreachable}").expect("fail", &["n17 path"]);
    assert_eq!(report.rates("bandwidth").len(), 39 * 38);
    assert!(report.measurements.iter().filter(|measurement| measurement.gbps.is_none()).count() <= 12);
}

#[test]
fn a_switch_that_is_cut_off_blames_none_of_its_nodes() {
    let faults = "{nodes: 'n[09-12]', to: 'n[01-08,13-16]'}, {nodes: 'n[01-08,13-16]', to: 'n[09-12]'}";
    for pairs in ["all", "ring"] {
        let report = with_tests(16, "", faults, &format!("{{bandwidth: {{pairs: {pairs}}}}}")).expect("fail", &[]);
        report.finding("fail uplink", &["n[09-12]", "nothing gets through"]);
    }
}

#[test]
fn a_fabric_that_passes_nothing_blames_no_node() {
    let report = cluster(24, "", "{nodes: 'n[01-24]', symptom: unreachable}").expect("fail", &[]);
    report.finding("fail path", &["any pair"]);
}

#[test]
fn a_ring_finds_further_partners_before_it_blames_a_node() {
    let ring = |settings, faults| with_tests(12, settings, faults, "{bandwidth: {pairs: ring}}");
    assert_eq!(ring("", "").expect("pass", &[]).measurements.len(), 12);
    ring("", "{nodes: 'n[03,05]', rate: 100 Gb/s}").expect("fail", &["n03 bandwidth", "n05 bandwidth"]);
    ring("", "{nodes: 'n[03,05]', symptom: unreachable}").expect("fail", &["n03 path", "n05 path"]);
    ring("", "{nodes: 'n[03,05]', symptom: corrupts}").expect("fail", &["n03 integrity", "n05 integrity"]);
    ring("nodes_per_leaf: 2", "{nodes: n03, uplink: 20 Gb/s}")
        .expect("fail", &[])
        .finding("fail uplink", &["n[03-04]"]);
    let every_other = ["n01", "n03", "n05", "n07", "n09", "n11"].map(|node| format!("{node} bandwidth"));
    ring("", "{nodes: 'n[01-11/2]', rate: 100 Gb/s}").expect("fail", &every_other.each_ref().map(String::as_str));
}

#[test]
fn a_listed_pair_that_is_slow_is_cross_checked() {
    with_tests(6, "", "{nodes: n02, rate: 90 Gb/s}", "{bandwidth: {pairs: [[n01, n02]]}}")
        .expect("fail", &["n02 bandwidth"]);
    let healthy = with_tests(6, "", "", "{bandwidth: {pairs: [[n01, n02]]}}").expect("pass", &[]);
    assert_eq!(healthy.not_tested[..2], ["29 of 30 pairs", "any pair with n[03-06]"]);
}

#[test]
fn when_only_large_messages_are_lost_the_mtu_is_named() {
    cluster(5, "", "{nodes: n04, symptom: loses-large-messages}").expect("fail", &["n04 mtu"]);
    cluster(5, "", "{nodes: 'n[01-05]', symptom: loses-large-messages}").expect("fail", &[]).finding("fail mtu", &[]);
}

#[test]
fn a_slow_port_is_tried_without_relaxed_ordering_and_both_figures_are_given() {
    let report = cluster(5, "", "{nodes: n04, symptom: slow-with-relaxed-ordering}").expect("fail", &["n04 bandwidth"]);
    let finding = report.finding("fail bandwidth", &["sends 19.", "relaxed ordering off it gives 19"]);
    assert!(finding.advice.contains("relaxed ordering"), "{finding:?}");
}

#[test]
fn faults_that_begin_in_mid_run_blame_only_their_victim() {
    for (symptom, culprit) in [("no-ssh", "n06 ssh"), ("link-down", "n06 link-state"), ("unreachable", "n06 path")] {
        for after in ["10ms", "110ms", "250ms"] {
            let report = cluster(8, "", &format!("{{nodes: n06, symptom: {symptom}, after: {after}}}"))
                .expect("fail", &[culprit]);
            assert_eq!(report.troubles().len(), 1, "{symptom} after {after}: {:#?}", report.troubles());
            assert_eq!(report.measured_without("n06"), 7 * 6);
        }
    }
    cluster(8, "", "{nodes: n06, symptom: corrupts, after: 110ms}").expect("fail", &["n06 integrity"]);
}

#[test]
fn each_rail_has_its_own_matrix_and_its_own_culprits() {
    let report = cluster(5, "rails: 3", "{nodes: n02, rail: 1, rate: 90 Gb/s}").expect("fail", &["n02 bandwidth"]);
    report.finding("fail bandwidth", &["sim_1:1"]);
    assert_eq!(report.rates("bandwidth").len(), 3 * 20);
}

#[test]
fn rails_are_matched_by_who_reaches_whom() {
    for (swapped, verdict, culprits) in [("n03", "fail", &["n03 cabling"][..]), ("n[04-06]", "incomplete", &[])] {
        let report = cluster(6, "rails: 2", &format!("{{nodes: '{swapped}', symptom: swapped-rails}}"));
        let report = report.expect(verdict, culprits);
        assert!(report.troubles().iter().all(|finding| finding.code == "rail.swapped"));
        assert_eq!((report.measurements.len(), report.rates("bandwidth").len()), (60, 60));
    }
}

#[test]
fn a_cluster_that_is_slow_throughout_is_also_tried_without_relaxed_ordering() {
    let report = cluster(4, "", "{nodes: 'n[01-04]', symptom: slow-with-relaxed-ordering}");
    assert!(report.finding("fail bandwidth", &["every pair", "ordering off it gives 19"]).advice.contains("relaxed"));
}

#[test]
fn a_port_that_slows_down_in_mid_run_is_named_and_an_uplink_that_does_is_not_taken_for_one() {
    let report = cluster(8, "", "{nodes: n05, rate: 20 Gb/s, after: 100ms}").expect("fail", &["n05 bandwidth"]);
    report.finding("fail bandwidth", &["fell from 19", "to 20."]);
    assert_eq!(report.troubles().len(), 1, "{:#?}", report.troubles());
    for after in [200, 240, 260] {
        cluster(8, "", &format!("{{nodes: n05, rate: 20 Gb/s, after: {after}ms}}")).expect("fail", &["n05 bandwidth"]);
    }
    for after in (20..280).step_by(40) {
        cluster(8, "nodes_per_leaf: 2", &format!("{{nodes: n05, uplink: 20 Gb/s, after: {after}ms}}"))
            .expect("fail", &[]);
    }
}

#[test]
fn a_node_whose_only_partner_drops_out_is_measured_with_another() {
    let dropouts = [("no-locked-memory", "n04 memlock"), ("no-ssh, after: 10ms", "n04 ssh")];
    for tests in ["{bandwidth: {pairs: ring}}", "{soak: }"] {
        for (symptom, dropout) in dropouts {
            let faults = format!(
                "{{nodes: n04, symptom: {symptom}}}, {{nodes: n03, send_rate: 9 Gb/s}}, {{nodes: n05, receive_rate: 9 Gb/s}}"
            );
            with_tests(8, "", &faults, tests).expect("fail", &["n03 bandwidth", dropout, "n05 bandwidth"]);
        }
    }
}
