//! A real Slurm on mock nodes. tests/lab/slurmlab says how it is set up.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::{BINARY, Lab, Run, eventually, has_programs, isolated};

pub struct SlurmLab {
    pub lab: Lab,
    daemons: Vec<String>,
}

impl SlurmLab {
    /// As [`Lab::mock`], with a slurmd on every node.
    pub fn up(cluster: serde_json::Value) -> Option<Self> {
        let lab = has_programs(&["munged", "slurmctld", "slurmd", "salloc"]).then(|| Lab::mock(cluster))??;
        let mut slurm = Self { lab, daemons: Vec::new() };
        slurm.script().arg("up").finish().expect_code(0);
        slurm.daemons = slurm.lab.processes();
        Some(slurm)
    }

    /// A program on the head node that can reach this Slurm, such as `sbatch`.
    pub fn head(&self, program: &str) -> Command {
        let mut command = self.script();
        command.args(["run", program]).current_dir(self.lab.share());
        command
    }

    /// The built binary inside a new allocation, made with these options of `salloc`.
    pub fn shakedown_in(&self, allocation: &[&str]) -> Command {
        let mut command = self.head("salloc");
        command.arg("--quiet").args(allocation).arg(BINARY);
        command
    }

    /// Whether anyone has logged in to a node over SSH.
    pub fn saw_ssh(&self) -> bool {
        std::fs::read_to_string(self.lab.dir().join("sshd.log")).unwrap().contains("Accepted ")
    }

    /// Gives processes time to end, and fails if any but Slurm's daemons stays.
    #[track_caller]
    pub fn expect_nothing_left(&self) {
        let left = || self.lab.processes().into_iter().filter(|process| !self.daemons.contains(process));
        let cleared = eventually(Duration::from_secs(45), || left().next().is_none());
        assert!(cleared, "left running: {:#?}", left().collect::<Vec<_>>());
    }

    fn script(&self) -> Command {
        let mut command = isolated(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/lab/slurmlab"));
        command.env("LAB_NAME", self.lab.dir().file_name().unwrap());
        command
    }
}
