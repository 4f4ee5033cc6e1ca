//! How `devices` and `rails` name ports.

use std::fmt;
use std::str::FromStr;

use regex::Regex;

use super::OneOrMany;
use crate::acceptance::model::facts::{DeviceFacts, PortFacts};
use crate::units::serde_as_text;

pub type DeviceChoice = OneOrMany<DevicePattern>;

/// A device name, PCI address or network interface, which may hold `*` and end in `:PORT`. Commas separate several.
#[derive(Clone, Debug)]
pub struct DevicePattern {
    text: String,
    regex: Regex,
}

impl DeviceChoice {
    pub fn matches(&self, device: &DeviceFacts, port: &PortFacts) -> bool {
        self.iter().any(|pattern| pattern.matches(device, port))
    }
}

impl DevicePattern {
    pub fn matches(&self, device: &DeviceFacts, port: &PortFacts) -> bool {
        let address = device.pci.as_ref().map(|pci| pci.address.as_str());
        // lspci leaves out the usual domain.
        let short_address = address.and_then(|address| address.strip_prefix("0000:"));
        let netdevs = port.gids.iter().filter_map(|gid| gid.netdev.as_deref());
        let mut names = [Some(device.name.as_str()), address, short_address].into_iter().flatten().chain(netdevs);
        names.any(|name| self.regex.is_match(name) || self.regex.is_match(&format!("{name}:{}", port.number)))
    }
}

impl FromStr for DevicePattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refusal = || format!("\"{text}\" names no device; write it like mlx5_0, mlx5_0:1, mlx5_* or 0000:3b:00.0");
        let names: Vec<_> = text.split(',').map(str::trim).collect();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.:*".contains(c);
        if names.iter().any(|name| name.is_empty() || !name.chars().all(is_plain)) {
            return Err(refusal());
        }
        let choices = names.join("|").replace('.', r"\.").replace('*', ".*");
        let regex = Regex::new(&format!("(?i)^(?:{choices})$")).map_err(|_| refusal())?;
        Ok(Self { text: text.trim().to_owned(), regex })
    }
}

impl PartialEq for DevicePattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Display for DevicePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

serde_as_text!(DevicePattern, "a device such as mlx5_0, mlx5_0:1 or 0000:3b:00.0");
