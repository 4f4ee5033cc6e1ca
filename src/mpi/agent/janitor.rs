//! Keeps track of a job's process groups and files, and has them all swept away when it is dropped.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rustix::process::{self, Pid, Signal};

use crate::remote::agent::{processes, reaper};

#[derive(Default)]
pub struct Janitor {
    groups: BTreeSet<i32>,
}

impl Janitor {
    /// A new private folder in the first of `parents` that takes one.
    pub fn folder_in(&self, parents: impl IntoIterator<Item = PathBuf>) -> io::Result<PathBuf> {
        let create = |parent: PathBuf| {
            let private = fs::Permissions::from_mode(0o700);
            tempfile::Builder::new().prefix("shakedown-job.").permissions(private).tempdir_in(parent)
        };
        let folder =
            parents.into_iter().map(create).find_or_first(Result::is_ok).ok_or(io::ErrorKind::NotFound)??.keep();
        reaper::remove_later(&folder);
        Ok(folder)
    }

    pub fn watch_group(&mut self, leader: Pid) {
        self.groups.insert(leader.as_raw_pid());
    }

    /// Kills what is left of a group and forgets it, since its number may now be reused.
    pub fn end_group(&mut self, leader: Pid) {
        let _ = process::kill_process_group(leader, Signal::KILL);
        self.groups.remove(&leader.as_raw_pid());
    }

    pub fn signal_groups(&self, signal: Signal) {
        for leader in self.groups.iter().copied().filter_map(Pid::from_raw) {
            let _ = process::kill_process_group(leader, signal);
        }
    }

    /// MPICH 5 removes its shared memory only in `MPI_Finalize`, so this must come before ranks are ended.
    pub fn note_segments(&self) {
        if !self.groups.is_empty() {
            let maps = processes::memory_maps(|group| self.groups.contains(&group));
            mpich_segments(&maps).for_each(reaper::remove_later);
        }
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        self.note_segments();
        reaper::sweep();
    }
}

fn mpich_segments(maps: &str) -> impl Iterator<Item = &Path> {
    let paths = maps.lines().filter_map(|line| line.rsplit(' ').next());
    paths.filter(|path| path.starts_with("/dev/shm/mpich_")).map(Path::new)
}
