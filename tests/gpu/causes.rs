//! Each fault of the GPU path is laid on its own part.

use super::*;

const GPU_ONLY: &str = "tests: {gpu: true}";

#[test]
fn several_faults_at_once_each_get_their_cause() {
    let faults = json!({
        "node001": {"mlx5_1": {"gpu_width": 4, "gpu_gbps": 55}},
        "node002": {"gpudirect": "none"},
        "node004": {"mlx5_0": {"acs": true}},
        "node005": {"mlx5_1": {"gpu_gbps": 120}},
        "node006": {"mlx5_0": {"gbps": 90}},
        "node007": {"mlx5_1": {"gpu_trouble": "corrupts"}},
    });
    let Some(lab) = gpu_lab(8, faults) else { return };
    let report = Report::of(&lab, 8, GPU_ONLY);
    report.expect(&[
        "gpu.link-degraded node001/0000:24:00.0",
        "gpu.no-gpudirect node002",
        "gpu.acs node004/0000:12:00.0",
        "gpu.acs node004/0000:12:01.0",
        "gpu.slow node005/0000:24:00.0",
        "port.slow node006/mlx5_0:1",
        "gpu.corrupts node007/0000:24:00.0",
    ]);
    report.says("gpu.link-degraded", &["gen4 x4", "gen4 x16"]).says("gpu.no-gpudirect", &["modprobe nvidia_peermem"]);
    report.says("gpu.acs", &["setpci -s 0000:12:01.0 ECAP_ACS+6.w=0 -s 0000:12:00.0"]);
    report.says("gpu.slow", &["host memory on the same card gives 19", "through another card gives 1"]);
    report.says("port.slow", &["the GPU is not at fault"]).judges_alike(&lab);
}

#[test]
fn of_two_nodes_only_the_one_with_the_bad_gpu_is_blamed() {
    let faults = json!({"node001": {"mlx5_1": {"gpu_trouble": "dead"}}, "node002": {"mlx5_0": {"gpu_gbps": 60}}});
    let Some(lab) = gpu_lab(2, faults) else { return };
    Report::of(&lab, 2, GPU_ONLY).expect(&["gpu.dead node001/0000:24:00.0", "gpu.slow node002/0000:14:00.0"]);
}

#[test]
fn acs_that_cannot_be_read_is_told_by_its_effect() {
    let faults = json!({
        "all": {"shows_acs": false},
        "node001": {"acs": true},
        "node003": {"mlx5_0": {"gpu_gbps": 140}},
        "node005": {"mlx5_1": {"gpu_gbps": 60}},
    });
    let Some(lab) = gpu_lab(6, faults) else { return };
    let report = Report::of(&lab, 6, GPU_ONLY);
    report.expect(&[
        "gpu.acs node001",
        "gpu.acs node001",
        "gpu.slow node003/0000:14:00.0",
        "gpu.slow node005/0000:24:00.0 node005/0000:22:01.0 node005/0000:22:00.0",
    ]);
    report.says("gpu.slow", &["ACS would look the same"]);
}

#[test]
fn acs_on_every_node_is_named_on_each() {
    let Some(lab) = gpu_lab(3, json!({"all": {"acs": true, "devices": ["mlx5_0"]}})) else { return };
    let bridges = (1..=3).flat_map(|node| [0, 1].map(|slot| format!("gpu.acs node00{node}/0000:12:0{slot}.0")));
    Report::of(&lab, 3, GPU_ONLY).expect(&bridges.collect::<Vec<_>>().iter().map(String::as_str).collect::<Vec<_>>());
    Report::from(&lab, "probe -w node001").expect(&[]).says("gpu.acs-on", &["0000:12:01.0"]);
}

#[test]
fn acs_that_other_gpus_live_with_is_not_blamed() {
    let cluster =
        json!({"all": {"acs": true, "far_gbps": 500, "devices": ["mlx5_0"]}, "node002": {"mlx5_0": {"gpu_gbps": 120}}});
    let Some(lab) = gpu_lab(3, cluster) else { return };
    Report::of(&lab, 3, GPU_ONLY).expect(&["gpu.slow node002/0000:14:00.0"]);
}

#[test]
fn acs_that_shows_only_with_all_gpus_at_once_is_found() {
    let Some(lab) = gpu_lab(3, json!({"node002": {"acs": true, "far_gbps": 220}})) else { return };
    let bridges = ["12:00", "12:01", "22:00", "22:01"].map(|bridge| format!("gpu.acs node002/0000:{bridge}.0"));
    Report::of(&lab, 3, GPU_ONLY)
        .expect(&bridges.each_ref().map(String::as_str))
        .says("gpu.acs", &["all GPUs at once"]);
}

#[test]
fn a_retest_clears_a_gpu_that_was_mended() {
    let cluster = json!({"all": {"devices": ["mlx5_0"]}, "node002": {"gpu_trouble": "corrupts"}});
    let Some(lab) = gpu_lab(2, cluster) else { return };
    let first = Report::of(&lab, 2, GPU_ONLY);
    first.expect(&["gpu.corrupts node002/0000:14:00.0"]);
    std::fs::write(lab.dir().join("node002/sys/bus/pci/devices/0000:14:00.0/trouble"), "").unwrap();
    let retest = Report::from(&lab, &format!("run --retest {} --history runs", first.0["id"].as_str().unwrap()));
    assert_eq!(retest.expect(&[]).0["mended"][0]["code"], "gpu.corrupts");
    assert!(retest.measurements("gpu").iter().any(|one| one["to"] == "node002" && one["to_port"] == "mlx5_0:1"));
}
