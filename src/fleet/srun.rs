//! One `srun` step with a task on each node, and its output sorted by task.

use std::io::{self, Write};
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tempfile::NamedTempFile;

use crate::deploy::{LastWords, Lines};
use crate::protocol::shared::unlabel;
use crate::transport::{End, Output, Stream};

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

/// What the job's own options leave in the environment, which would reshape the step or its output.
const INHERITED: [&str; 11] = [
    "SLURM_CPUS_PER_TASK",
    "SRUN_CPUS_PER_TASK",
    "SLURM_TRES_PER_TASK",
    "SLURM_NTASKS_PER_GPU",
    "SLURM_GPUS_PER_TASK",
    "SLURM_HOSTFILE",
    "SLURM_EXACT",
    "SLURM_UNBUFFEREDIO",
    "SLURM_STDINMODE",
    "SLURM_STDOUTMODE",
    "SLURM_STDERRMODE",
];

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
        for name in INHERITED {
            srun.env_remove(name);
        }
        // As variables, these two are ignored by versions of Slurm from before they were needed.
        srun.envs([("SLURM_OVERLAP", "1"), ("SLURM_WHOLE", "1")]).args(OPTIONS);
        srun.args([format!("--nodes={}", hosts.len()), format!("--ntasks={}", hosts.len())]);
        srun.arg("--nodelist").arg(node_file.path()).args(["/bin/sh", "-c", script]);
        let (complaints, stdout, stderr) = Default::default();
        Ok(Self { stream: Stream::local(&mut srun)?, complaints, stdout, stderr, _node_file: node_file })
    }

    /// Waits up to `wait`. Stderr comes first, so that a task's last words are there when it ends.
    pub fn exchange(&mut self, wait: Duration) -> (Vec<TaskLine>, Option<End>) {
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

    fn read(&mut self) -> Option<End> {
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
