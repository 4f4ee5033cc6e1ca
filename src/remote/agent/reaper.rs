//! Leaves nothing that an agent started on its node, however the agent ends.
//!
//! An agent runs as the child of a reaper. Both adopt orphans, so a process stays their descendant even after it has
//! left its session and lost its parent. Whichever of the two outlives the other ends those descendants.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, PipeWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};
use signal_hook::consts::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::{emulate_default_handler, exit};

use super::processes;
use crate::os::lock;
use crate::os::process::{exited_child, fork};

/// The reaper's program name. It differs from the agent's, so that killing agents by name spares their reapers.
pub const NAME: &str = "node-reaper";
/// A process stuck in the kernel outlives SIGKILL, and is not waited for longer than this.
const PATIENCE: Duration = Duration::from_secs(2);

/// Set only in an agent. In any other process, this module touches no child.
static REAPER: OnceLock<Reaper> = OnceLock::new();

struct Reaper {
    pid: Pid,
    litter: Mutex<Litter>,
}

/// What to remove once the processes are gone.
struct Litter {
    paths: Vec<PathBuf>,
    /// Carries each path to the reaper, with a NUL after it. An empty path withdraws those before it.
    to_reaper: PipeWriter,
}

/// Turns this process into a reaper, and returns in its child, which is the agent. No thread may have been started.
///
/// The agent gets SIGTERM if the reaper dies, and must call [`sweep_if_orphaned`] on every way out.
pub fn start() -> io::Result<()> {
    let (pid, (from_agent, to_reaper)) = (process::getpid(), io::pipe()?);
    process::set_child_subreaper(Some(pid))?;
    if let Some(agent) = fork()? {
        drop(to_reaper);
        rustix::stdio::dup2_stdin(&from_agent)?;
        // Only the name is lost if this fails.
        let _ = Command::new("/proc/self/exe").arg0(NAME).arg(agent.as_raw_pid().to_string()).exec();
        return outlive(agent);
    }
    // One signal to a process group must not kill both.
    process::setpgid(None, None)?;
    process::set_child_subreaper(Some(process::getpid()))?;
    // The lowest descriptors are left for the agent's stream.
    let to_reaper = rustix::io::fcntl_dupfd_cloexec(to_reaper, 10)?.into();
    REAPER.get_or_init(|| Reaper { pid, litter: Mutex::new(Litter { paths: Vec::new(), to_reaper }) });
    Ok(process::set_parent_process_death_signal(Some(Signal::TERM))?)
}

/// The reaper's life: it passes signals on to the agent, cleans up after it, and then ends as the agent did.
pub fn outlive(agent: Pid) -> io::Result<()> {
    let mut signals = Signals::new([SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGTERM])?;
    let status = loop {
        if let Some(status) = status_of(agent)? {
            break status;
        }
        for signal in signals.wait().filter(|&signal| signal != SIGCHLD).filter_map(Signal::from_named_raw) {
            let _ = process::kill_process(agent, signal);
        }
    };
    end_descendants();
    let mut told = Vec::new();
    rustix::io::ioctl_fionbio(io::stdin(), true)?;
    let _ = io::stdin().read_to_end(&mut told);
    // What follows the last NUL is a part of a path, and may name another file.
    let paths = told.rsplit(|&byte| byte == 0).skip(1).take_while(|path| !path.is_empty());
    paths.for_each(|path| remove(OsStr::from_bytes(path).as_ref()));

    if let Some(signal) = status.terminating_signal() {
        let _ = emulate_default_handler(signal);
    }
    exit(status.exit_status().unwrap_or(1))
}

/// Collects every child that has exited, until it finds the agent among them.
fn status_of(agent: Pid) -> io::Result<Option<WaitStatus>> {
    while let Some((pid, status)) = process::wait(WaitOptions::NOHANG)? {
        if pid == agent {
            return Ok(Some(status));
        }
    }
    Ok(None)
}

/// Has a file or folder removed by the next sweep.
pub fn remove_later(path: &Path) {
    let Some(mut litter) = REAPER.get().map(|reaper| lock(&reaper.litter)) else { return };
    if !litter.paths.iter().any(|known| known == path) {
        litter.paths.push(path.to_owned());
        let _ = litter.to_reaper.write_all(&[path.as_os_str().as_bytes(), b"\0"].concat());
    }
}

/// Kills everything that the agent has started so far, and removes the files that it asked to have removed.
pub fn sweep() {
    let Some(mut litter) = REAPER.get().map(|reaper| lock(&reaper.litter)) else { return };
    end_descendants();
    if !litter.paths.is_empty() {
        litter.paths.drain(..).for_each(|path| remove(&path));
        let _ = litter.to_reaper.write_all(b"\0");
    }
}

/// For an agent that is about to end. While its reaper lives, it need not wait for the sweep.
pub fn sweep_if_orphaned() {
    if REAPER.get().is_some_and(|reaper| process::getppid() != Some(reaper.pid)) {
        sweep();
    }
}

/// Collects adopted processes that have exited, which would otherwise seem to live on. `own` is left for its owner.
pub fn collect_orphans(own: u32) {
    while let Some(orphan) = REAPER.get().and_then(|_| exited_child()).filter(|pid| pid.as_raw_pid() != own as i32) {
        let _ = process::waitpid(Some(orphan), WaitOptions::NOHANG);
    }
}

/// Kills in rounds, since a process may fork between being listed and being killed.
fn end_descendants() {
    let mut deadline = None;
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => continue,
            Ok(None) if deadline.is_none_or(|deadline| Instant::now() < deadline) => {}
            Ok(None) | Err(_) => return,
        }
        let descendants = processes::descendants().into_iter();
        // What runs as another user, as under sudo, takes no signal.
        if descendants.filter(|&pid| process::kill_process(pid, Signal::KILL).is_ok()).count() == 0 {
            return;
        }
        deadline.get_or_insert_with(|| Instant::now() + PATIENCE);
        thread::sleep(Duration::from_millis(2));
    }
}

fn remove(path: &Path) {
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}
