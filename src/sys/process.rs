//! Limits and sessions of this process and its children.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, setsid};

/// The open-file limit that this process was started with, once it has been raised.
static CALLERS_FILE_LIMIT: OnceLock<Rlimit> = OnceLock::new();

/// Raises the open-file limit as far as allowed, and returns the limit now in force.
///
/// From then on, every child has to be started [`with_callers_file_limit`].
pub fn raise_open_file_limit() -> u64 {
    let maximum = CALLERS_FILE_LIMIT.get_or_init(|| getrlimit(Resource::Nofile)).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    open_file_limit()
}

pub fn open_file_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Keeps our raised limit from the child. Programs that use `select` break above 1024, and `srun` passes its limit on.
pub fn with_callers_file_limit(command: &mut Command) -> &mut Command {
    let Some(&limit) = CALLERS_FILE_LIMIT.get().filter(|limit| limit.current != limit.maximum) else { return command };
    // SAFETY: the closure makes one system call, and allocates nothing.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) }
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
