//! The facts about a node that belong to no device.

use std::path::Path;

use super::{numbered, text};
use crate::acceptance::model::facts::{Memlock, NodeFacts};
use crate::units::Bytes;

pub fn read(root: &Path) -> NodeFacts {
    let proc = root.join("proc");
    let kernel = |file| text(&proc.join("sys/kernel"), file).unwrap_or_default();
    let slurmd = numbered::<u32>(&proc).find(|(_, process)| text(process, "comm").is_some_and(|name| name == "slurmd"));
    NodeFacts {
        host_name: kernel("hostname"),
        kernel: kernel("osrelease"),
        boot_id: kernel("random/boot_id"),
        architecture: std::env::consts::ARCH.to_owned(),
        memlock: memlock(&proc.join("self")).map(|(soft, _)| soft),
        // Jobs lose slurmd's capabilities, and can raise their limit as far as its hard one.
        slurmd_memlock: slurmd.and_then(|(_, process)| memlock(&process)).map(|(_, hard)| hard),
        ..NodeFacts::default()
    }
}

/// A process's soft and hard limits.
fn memlock(process: &Path) -> Option<(Memlock, Memlock)> {
    let limits = text(process, "limits")?;
    let line = limits.lines().find_map(|line| line.strip_prefix("Max locked memory"))?;
    let mut limits = line.split_whitespace().map_while(|word| match word {
        "unlimited" => Some(Memlock::Unlimited),
        bytes => bytes.parse().ok().map(|bytes| Memlock::Limited(Bytes(bytes))),
    });
    limits.next().zip(limits.next())
}
