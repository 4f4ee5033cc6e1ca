//! The node's CPUs, as far as this process may use them.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::Path;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::mpi::placement::CpuUnit;

pub fn allowed() -> io::Result<Vec<usize>> {
    let set = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect())
}

/// Limits the calling thread, and so the children that it starts from now on.
pub fn restrict_to(cpus: &[usize]) -> io::Result<()> {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|&cpu| set.set(cpu));
    Ok(sched_setaffinity(None, &set)?)
}

/// Sorts `cpus` into units, in hardware order. `sysfs` is /sys/devices/system/cpu.
pub fn units(sysfs: &Path, cpus: &[usize], unit: CpuUnit) -> Vec<Vec<usize>> {
    let mut units: BTreeMap<[usize; 4], Vec<usize>> = BTreeMap::new();
    for &cpu in cpus {
        let folder = sysfs.join(format!("cpu{cpu}"));
        let first_number =
            |file| fs::read_to_string(folder.join(file)).ok()?.split([',', '-', '\n']).next()?.parse().ok();
        let socket = first_number("topology/physical_package_id").unwrap_or(0);
        let core = first_number("topology/thread_siblings_list").unwrap_or(cpu);
        let mut entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        let numa =
            entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok()).unwrap_or(0);
        let place = match unit {
            CpuUnit::Socket => [socket, 0, 0, 0],
            CpuUnit::Numa => [0, numa, 0, 0],
            CpuUnit::Core => [socket, numa, core, 0],
            CpuUnit::Hwthread => [socket, numa, core, cpu],
        };
        units.entry(place).or_default().push(cpu);
    }
    units.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_follow_the_hardware_and_not_the_numbering() {
        // Two sockets of two cores of two threads, numbered across the sockets.
        let sysfs = tempfile::tempdir().unwrap();
        for cpu in 0..8 {
            let folder = sysfs.path().join(format!("cpu{cpu}"));
            fs::create_dir_all(folder.join(format!("node{}", cpu % 2))).unwrap();
            fs::create_dir_all(folder.join("topology")).unwrap();
            fs::write(folder.join("topology/physical_package_id"), format!("{}\n", cpu % 2)).unwrap();
            fs::write(folder.join("topology/thread_siblings_list"), format!("{},{}\n", cpu % 4, cpu % 4 + 4)).unwrap();
        }
        let all = [0, 1, 2, 3, 4, 5, 6, 7];
        assert_eq!(units(sysfs.path(), &all, CpuUnit::Core), [[0, 4], [2, 6], [1, 5], [3, 7]]);
        assert_eq!(units(sysfs.path(), &all, CpuUnit::Socket), [[0, 2, 4, 6], [1, 3, 5, 7]]);
        assert_eq!(units(sysfs.path(), &[1, 2], CpuUnit::Numa), [[2], [1]]);
        assert_eq!(units(sysfs.path(), &[0, 1, 4], CpuUnit::Hwthread), [[0], [4], [1]]);
    }
}
