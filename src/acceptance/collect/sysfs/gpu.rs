//! A node's GPUs, and the ACS settings of the bridges between them and its cards.

use std::fs;
use std::path::Path;

use itertools::Itertools;

use super::{entries, hex, link_name, pci, text};
use crate::acceptance::model::facts::{GpuFacts, GpuVendor, NodeFacts, PciHop};

const FUNCTIONS: &str = "sys/bus/pci/devices";

/// `facts` must already have its devices.
pub fn with_gpus(facts: NodeFacts, root: &Path) -> NodeFacts {
    let gpus = gpus(root);
    let cards = facts.devices.iter().flat_map(|device| &device.pci).map(|pci| &pci.path).filter(|_| !gpus.is_empty());
    let bridges = gpus.iter().map(|gpu| &gpu.path).chain(cards).flat_map(|path| path.iter().skip(1));
    let acs = bridges.map(|bridge| &bridge.address).unique().filter_map(|address| {
        Some((address.clone(), redirects(&fs::read(root.join(FUNCTIONS).join(address).join("config")).ok()?)?))
    });
    NodeFacts { acs: acs.collect(), gpus, ..facts }
}

pub fn gpus(root: &Path) -> Vec<GpuFacts> {
    let found = entries(&root.join(FUNCTIONS)).into_iter().filter_map(|(address, dir)| gpu(root, address, &dir));
    found.sorted_by(|a, b| a.address.cmp(&b.address)).collect()
}

/// The links above a device as they are now.
pub fn path(root: &Path, address: &str) -> Vec<PciHop> {
    let dir = root.join(FUNCTIONS).join(address).canonicalize().unwrap_or_default();
    dir.ancestors().map_while(pci::hop).collect()
}

fn gpu(root: &Path, address: String, dir: &Path) -> Option<GpuFacts> {
    const DISPLAY: u32 = 0x03;
    /// AMD's Instinct MI300 and later.
    const ACCELERATOR: u32 = 0x12;
    let class = hex(dir, "class").map(|class| class >> 16).filter(|class| [DISPLAY, ACCELERATOR].contains(class))?;
    let vendor = match hex(dir, "vendor")? {
        0x10de if class == DISPLAY => GpuVendor::Nvidia,
        0x1002 => GpuVendor::Amd,
        _ => return None,
    };
    // `radeon` drives the console of old servers.
    let is_for_others = link_name(&dir.join("driver")).is_some_and(|name| name.contains("vfio") || name == "radeon");
    if is_for_others || dir.join("physfn").exists() {
        return None;
    }
    let module = root.join("sys/module").join(vendor.module());
    Some(GpuFacts {
        vendor,
        id: pci::id(dir)?,
        path: path(root, &address),
        numa_node: text(dir, "numa_node").and_then(|node| node.parse().ok()),
        driver: module.exists().then(|| text(&module, "version").unwrap_or_default()),
        trial: None,
        address,
    })
}

/// Walks the extended capabilities to the ACS control word. `None` where they cannot be read.
fn redirects(config: &[u8]) -> Option<bool> {
    const FIRST_EXTENDED: usize = 0x100;
    const MOST_CAPABILITIES: usize = 480;
    const ACS: u32 = 0x000d;
    /// Of requests, and of completions.
    const REDIRECT: u32 = 0b1100;
    let word = |at: usize| Some(u32::from_le_bytes(*config.get(at..)?.first_chunk()?));
    word(FIRST_EXTENDED)?;
    let next = |&at: &usize| Some((word(at)? >> 20) as usize & !3).filter(|&next| next >= FIRST_EXTENDED);
    let mut capabilities = std::iter::successors(Some(FIRST_EXTENDED), next).take(MOST_CAPABILITIES);
    let acs = capabilities.find(|&at| word(at).is_some_and(|header| header & 0xffff == ACS));
    Some(acs.and_then(|at| word(at + 4)).is_some_and(|registers| registers >> 16 & REDIRECT != 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(words: &[(usize, u32)]) -> Vec<u8> {
        let mut config = vec![0; 4096];
        words.iter().for_each(|&(at, word)| config[at..at + 4].copy_from_slice(&word.to_le_bytes()));
        config
    }

    #[test]
    fn acs_is_found_along_the_list_and_unknown_to_users() {
        let with = |control: u32| config(&[(0x100, 1 | 0x170 << 20), (0x170, 0xd), (0x174, 0x5f | control << 16)]);
        assert_eq!([0x1d, 0].map(|control| redirects(&with(control))), [Some(true), Some(false)]);
        assert_eq!(redirects(&with(0x1d)[..64]), None);
        assert_eq!(redirects(&config(&[(0x100, 1 | 0x100 << 20)])), Some(false), "a list that loops");
        assert_eq!(redirects(&[0xff; 4096]), Some(false), "a bridge that is gone");
    }
}
