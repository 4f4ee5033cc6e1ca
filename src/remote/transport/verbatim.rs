//! A command that goes out through the system's `ssh` exactly as written, since it may be for a switch or a forced
//! command.
//!
//! It cannot report its process id. A second login finds it by the client's port, which sshd puts in its environment.

use std::ffi::OsString;
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use super::remote::run_kill_script;
use super::{Deadline, Stream};

/// However long connecting may take, a dead host must not hold up Ctrl-C for longer than this.
const LONGEST_LOGIN: Duration = Duration::from_secs(30);
/// For the script itself.
const TIME_TO_END: Duration = Duration::from_secs(3);

pub struct VerbatimCommand {
    ssh_pid: u32,
    arguments: Vec<OsString>,
    began: Instant,
    patience: Duration,
}

impl VerbatimCommand {
    /// For an `ssh` that has just been started with these arguments before its command.
    pub fn new(ssh_pid: u32, arguments: Vec<OsString>, connect_timeout: Duration) -> Self {
        Self { ssh_pid, arguments, began: Instant::now(), patience: connect_timeout.min(LONGEST_LOGIN) + TIME_TO_END }
    }

    /// For an `ssh` that was in fact started this long ago.
    pub fn older_by(self, age: Duration) -> Self {
        Self { began: self.began.checked_sub(age).unwrap_or(self.began), ..self }
    }

    /// Returns false if the command was not found, as behind a proxy, NAT or a shared connection.
    pub fn kill(&self) -> bool {
        let Some((port, is_connecting)) = connection(self.ssh_pid) else { return false };
        if is_connecting {
            return true;
        }
        let Ok((shell, _)) = Stream::detached(Command::new("ssh").args(&self.arguments).arg("/bin/sh")) else {
            return false;
        };
        let max_age = (self.began.elapsed() + self.patience).as_secs() + 1;
        let deadline = Deadline::after(self.patience).uninterruptible();
        run_kill_script(shell, &format!("end_login {port} {max_age}"), deadline)
    }
}

/// The local port of a process's TCP connection, and whether the host has yet to answer it.
fn connection(pid: u32) -> Option<(u16, bool)> {
    const SYN_SENT: &str = "02";
    let links = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten().flat_map(|fd| fs::read_link(fd.path()));
    let inodes: Vec<String> =
        links.filter_map(|link| Some(link.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.to_owned())).collect();
    let tables =
        ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/{pid}/net/{table}")).unwrap_or_default());
    let (local, state) = tables.iter().flat_map(|table| table.lines()).find_map(|line| {
        let mut fields = line.split_whitespace();
        let (local, state, inode) = (fields.nth(1)?, fields.nth(1)?, fields.nth(5)?);
        inodes.iter().any(|own| own == inode).then_some((local, state))
    })?;
    Some((u16::from_str_radix(local.rsplit(':').next()?, 16).ok()?, state == SYN_SENT))
}
