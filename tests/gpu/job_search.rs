//! Real MPI jobs that some nodes slow or spoil.

use std::process::Command;

use super::*;

const PLAN: &str =
    "expect: {ports: 0}\nssh: {timeout: 120s}\ntests: {jobs: [{run: ./allreduce, figure: {at_least: 45}}]}";

fn lab_with(nodes: usize, faults: &[(&str, &str)]) -> Option<Lab> {
    let lab = Lab::mock(json!({"nodes": nodes, "all": {"devices": []}}))
        .filter(|_| support::has_programs(&["mpicc.mpich"]))?;
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gpu/allreduce.c");
    Command::new("mpicc.mpich").args([source, "-o"]).arg(lab.share().join("allreduce")).finish().expect_code(0);
    faults.iter().for_each(|(node, fault)| std::fs::write(lab.dir().join(node).join("tmp").join(fault), "").unwrap());
    Some(lab)
}

#[test]
fn two_slow_nodes_of_sixteen_are_named_and_no_other() {
    let Some(lab) = lab_with(16, &[("node005", "slow"), ("node012", "slow")]) else { return };
    let report = Report::of(&lab, 16, PLAN);
    report.expect(&["job.slow-node node005", "job.slow-node node012"]).judges_alike(&lab);
    report
        .says("job.slow-node", &["20 GB/s of bus bandwidth at 1 MiB with 16 ranks", "without node[005,012]: 50 GB/s"]);
    lab.expect_nothing_left();
}

#[test]
fn a_node_that_crashes_a_job_and_one_that_gives_wrong_values_are_both_named() {
    let Some(lab) = lab_with(4, &[("node001", "crash"), ("node002", "wrong")]) else { return };
    let report = Report::of(&lab, 4, PLAN);
    report.expect(&["job.failing-node node001", "job.failing-node node002"]);
    report.says("job.failing-node", &["reported wrong values"]);
}
