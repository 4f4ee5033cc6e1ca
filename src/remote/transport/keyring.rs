//! A private ssh-agent, so that a passphrase is asked for once and not for every host.

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Deadline, Stage};
use crate::os::process::{detach_from_terminal, with_callers_file_limit};

/// How long a person has to type a passphrase.
const PROMPT_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Keyring {
    directory: TempDir,
    agent: Child,
}

impl Keyring {
    /// `ssh-add` asks on the terminal or through `SSH_ASKPASS`, and fails where it can do neither.
    pub fn unlock(files: &[PathBuf]) -> Option<Self> {
        let directory = tempfile::tempdir().ok()?;
        // The shell ends the agent when its stdin closes, which happens however this process ends.
        let script = r#"ssh-agent -D -a "$0/agent" & read -r _; kill $!; wait; rmdir "$0""#;
        let mut command = Command::new("/bin/sh");
        with_callers_file_limit(&mut command)
            .args(["-c", script])
            .arg(directory.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let keyring = Self { agent: detach_from_terminal(&mut command).spawn().ok()?, directory };
        let started = Deadline::after(Duration::from_secs(5));
        while UnixStream::connect(keyring.socket()).is_err() {
            std::thread::sleep(started.slice(Stage::Login).ok()? / 20);
        }
        let mut add = Command::new("ssh-add");
        with_callers_file_limit(&mut add).arg("-q").args(files).env("SSH_AUTH_SOCK", keyring.socket());
        match fs::File::open("/dev/tty") {
            Ok(terminal) => add.stdin(terminal).stdout(Stdio::null()),
            Err(_) => add.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()),
        };
        let (mut adding, deadline) = (add.spawn().ok()?, Deadline::after(PROMPT_TIMEOUT));
        while matches!(adding.try_wait(), Ok(None)) {
            match deadline.slice(Stage::Login) {
                Ok(slice) => std::thread::sleep(slice / 10),
                // SIGTERM lets ssh-add turn the terminal's echo back on.
                Err(_) => {
                    let _ = kill_process(Pid::from_child(&adding), Signal::TERM);
                    return None;
                }
            }
        }
        Some(keyring)
    }

    pub fn socket(&self) -> PathBuf {
        self.directory.path().join("agent")
    }
}

impl Drop for Keyring {
    fn drop(&mut self) {
        // Waiting closes the shell's stdin first.
        let _ = self.agent.wait();
    }
}
