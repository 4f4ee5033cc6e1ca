//! `shakedown launch`, `mpiexec` and `mpirun`.

#[path = "../support/mod.rs"]
mod support;

mod bad_input;
mod life_cycle;
mod mpi;
mod placement;
mod planned;
mod reaper;
mod slurm;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use support::{Lab, Run};

/// `shakedown launch` with these space-separated flags, outside any lab.
fn launch(flags: &str) -> Command {
    let mut command = support::shakedown();
    command.arg("launch").args(flags.split_whitespace());
    command
}

fn launch_in(lab: &Lab, flags: &str) -> Command {
    let mut command = lab.shakedown();
    // Cargo's would be passed on to the nodes.
    command.env_remove("LD_LIBRARY_PATH").args(["launch", "--connect-timeout=120s"]).args(flags.split_whitespace());
    command
}

/// Nodes without adapters, so that MPI libraries use TCP: the stand-in for libibverbs has too little for them.
fn plain_lab(nodes: u32) -> Option<Lab> {
    Lab::mock(json!({"nodes": nodes, "all": {"devices": []}}))
}

/// Builds world.c with Debian's `mpich` or `openmpi`.
fn build_world(library: &str, folder: &Path) -> Option<PathBuf> {
    let (compiler, program) = (format!("mpicc.{library}"), folder.join(format!("world-{library}")));
    support::has_programs(&[&compiler]).then(|| {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/launch/world.c");
        Command::new(&compiler).args([source, "-o"]).arg(&program).finish().expect_code(0);
        program
    })
}

/// The binary under another name.
fn alias(name: &str, folder: &Path) -> PathBuf {
    std::os::unix::fs::symlink(support::BINARY, folder.join(name)).unwrap();
    folder.join(name)
}
