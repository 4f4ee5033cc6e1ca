//! The mock lab itself, since a lab that hid leftovers would let every other test pass.

#[path = "../support/mod.rs"]
mod support;

use serde_json::json;
use support::{Lab, Run};

#[test]
fn nodes_differ_as_described_and_leftovers_show_until_the_lab_is_down() {
    let Some(lab) = Lab::mock(json!({"nodes": 2, "node002": {"fw_ver": "20.1.1"}})) else { return };
    let facts = lab.on("node002", "hostname; cat /sys/class/infiniband/mlx5_0/fw_ver").expect_code(0);
    assert_eq!(facts.stdout, "node002\n20.1.1\n");
    lab.shakedown().arg("--version").finish().expect_code(0);
    lab.expect_nothing_left();

    lab.on("node001", "sleep 987 >/dev/null 2>&1 &").expect_code(0);
    let sleeps = || lab.processes().iter().any(|process| process.ends_with("sleep 987"));
    assert!(support::eventually(support::PATIENCE, sleeps));
    let dir = lab.dir();
    drop(lab);
    assert!(!dir.exists());
}
