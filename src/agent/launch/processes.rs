//! The node's processes, as /proc shows them.

use std::fs;

use rustix::process::Pid;

use crate::sys::process::group_of;

pub fn all() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

pub fn is_child(pid: Pid) -> bool {
    let parent = file(pid, "stat").and_then(|stat| stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok());
    parent == Some(std::process::id())
}

/// The maps of every process in the wanted process groups, end to end.
pub fn memory_maps(wanted: impl Fn(i32) -> bool) -> String {
    all().filter(|&pid| group_of(pid).is_some_and(&wanted)).filter_map(|pid| file(pid, "maps")).collect()
}

fn file(pid: Pid, name: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{}/{name}", pid.as_raw_pid())).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
