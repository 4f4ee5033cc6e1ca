//! The PCI side of a card: its path to the root port, and cards that no driver has brought up.

use std::fs;
use std::path::Path;

use itertools::Itertools;

use super::{entries, hex, link_name, text};
use crate::acceptance::model::facts::{DeviceFacts, IdleCard, PciFacts, PciHop};
use crate::units::PcieLink;

const MELLANOX: u32 = 0x15b3;

/// `None` when the device is not on a PCI bus.
pub fn read(device: &Path) -> Option<PciFacts> {
    let device = device.canonicalize().ok()?;
    // A sub-function hangs below its PCI function.
    let (function, address) = device.ancestors().take(2).find_map(|dir| Some((dir, address(dir)?)))?;
    // A virtual function has no link of its own.
    let physical = function.join("physfn").canonicalize().ok();
    let card = physical.as_deref().unwrap_or(function);
    Some(PciFacts {
        address,
        id: id(function).unwrap_or_default(),
        virtual_function: physical.is_some() || function != device,
        path: card.ancestors().map_while(hop).collect(),
        max_payload: fs::read(card.join("config")).ok().and_then(|config| max_payload(&config)),
    })
}

/// NVIDIA marks the chip that manages NVSwitches in the vital product data of some of its functions. Only root can read it.
pub fn is_nvswitch_bridge(function: &Path) -> bool {
    const MARK: &[u8] = b"SMDL=SW_MNG";
    let Ok(function) = function.canonicalize() else { return false };
    let is_marked = |dir: &Path| {
        !dir.join("physfn").exists()
            && fs::read(dir.join("vpd")).is_ok_and(|vpd| vpd.windows(MARK.len()).any(|bytes| bytes == MARK))
    };
    hex(&function, "vendor") == Some(MELLANOX)
        && !function.join("physfn").exists()
        && (0..8).any(|number| is_marked(&function.with_extension(number.to_string())))
}

/// The directory's name, if it is like `0000:3b:00.0`.
fn address(dir: &Path) -> Option<String> {
    let name = dir.file_name()?.to_str()?;
    let (domain, bus, slot, function) = name.split([':', '.']).collect_tuple()?;
    [domain, bus, slot, function].iter().all(|part| u32::from_str_radix(part, 16).is_ok()).then(|| name.to_owned())
}

pub(super) fn id(function: &Path) -> Option<String> {
    Some(format!("{:04x}:{:04x}", hex(function, "vendor")?, hex(function, "device")?))
}

pub(super) fn hop(dir: &Path) -> Option<PciHop> {
    let link = |which| {
        let speed = text(dir, format!("{which}_link_speed"))?;
        let lanes = text(dir, format!("{which}_link_width"))?.parse().ok()?;
        PcieLink::from_gigatransfers(speed.split(' ').next()?.parse().ok()?, lanes)
    };
    Some(PciHop { address: address(dir)?, current: link("current"), max: link("max") })
}

/// Walks the capability list to the Device Control register.
fn max_payload(config: &[u8]) -> Option<u32> {
    const FIRST_CAPABILITY: usize = 0x34;
    const PCI_EXPRESS: u8 = 0x10;
    const DEVICE_CONTROL: usize = 8;
    const MOST_CAPABILITIES: usize = 48;
    let pointer = |at: usize| config.get(at).map(|&to| usize::from(to & !3)).filter(|&to| to != 0);
    let express = std::iter::successors(pointer(FIRST_CAPABILITY), |&at| pointer(at + 1))
        .take(MOST_CAPABILITIES)
        .find(|&at| config.get(at) == Some(&PCI_EXPRESS))?;
    Some(128 << (config.get(express + DEVICE_CONTROL)? >> 5)).filter(|&bytes| bytes <= 4096)
}

pub fn idle_cards(root: &Path, devices: &[DeviceFacts]) -> Vec<IdleCard> {
    // Bonded ports leave one device for the whole card, so a card counts as up if any of its functions is.
    let is_up = |card: &IdleCard| devices.iter().flat_map(|device| &device.pci).any(|pci| pci.slot() == card.slot());
    let functions = entries(&root.join("sys/bus/pci/devices")).into_iter();
    let cards = functions.filter_map(|(address, dir)| rdma_card(address, &dir)).filter(|card| !is_up(card));
    cards.dedup_by(|a, b| a.slot() == b.slot()).collect()
}

fn rdma_card(address: String, dir: &Path) -> Option<IdleCard> {
    const ETHERNET: u32 = 0x0200;
    /// What a ConnectX-3 that can do either protocol calls itself.
    const OTHER_NETWORK: u32 = 0x0280;
    const INFINIBAND_OR_FABRIC: [u32; 3] = [0x0207, 0x0208, 0x0c06];
    let class = hex(dir, "class")? >> 8;
    let ethernet = class == ETHERNET;
    let is_mellanox_nic = (ethernet || class == OTHER_NETWORK) && hex(dir, "vendor")? == MELLANOX;
    if !is_mellanox_nic && !INFINIBAND_OR_FABRIC.contains(&class) {
        return None;
    }
    let driver = link_name(&dir.join("driver"));
    let is_for_guests = dir.join("physfn").exists() || driver.as_ref().is_some_and(|name| name.contains("vfio"));
    (!is_for_guests && (ethernet || !is_nvswitch_bridge(dir))).then_some(IdleCard {
        address,
        id: id(dir)?,
        ethernet,
        driver,
    })
}
