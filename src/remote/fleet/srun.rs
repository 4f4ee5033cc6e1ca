//! One `srun` step with a task on each node, and its output sorted by task.

use std::io::{self, Write};
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tempfile::NamedTempFile;

use crate::remote::deploy::{LastWords, Lines};
use crate::remote::shared::unlabel;
use crate::remote::transport::{CommandEnd, Output, Stream};

const TIME_TO_LEAVE: Duration = Duration::from_secs(5);

const OPTIONS: [&str; 11] = [
    "--job-name=shakedown",
    "--ntasks-per-node=1",
    "--distribution=block",
    "--label",
    "--input=all",
    "--export=ALL",
    // Agents bind their own threads and ranks, and serve PMI themselves.
    "--cpu-bind=none",
    "--mpi=none",
    // One bad node must not end the step.
    "--kill-on-bad-exit=0",
    "--wait=0",
    "--no-kill",
];

/// srun reads most of its options from variables, which the job or an outer step has set for tasks of another shape.
/// Every release adds more, so all are removed but those that start with one of these.
const KEPT_VARIABLES: [&str; 25] = [
    // How to reach the cluster.
    "SLURM_CONF",
    "SLURM_CLUSTER_NAME",
    "SLURM_CLUSTERS",
    "SLURM_WORKING_CLUSTER",
    "SLURM_JWT",
    "SLURM_SACK_",
    "SLURM_STEPMGR",
    // What the job is and holds.
    "SLURM_JOB",
    "SLURM_ARRAY_",
    "SLURM_HET_SIZE",
    "SLURM_NODELIST",
    "SLURM_NODE_ALIASES",
    "SLURM_TASKS_PER_NODE",
    "SLURM_SUBMIT_",
    "SLURM_RESTART_COUNT",
    // The surroundings that the job asked for, whatever its tasks.
    "SLURM_CONTAINER",
    "SRUN_CONTAINER",
    "SLURM_NETWORK",
    "SLURM_CPU_FREQ_REQ",
    "SLURM_GPU_FREQ",
    "SLURM_SPANK_",
    "SLURM_PROFILE",
    "SLURM_ACCTG_FREQ",
    "SLURM_RLIMIT_",
    "SLURM_UMASK",
];

fn could_reshape_step(variable: &str) -> bool {
    ["SLURM_", "SLURMD_", "SRUN_"].iter().any(|prefix| variable.starts_with(prefix))
        && !KEPT_VARIABLES.iter().any(|prefix| variable.starts_with(prefix))
}

/// A line that a task wrote.
pub enum TaskLine {
    Stdout(u32, String),
    Stderr(u32, String),
}

pub struct Srun {
    pub stream: Stream,
    /// What srun said for itself.
    pub complaints: LastWords,
    stdout: Lines,
    stderr: Lines,
    /// Thousands of names do not fit in an argument.
    _node_file: NamedTempFile,
}

impl Srun {
    pub fn start(hosts: &[String], script: &str) -> io::Result<Self> {
        let mut node_file = NamedTempFile::new()?;
        node_file.write_all((hosts.join("\n") + "\n").as_bytes())?;
        let mut srun = Command::new("srun");
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(could_reshape_step)) {
            srun.env_remove(name);
        }
        // As variables, these two are ignored by versions of Slurm from before they were needed.
        srun.envs([("SLURM_OVERLAP", "1"), ("SLURM_WHOLE", "1")]).args(OPTIONS);
        srun.args([format!("--nodes={}", hosts.len()), format!("--ntasks={}", hosts.len())]);
        srun.arg("--nodelist").arg(node_file.path());
        tracing::debug!("running srun {:?}", srun.get_args().collect::<Vec<_>>());
        srun.args(["/bin/sh", "-c", script]);
        let (complaints, stdout, stderr) = Default::default();
        Ok(Self { stream: Stream::local(&mut srun)?, complaints, stdout, stderr, _node_file: node_file })
    }

    /// Waits up to `wait`. Stderr comes first, so that a task's last words are there when it ends.
    pub fn exchange(&mut self, wait: Duration) -> (Vec<TaskLine>, Option<CommandEnd>) {
        self.stream.wait(wait);
        let end = self.read();
        let mut lines = Vec::new();
        while let Some(line) = self.stderr.next_line() {
            match unlabel(&line) {
                Some((task, text)) => lines.push(TaskLine::Stderr(task, format!("{text}\n"))),
                None => self.complaints.push(format!("{line}\n").as_bytes()),
            }
        }
        while let Some(line) = self.stdout.next_line() {
            lines.extend(unlabel(&line).map(|(task, text)| TaskLine::Stdout(task, text.to_owned())));
        }
        (lines, end)
    }

    fn read(&mut self) -> Option<CommandEnd> {
        let mut output = Output::default();
        let end = self.stream.pump(&mut output);
        self.stdout.push(&output.stdout);
        self.stderr.push(&output.stderr);
        end
    }

    /// Tasks end when their stdin does. On SIGTERM, srun has Slurm kill those that did not.
    pub fn close(&mut self) {
        self.stream.close_input();
        if !self.ends_soon() {
            self.stream.signal(Signal::TERM);
            self.ends_soon();
        }
    }

    fn ends_soon(&mut self) -> bool {
        let started = Instant::now();
        while let Some(left) = TIME_TO_LEAVE.checked_sub(started.elapsed()) {
            if self.exchange(left).1.is_some() {
                return true;
            }
        }
        false
    }
}
