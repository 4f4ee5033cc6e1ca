//! The mock lab itself, since a lab that hid leftovers would let every other test pass.

#[path = "../support/mod.rs"]
mod support;

use serde_json::json;
use support::{Lab, Run};

#[test]
fn nodes_differ_as_described_and_leftovers_show_until_the_lab_is_down() {
    let odd = json!({"fw_ver": "20.1.1", "rising": {"symbol_error": 100}});
    let cluster = json!({"nodes": 2, "node002": odd, "switches": {"spines": 2, "nodes_per_leaf": 1}});
    let Some(lab) = Lab::mock(cluster) else { return };
    let facts = lab.on("node002", "hostname; cat /sys/class/infiniband/mlx5_0/fw_ver").expect_code(0);
    assert_eq!(facts.stdout, "node002\n20.1.1\n");
    assert_eq!(lab.on("node001", "ibnetdiscover | grep -c ^Switch").stdout, "4\n");
    let errors = lab.dir().join("node002/sys/class/infiniband/mlx5_0/ports/1/counters/symbol_error");
    assert!(support::eventually(support::PATIENCE, || std::fs::read_to_string(&errors).unwrap() != "0\n"));
    lab.shakedown().arg("--version").finish().expect_code(0);
    lab.expect_nothing_left();

    lab.on("node001", "sleep 987 >/dev/null 2>&1 &").expect_code(0);
    let sleeps = || lab.processes().iter().any(|process| process.ends_with("sleep 987"));
    assert!(support::eventually(support::PATIENCE, sleeps));
    let dir = lab.dir();
    drop(lab);
    assert!(!dir.exists());
}
