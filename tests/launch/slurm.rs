//! Jobs inside an allocation of a real Slurm.

use super::*;
use crate::support::SlurmLab;

#[test]
fn an_allocation_runs_mpi_jobs_without_ssh() {
    let Some(slurm) = SlurmLab::up(json!({"nodes": 3, "all": {"devices": []}})) else { return };
    let allocated = || slurm.shakedown_in(&["--nodes=3", "--ntasks-per-node=2"]);
    for library in ["mpich", "openmpi"] {
        let Some(world) = build_world(library, &slurm.lab.share()) else { return };
        let outcome = allocated().arg("launch").arg(&world).finish().expect_code(0);
        assert_eq!(outcome.stdout, "ranks 6 sum 21 per-node 2 programs 1\n", "{outcome}");
        let aborted = allocated().args(["launch", "-n", "3"]).arg(&world).arg("abort").finish();
        aborted.expect_code(7).expect_stderr("rank 2 on node002 called MPI_Abort");
    }

    let reordered = allocated().args(["launch", "-w", "node003,node001", "--label", "hostname"]).finish();
    assert_eq!(reordered.expect_code(0).sorted_lines(), ["[0] node003", "[1] node001"]);
    the_example_batch_script_runs_a_plan_and_then_a_job(&slurm);
    assert!(!slurm.saw_ssh());
    slurm.expect_nothing_left();
}

fn the_example_batch_script_runs_a_plan_and_then_a_job(slurm: &SlurmLab) {
    let share = slurm.lab.share();
    let job = r"{run: ./world-mpich, figure: {pattern: 'sum (\d+)', at_least: 3}}";
    slurm.lab.write("plan.yaml", format!("nodes: unused\nexpect: {{ports: 0}}\ntests:\n  jobs: [{job}]\n"));
    alias("shakedown", &share);
    // sbatch --wait polls only every few seconds, so the script runs in an allocation of salloc's.
    let mut batch = slurm.head("salloc");
    batch.env("PATH", format!("{}:{}", share.display(), std::env::var("PATH").unwrap()));
    batch.args(["--quiet", "--nodes=2", "--ntasks-per-node=2"]);
    batch.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/acceptance.sbatch"));
    let outcome = batch.args(["plan.yaml", "./world-mpich"]).finish().expect_code(0);
    assert!(outcome.stdout.contains("3 with 2 ranks on 2 nodes"), "{outcome}");
    assert!(outcome.stdout.ends_with("ranks 4 sum 10 per-node 2 programs 1\n"), "{outcome}");
}
