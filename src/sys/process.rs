//! Limits and sessions of this process and its children.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, setsid};

/// Raises the open-file limit as far as allowed, and returns the limit now in force.
pub fn raise_open_file_limit() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Makes the child lead a session of its own, where it can neither prompt nor be hit by Ctrl-C.
pub fn detach_from_terminal(command: &mut Command) -> &mut Command {
    // SAFETY: `setsid` is async-signal-safe, and the closure allocates nothing.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) }
}

/// The process group of a live process. It is 0 for a kernel thread, on which rustix's `getpgid` panics.
pub fn group_of(pid: rustix::process::Pid) -> Option<i32> {
    // SAFETY: the call takes and returns plain numbers.
    Some(unsafe { libc::getpgid(pid.as_raw_pid()) }).filter(|&group| group >= 0)
}
