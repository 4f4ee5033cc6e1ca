//! The links between a card and its root port, reduced to what limits it.

use super::pcie_data_rate;
use crate::acceptance::model::facts::{DeviceFacts, PciFacts, PciHop};
use crate::units::PcieLink;

#[derive(Clone, Debug, PartialEq)]
pub struct PciePath {
    pub slowest: PcieLink,
    /// The bridge at which the slowest link lies, unless it is the card's own.
    pub bridge: Option<String>,
    /// What the slowest link would be if each had trained at the best that both its ends support.
    pub supported: PcieLink,
    pub card_supports: Option<PcieLink>,
}

impl PciePath {
    /// `None` when the card's own link is unknown, as in many virtual machines: their bridges' figures are made up.
    pub fn of(device: &DeviceFacts) -> Option<Self> {
        Self::along(&device.pci.as_ref()?.path)
    }

    /// `path` holds a device, and then the bridges above it.
    pub fn along(path: &[PciHop]) -> Option<Self> {
        let card = path.first().filter(|card| card.current.is_some())?;
        let links = path.chunks(2).filter_map(|ends| Some((ends, trained(ends)?)));
        let by_rate = |a: &PcieLink, b: &PcieLink| pcie_data_rate(*a).0.total_cmp(&pcie_data_rate(*b).0);
        let (ends, slowest) = links.clone().min_by(|a, b| by_rate(&a.1, &b.1))?;
        Some(Self {
            slowest,
            bridge: (ends[0].address != card.address).then(|| ends[0].address.clone()),
            supported: links.map(|(ends, trained)| both_support(ends).unwrap_or(trained)).min_by(by_rate)?,
            card_supports: card.max,
        })
    }

    /// Each link of the path, with the slot at its lower end.
    pub fn links(pci: &PciFacts) -> impl Iterator<Item = (&str, PcieLink)> {
        pci.path.chunks(2).filter_map(|ends| Some((ends[0].slot(), trained(ends)?)))
    }
}

fn trained(ends: &[PciHop]) -> Option<PcieLink> {
    ends.iter().filter(|end| !is_emulated(end)).filter_map(|end| end.current).reduce(lesser)
}

fn both_support(ends: &[PciHop]) -> Option<PcieLink> {
    match ends {
        [lower, upper] if !is_emulated(upper) => Some(lesser(lower.max?, upper.max?)),
        _ => None,
    }
}

fn lesser(a: PcieLink, b: PcieLink) -> PcieLink {
    PcieLink::new(a.generation().min(b.generation()), a.lanes().min(b.lanes())).unwrap_or(a)
}

/// Hypervisors' bridges claim the least that PCIe allows. Believing them would set marks that anything passes.
fn is_emulated(hop: &PciHop) -> bool {
    hop.max == PcieLink::new(1, 1)
}
