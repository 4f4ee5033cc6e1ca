//! Live discovery, against ibsim.

use serde_json::json;

use crate::fat_tree::FatTree;
use crate::findings;
use crate::ibsim::Ibsim;
use crate::support::Run;

#[test]
fn finds_a_planted_sdr_link_a_rising_counter_and_the_master() {
    let mut tree = FatTree::two_tier(2, 2, 2);
    tree.set_link("leaf2", 4, "4xSDR");
    let Some(mut sim) = Ibsim::start(json!({"nodes": 2, "node002": {"ssh": false}}), &tree) else { return };
    let slow = "fabric-link [] leaf2 port 4 <-> spine2 port 2 runs at 4xSDR (8.00 Gb/s); 3 like links run at 4xHDR";

    let report = sim.shakedown().args(["fabric", "--json", "-"]).finish().expect_code(1).json();
    assert_eq!(findings(&report, "fail"), ["subnet-manager [] no master subnet manager answered", slow]);

    sim.start_manager();
    let (leaf, spine) = (tree.id("leaf1"), tree.id("spine1"));
    sim.set_counter(&leaf, 1, "PortCounters.LinkDownedCounter=9");
    sim.set_counter(&spine, 1, "PortCounters.PortRcvErrors=2");
    let mut watch = sim.shakedown();
    watch.args(["fabric", "-w", "node001", "--device", "mlx5_0", "--watch", "10ms", "--json", "-"]);
    let report =
        sim.run_while_setting(&mut watch, &[(&spine, 1, "PortCounters.PortRcvErrors=5")]).expect_code(1).json();
    let rise = "counters [] PortRcvErrors rose by 3 on spine1 port 1, which is cabled to leaf1 port 3";
    assert_eq!(findings(&report, "fail"), [rise, slow]);
    let master = &report["fabric"]["subnet_managers"][0];
    assert_eq!(
        [&master["state"], &master["on"], &master["priority"]],
        [&json!("master"), &json!("node001 mlx5_0"), &json!(7)]
    );
    assert!(sim.calls().contains("node001 ibnetdiscover -C mlx5_0 -P 1\n"), "{}", sim.calls());

    let report = sim.shakedown().args(["fabric", "-w", "node002", "--json", "-"]).finish().expect_code(3).json();
    assert!(findings(&report, "inconclusive")[0].contains("ibnetdiscover on node002 did not start"), "{report}");

    sim.lab.write("bin/ibnetdiscover", "#!/bin/sh\necho \"can't open UMAD port\" >&2; exit 255\n");
    let report = sim.shakedown().args(["fabric", "--json", "-"]).finish().expect_code(3).json();
    assert!(findings(&report, "inconclusive")[0].ends_with("can't open UMAD port"), "{report}");
}
