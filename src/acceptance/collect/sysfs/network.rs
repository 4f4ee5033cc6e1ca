//! What the IP stack knows about the interfaces behind RoCE ports.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::Path;

use itertools::Itertools;

use super::text;

pub struct Network {
    ipv4_routes: String,
    ipv6_addresses: String,
}

impl Network {
    pub fn read(root: &Path) -> Self {
        Self {
            ipv4_routes: text(root, "proc/net/route").unwrap_or_default(),
            ipv6_addresses: text(root, "proc/net/if_inet6").unwrap_or_default(),
        }
    }

    pub fn prefix_length(&self, netdev: &str, ip: IpAddr) -> Option<u8> {
        match ip {
            IpAddr::V4(ip) => self.ipv4_routes.lines().filter_map(|route| on_link_prefix(route, netdev, ip)).max(),
            IpAddr::V6(ip) => self.ipv6_addresses.lines().find_map(|line| {
                let (address, _, length) = line.split_whitespace().next_tuple()?;
                let address = Ipv6Addr::from_bits(u128::from_str_radix(address, 16).ok()?);
                u8::from_str_radix(length, 16).ok().filter(|_| address == ip)
            }),
        }
    }
}

/// The prefix length of a route that reaches `ip` through `netdev` with no gateway.
fn on_link_prefix(route: &str, netdev: &str, ip: Ipv4Addr) -> Option<u8> {
    let (interface, destination, gateway, _, _, _, _, mask) = route.split_whitespace().next_tuple()?;
    // The kernel prints addresses as they lie in memory.
    let address = |hex| u32::from_str_radix(hex, 16).ok().map(|raw| Ipv4Addr::from(raw.to_ne_bytes()));
    let mask = address(mask).filter(|mask| !mask.is_unspecified())?;
    (interface == netdev && address(gateway)?.is_unspecified() && ip & mask == address(destination)?)
        .then(|| mask.to_bits().count_ones() as u8)
}
