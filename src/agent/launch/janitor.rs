//! Leaves nothing of a job on the node, even if the agent is killed.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{ChildStdin, Command, Stdio};
use std::time::{Duration, Instant};

use itertools::Itertools;
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::processes;

/// Notes groups and folders, and deals with them when its stdin closes.
const DEPUTY: &str = r#"
started= ended=' '
while read -r kind what; do
    case $kind in
        started) started="$started $what" ;;
        ended) ended="$ended$what " ;;
        folder) set -- "$@" "$what" ;;
    esac
done
for group in $started; do
    case $ended in *" $group "*) ;; *) kill -s KILL -- "-$group" ;; esac
done
rm -rf -- "$@""#;

/// A process stuck in the kernel outlives SIGKILL, and is not waited for longer than this.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Janitor {
    /// A shell that outlives a killed agent.
    deputy: ChildStdin,
    deputy_id: Pid,
    groups: BTreeSet<i32>,
    folders: Vec<PathBuf>,
    segments: BTreeSet<PathBuf>,
}

impl Janitor {
    pub fn hire() -> io::Result<Self> {
        // Whatever leaves its rank's process group then still ends up as a child of the agent.
        process::set_child_subreaper(Some(process::getpid()))?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", DEPUTY]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut child = shell.process_group(0).spawn()?;
        let deputy = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self {
            deputy,
            deputy_id: Pid::from_child(&child),
            groups: BTreeSet::new(),
            folders: Vec::new(),
            segments: BTreeSet::new(),
        })
    }

    /// A new private folder in the first of `parents` that takes one.
    pub fn folder_in(&mut self, parents: impl IntoIterator<Item = PathBuf>) -> io::Result<PathBuf> {
        let create = |parent: PathBuf| {
            let private = fs::Permissions::from_mode(0o700);
            tempfile::Builder::new().prefix("shakedown-job.").permissions(private).tempdir_in(parent)
        };
        // The deputy reads lines, and must never take a part of a path for a whole one.
        let plain = parents.into_iter().filter(|parent| parent.to_str().is_some_and(|path| !path.contains('\n')));
        let folder = plain.map(create).find_or_first(Result::is_ok).ok_or(io::ErrorKind::NotFound)??.keep();
        self.tell_deputy(&format!("folder {}\n", folder.display()));
        self.folders.push(folder.clone());
        Ok(folder)
    }

    pub fn watch_group(&mut self, leader: Pid) {
        self.groups.insert(leader.as_raw_pid());
        self.tell_deputy(&format!("started {}\n", leader.as_raw_pid()));
    }

    /// Kills what is left of a group and forgets it, since its number may now be reused.
    pub fn end_group(&mut self, leader: Pid) {
        let _ = process::kill_process_group(leader, Signal::KILL);
        self.groups.remove(&leader.as_raw_pid());
        self.tell_deputy(&format!("ended {}\n", leader.as_raw_pid()));
    }

    pub fn signal_groups(&self, signal: Signal) {
        for leader in self.groups.iter().copied().filter_map(Pid::from_raw) {
            let _ = process::kill_process_group(leader, signal);
        }
    }

    /// MPICH 5 removes its shared memory only in `MPI_Finalize`, so this must come before ranks are ended.
    pub fn note_segments(&mut self) {
        if !self.groups.is_empty() {
            self.segments.extend(mpich_segments(&processes::memory_maps(|group| self.groups.contains(&group))));
        }
    }

    fn tell_deputy(&mut self, line: &str) {
        let _ = self.deputy.write_all(line.as_bytes());
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        self.note_segments();
        self.signal_groups(Signal::KILL);
        self.segments.iter().for_each(|segment| drop(fs::remove_file(segment)));
        self.folders.iter().for_each(|folder| drop(fs::remove_dir_all(folder)));
        if processes::is_child(self.deputy_id) {
            let _ = process::kill_process(self.deputy_id, Signal::KILL);
            let _ = process::waitpid(Some(self.deputy_id), WaitOptions::empty());
        }
        kill_children();
    }
}

fn mpich_segments(maps: &str) -> impl Iterator<Item = PathBuf> {
    maps.lines()
        .filter_map(|line| line.rsplit(' ').next())
        .filter(|path| path.starts_with("/dev/shm/mpich_"))
        .map(PathBuf::from)
}

/// Each round of killing makes orphans, which become children for the next.
fn kill_children() {
    let deadline = Instant::now() + PATIENCE;
    while let (Ok(reaped), true) = (process::wait(WaitOptions::NOHANG), Instant::now() < deadline) {
        if reaped.is_none() {
            for child in processes::all().filter(|&pid| processes::is_child(pid)) {
                let _ = process::kill_process(child, Signal::KILL);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}
