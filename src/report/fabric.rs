//! The fabric's shape, for a terminal.

use std::fmt::Write;

use itertools::Itertools;

use crate::text::printable;
use crate::topology::Summary;
use crate::topology::wording::count;

pub fn summary(summary: &Summary) -> String {
    let Summary { switches, adapters, links, switch_links, .. } = *summary;
    let size = [count(switches, "switch"), count(adapters, "adapter"), count(links, "cable")].join(", ");
    let speeds = summary.speeds.iter().sorted_by_key(|&(_, &cables)| std::cmp::Reverse(cables));
    let ratios = summary.leaves.iter().filter_map(|leaf| leaf.oversubscription);
    let rows = [
        ("Fabric", Some(format!("{size} ({switch_links} between switches)"))),
        ("Links", Some(speeds.map(|(link, cables)| format!("{cables} at {link}")).join(", "))),
        ("Tiers", tiers(&summary.tiers)),
        ("Hosts per leaf", range(summary.leaves.iter().map(|leaf| leaf.hosts), |hosts| hosts.to_string())),
        ("Uplinks per leaf", range(summary.leaves.iter().map(|leaf| leaf.uplinks), |uplinks| uplinks.to_string())),
        ("Oversubscription", range(ratios, |ratio| format!("{ratio:.2}:1"))),
    ];
    let managers = summary.subnet_managers.iter().map(|manager| {
        let place = format!("{} on {} (LID {}, priority {})", manager.state, manager.on, manager.lid, manager.priority);
        ("Subnet manager", Some(place))
    });
    let mut text = String::new();
    for (title, value) in rows.into_iter().chain(managers) {
        if let Some(value) = value {
            let _ = writeln!(text, "{title:<18}{}", printable(&value));
        }
    }
    text
}

fn tiers(widths: &[usize]) -> Option<String> {
    let tier = |(height, switches)| match ["leaf", "spine", "core"].get(height) {
        Some(role) => count(switches, &format!("{role} switch")),
        None => format!("{switches} in tier {}", height + 1),
    };
    (!widths.is_empty())
        .then(|| format!("{}: {}", widths.len(), widths.iter().copied().enumerate().map(tier).join(", ")))
}

fn range<T: PartialOrd + Clone>(values: impl Iterator<Item = T>, show: impl Fn(T) -> String) -> Option<String> {
    let (least, most) = values.minmax().into_option()?;
    Some([show(least), show(most)].into_iter().dedup().join(" to "))
}
