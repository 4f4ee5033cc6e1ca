//! Traffic from and to GPU memory on healthy nodes.

use std::collections::BTreeSet;

use super::*;

#[test]
fn every_gpu_sends_and_receives_at_the_rate_of_its_wire_by_default() {
    let Some(lab) = gpu_lab(3, json!({"all": {"gpu_gbps": 185}, "node002": {"gpudirect": "peermem"}})) else { return };
    let report = Report::of(&lab, 3, "");
    report.expect(&[]).says("gpu.held", &["6 GPUs on 3 nodes", "dma-buf, peermem"]).judges_alike(&lab);
    for (test, gbps) in [("bandwidth", 197.0), ("gpu", 185.0), ("all_gpus", 370.0)] {
        assert!((report.median(test) / gbps - 1.0).abs() < 0.02, "{test}: {}", report.median(test));
    }
    for one in report.measurements("gpu") {
        let beside = if one["from_port"] == "mlx5_0:1" { "0000:14:00.0" } else { "0000:24:00.0" };
        assert_eq!(one["gpus"], json!([[beside], [beside]]));
    }
    assert!(!report.0["not_tested"].to_string().contains("GPU"), "{}", report.0["not_tested"]);

    let strict = Report::of(&lab, 3, "expect: {gpus: 3, gpu_bandwidth: 50 Gb/s}\ntests: {}");
    strict.expect(&["gpu.missing node001", "gpu.missing node002", "gpu.missing node003"]);
    strict.says("gpu.traffic-held", &["met the mark"]);

    let take = "test `hostname` != node003 || echo busy > /sys/bus/pci/devices/0000:14:00.0/trouble";
    let late = Report::of(&lab, 3, &format!("tests: {{gpu: true, commands: [{{run: '{take}'}}]}}"));
    late.expect(&[]).says("gpu.taken", &["node003 GPU 0000:14:00.0"]).leaves_out("GPU 0000:14:00.0 of node003");
    lab.expect_nothing_left();
}

#[test]
fn every_bandwidth_test_takes_gpu_memory_and_amd_works_alike() {
    let Some(lab) = gpu_lab(2, json!({"all": {"gpu_vendor": "amdgpu", "gpu_gbps": 100}})) else { return };
    let tests = ["bandwidth", "read", "send", "bidirectional", "all_rails", "incast", "bisection", "soak", "sweep"];
    let mut plan = json!({});
    tests.iter().for_each(|test| plan[test] = json!({"memory": "gpu", "duration": "60ms"}));
    plan["sweep"]["from"] = json!("512KiB");
    let report = Report::of(&lab, 2, &format!("expect: {{gpu_bandwidth: 60 Gb/s}}\ntests: {plan}"));
    report.expect(&[]);
    for test in tests {
        let flows = if ["bidirectional", "all_rails"].contains(&test) { 2.0 } else { 1.0 };
        // Host memory would give 197. Such short windows are not exact on a busy machine.
        assert!((70.0..150.0).contains(&(report.median(test) / flows)), "{test}: {}", report.median(test));
    }
}

#[test]
fn gpus_that_share_a_card_are_each_tested() {
    let Some(lab) = gpu_lab(2, json!({"all": {"gpu": 2, "devices": ["mlx5_0"]}})) else { return };
    let report = Report::of(&lab, 2, "tests: {gpu: true}");
    report.expect(&[]);
    for (end, node) in ["from", "to"].into_iter().enumerate() {
        let gpus = report.measurements("gpu").into_iter().map(|one| format!("{}{}", one[node], one["gpus"][end]));
        assert_eq!(gpus.collect::<BTreeSet<_>>().len(), 4);
    }
    assert!((report.median("all_gpus") / 197.0 - 1.0).abs() < 0.05, "{}", report.median("all_gpus"));
}

#[test]
fn nodes_without_gpus_run_no_test_for_them() {
    let Some(lab) = Lab::mock(json!({"nodes": 2})) else { return };
    let report = Report::of(&lab, 2, "");
    report.expect(&[]).leaves_out("GPU memory");
    assert!(!report.0["tests"].to_string().contains("gpu") && report.findings().all(|it| it["check"] != "gpu"));
    Report::of(&lab, 2, "tests: {gpu: true}").expect(&["bandwidth.incomplete"]);
}
