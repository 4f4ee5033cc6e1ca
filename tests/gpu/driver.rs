//! Drivers that are missing, taken or broken.

use super::*;

#[test]
fn a_driver_that_hangs_or_crashes_costs_only_its_own_gpu() {
    let troubles = json!({
        "node001": {"mlx5_0": {"gpu_trouble": "hangs"}},
        "node002": {"mlx5_1": {"gpu_trouble": "crashes"}},
        "node003": {"mlx5_0": {"gpu_trouble": "dies-verifying"}},
        "node004": {"mlx5_1": {"gpu_trouble": "unknown"}},
        "node005": {"mlx5_0": {"gpu_trouble": "busy"}, "mlx5_1": {"gpu_trouble": "stays-idle", "gpu_gbps": 24}},
        "node006": {"gpu_driver": false},
    });
    let Some(lab) = gpu_lab(7, troubles) else { return };
    let report = Report::of(&lab, 7, "tests: {bandwidth: {pairs: ring}, gpu: true}");
    report.expect(&[
        "gpu.driver-failed node001/0000:14:00.0",
        "gpu.driver-failed node002/0000:24:00.0",
        "gpu.driver-failed node003/0000:14:00.0",
        "gpu.driver-failed node004/0000:24:00.0",
        "gpu.link-degraded node005/0000:24:00.0",
        "gpu.no-driver node006",
    ]);
    for words in ["hung for 15", "crashed (SIGABRT)", "does not list it"] {
        report.says("gpu.driver-failed", &[words]);
    }
    report
        .says("gpu.link-degraded", &["gen1 x16"])
        .leaves_out("GPU 0000:14:00.0 of node005 (in use by another process)");
    for (node, port) in [("node001", "mlx5_1:1"), ("node002", "mlx5_0:1"), ("node003", "mlx5_1:1")] {
        let is_good = |one: &&Value| one["from"] == node && one["from_port"] == port && one["status"] == "pass";
        assert!(["gpu", "bandwidth"].iter().all(|test| report.measurements(test).iter().any(is_good)), "{node}");
    }
    lab.expect_nothing_left();
}

#[test]
fn a_lost_gpu_fails_and_a_cluster_with_no_driver_is_only_not_tested() {
    let Some(lab) = gpu_lab(3, json!({"all": {"gpu_driver": false}})) else { return };
    std::fs::remove_file(lab.dir().join("node002/sys/bus/pci/devices/0000:24:00.0")).unwrap();
    let report = Report::of(&lab, 3, "");
    report
        .expect(&["gpu.missing node002"])
        .says("gpu.missing", &["has 1 GPU; like nodes have 2, also at 0000:24:00.0"]);
    report.leaves_out("5 GPUs of node[001-003] (no driver)");
    Report::of(&lab, 3, "tests: {}\ngroups: [{nodes: node002, expect: {gpus: 1}}]").expect(&[]);
}

#[test]
fn probe_shows_the_gpus_and_init_expects_them() {
    let Some(lab) = gpu_lab(2, json!({"node002": {"gpudirect": "peermem", "shows_acs": false}})) else { return };
    let printed = |command| lab.shakedown().args([command, "-w", "node[001-002]"]).finish().expect_code(0).stdout;
    let table = printed("probe").split_whitespace().collect::<Vec<_>>().join(" ");
    for end in ["dma-buf off", "peermem needs root"] {
        let row = format!("0000:24:00.0 Stand-in GPU 570.124.06 gen4 x16 mlx5_1 (PIX) {end} 198.6 Gb/s");
        assert!(table.contains(&row), "{table}");
    }
    let plan: Value = serde_yaml::from_str(&printed("init")).unwrap();
    assert_eq!((&plan["expect"]["gpus"], &plan["tests"]["gpu"]), (&json!(2), &json!(true)));
}

#[test]
fn one_command_makes_every_driver_call() {
    let changes = json!({"node002": {"gpu_vendor": "amdgpu"}, "node003": {"mlx5_0": {"gpu_trouble": "crashes"}}});
    let Some(lab) = gpu_lab(3, changes) else { return };
    let command = format!("{} gpu", lab.share().join("shakedown").display());
    std::fs::copy(support::BINARY, lab.share().join("shakedown")).unwrap();
    for node in ["node001", "node002"] {
        let shown = lab.on(node, &command).expect_code(0).stdout;
        assert!(shown.matches("  pass  ").count() == 12 && shown.contains("over PCIe gen4 x16"), "{shown}");
    }
    let shown = lab.on("node003", &command).expect_code(1).stdout;
    assert!(shown.contains("fail  allocate") && shown.matches("  pass  ").count() == 7, "{shown}");
    lab.expect_nothing_left();
}
