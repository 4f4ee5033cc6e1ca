//! Asking another program for names.

use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::MAX_FILE_BYTES;

/// Longer than Slurm's own wait for a controller that is down, so that its message is the one shown.
const PATIENCE: Duration = Duration::from_secs(60);

/// What the command prints. If it fails, the error is what it said on stderr.
pub fn output(command: &mut Command) -> io::Result<String> {
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).process_group(0);
    let mut child = command.spawn()?;
    let deadline = Instant::now() + PATIENCE;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if Instant::now() > deadline || stdout.metadata()?.len() > MAX_FILE_BYTES {
            kill_process_group(Pid::from_child(&child), Signal::KILL)?;
            child.wait()?;
            return Err(io::Error::other("it did not finish its answer"));
        }
        thread::sleep(Duration::from_millis(2));
    };
    let mut said = if status.success() { stdout } else { stderr };
    let mut text = String::new();
    said.rewind()?;
    said.read_to_string(&mut text)?;
    if status.success() { Ok(text) } else { Err(io::Error::other(format!("{} ({status})", text.trim()))) }
}
