//! The node's processes, as /proc shows them.

use std::fs;

use itertools::Itertools;
use rustix::process::Pid;

use crate::os::process::group_of;

fn all() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

/// This process's children, theirs and so on, parents first.
pub fn descendants() -> Vec<Pid> {
    let mut children = all().filter_map(|pid| Some((parent_of(pid)?, pid))).into_group_map();
    let mut found = children.remove(&rustix::process::getpid()).unwrap_or_default();
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    found
}

fn parent_of(pid: Pid) -> Option<Pid> {
    Pid::from_raw(file(pid, "stat")?.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?)
}

/// The maps of every process in the wanted process groups, end to end.
pub fn memory_maps(wanted: impl Fn(i32) -> bool) -> String {
    all().filter(|&pid| group_of(pid).is_some_and(&wanted)).filter_map(|pid| file(pid, "maps")).collect()
}

fn file(pid: Pid, name: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{}/{name}", pid.as_raw_pid())).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
