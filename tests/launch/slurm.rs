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
    assert!(!slurm.saw_ssh());
    slurm.expect_nothing_left();
}
