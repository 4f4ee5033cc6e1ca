//! Ends a command on a host.
//!
//! Closing a channel leaves its command running, and SSH's own signal request is refused by old servers and under
//! `ForceCommand`. So each command first reports its process id, and a second login kills it.

use std::process::Command;
use std::time::Duration;

use super::stream::SHORT_OUTPUT;
use super::{CommandEnd, Deadline, Ssh, Stream};

const KILL_SCRIPT: &str = include_str!("kill.sh");
const MARKER: &str = "shakedown-pid=";
/// The marker, the longest process id and a newline.
const MARKER_LINE: usize = MARKER.len() + 11;

/// `command`, after a prefix that means the same to sh, csh and fish.
///
/// If the client has already gone, nobody could end the command, so it is not started.
pub fn reporting_pid(command: &str) -> String {
    format!("/bin/sh -c 'trap : PIPE; echo {MARKER}$PPID || kill -9 $PPID'; {command}")
}

/// A command that is running on a host.
#[derive(Clone)]
pub struct RemoteCommand {
    pub ssh: Ssh,
    pub host: String,
    pub pid: u32,
}

impl RemoteCommand {
    /// Sends SIGTERM to it and its children, and SIGKILL a second later. Returns whether that could be done.
    pub fn kill(&self) -> bool {
        let deadline = self.ssh.time_to_clean_up();
        let shell = self.ssh.start_within(&self.host, "exec /bin/sh", deadline);
        let is_gone =
            shell.is_ok_and(|shell| run_kill_script(shell, &format!("end_tree {}", self.pid), deadline.renewed(2)));
        tracing::info!(
            node = self.host,
            "a second login {} the command",
            if is_gone { "ended" } else { "could not end" }
        );
        is_gone
    }
}

/// Ends a process on this machine in the same way, though it is not our child.
pub fn kill_local(pid: u32) {
    const PATIENCE: Duration = Duration::from_secs(30);
    if let Ok(shell) = Stream::local(&mut Command::new("/bin/sh")) {
        run_kill_script(shell, &format!("end_tree {pid}"), Deadline::after(PATIENCE));
    }
}

/// Has a shell on a host make one call to kill.sh. Returns whether the command is gone.
pub(super) fn run_kill_script(mut shell: Stream, call: &str, deadline: Deadline) -> bool {
    shell.send(format!("{KILL_SCRIPT}\n{call}\n").as_bytes());
    matches!(shell.collect(deadline, SHORT_OUTPUT), Ok((CommandEnd::Exited(0), _)))
}

/// Takes the reported process id out of a command's stdout. Start-up files may print before it.
pub struct PidFilter {
    pub ssh: Ssh,
    host: String,
    pid: Option<u32>,
    held: Vec<u8>,
}

impl PidFilter {
    pub fn new(ssh: &Ssh, host: &str) -> Self {
        Self { ssh: ssh.clone(), host: host.to_owned(), pid: None, held: Vec::new() }
    }

    pub fn command(&self) -> Option<RemoteCommand> {
        Some(RemoteCommand { ssh: self.ssh.clone(), host: self.host.clone(), pid: self.pid? })
    }

    /// Filters `stdout[fresh..]`, holding back an unfinished line's end unless this is the `last` of it.
    pub fn strip(&mut self, stdout: &mut Vec<u8>, fresh: usize, last: bool) {
        if self.pid.is_some() {
            return;
        }
        self.held.extend(stdout.drain(fresh..));
        self.pid = take_pid(&mut self.held);
        let unfinished = self.held.iter().rev().take(MARKER_LINE).take_while(|&&byte| byte != b'\n').count();
        let kept = if last || self.pid.is_some() { 0 } else { unfinished };
        stdout.extend(self.held.drain(..self.held.len() - kept));
    }
}

fn take_pid(text: &mut Vec<u8>) -> Option<u32> {
    let start = memchr::memmem::find(text, MARKER.as_bytes())?;
    let end = start + text[start..].iter().position(|&byte| byte == b'\n')?;
    // To `kill`, -0 and -1 mean far more than one group.
    let pid = str::from_utf8(&text[start + MARKER.len()..end]).ok()?.parse().ok().filter(|&pid| pid > 1)?;
    text.drain(start..=end);
    Some(pid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_takes_no_signal_is_not_reported_as_gone() {
        let (_running, pid) = Stream::detached(Command::new("sleep").arg("600")).unwrap();
        let end = |preamble: &str| {
            let shell = Stream::local(&mut Command::new("/bin/sh")).unwrap();
            run_kill_script(shell, &format!("{preamble}end_tree {pid}"), Deadline::after(Duration::from_secs(180)))
        };
        assert!(!end("kill() { false; }; "));
        assert!(end(""));
    }

    #[test]
    fn the_marker_is_removed_however_the_output_is_split() {
        let text = b"motd\nno newlineshakedown-pid=4242\nhello";
        for size in 1..=text.len() {
            let mut filter = PidFilter::new(&Ssh::new(&Default::default()), "node");
            let mut stdout = Vec::new();
            for piece in text.chunks(size) {
                let fresh = stdout.len();
                stdout.extend(piece);
                filter.strip(&mut stdout, fresh, false);
            }
            assert_eq!((filter.pid, stdout.as_slice()), (Some(4242), &b"motd\nno newlinehello"[..]));
        }
    }

    #[test]
    fn ids_that_would_signal_everything_are_ignored() {
        assert_eq!(take_pid(&mut b"shakedown-pid=1\n".to_vec()), None);
        assert_eq!(take_pid(&mut b"shakedown-pid=0\n".to_vec()), None);
    }
}
