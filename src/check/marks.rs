//! Whether the hardware can deliver the plan's rate at all.

use super::{Cluster, Notes, Port, fail};
use crate::ceiling::{Ceiling, data_rate};
use crate::finding::{Check, Finding};
use crate::inventory::Unreachable;
use crate::plan::Expect;
use crate::tally::grouped;
use crate::units::{LinkSpec, Mtu, Rate, RateMark};

pub(super) fn check(cluster: &Cluster, notes: &mut Notes) {
    let mut impossible = Vec::new();
    for port in cluster.ports() {
        let (Some(rate), Some(ceiling)) = (planned_rate(port.expect), port.fabric.ceiling) else { continue };
        let is_explained = port.fabric.link_shortfall.is_some() || port.fabric.pcie_shortfall.is_some();
        match port.fabric.unreachable_mark {
            Some(Unreachable::EveryPort) => impossible.push((rate.to_string(), (rate, ceiling, is_explained))),
            Some(Unreachable::ThisPort) if !is_explained => notes.blame(port, too_small(cluster, port, rate, &ceiling)),
            Some(Unreachable::ThisPort) => {}
            None => notes.held(Check::Plan, "the hardware can deliver the plan's rate"),
        }
    }
    for ports in grouped(impossible).into_values() {
        let best = ports.iter().max_by(|a, b| a.1.possible().0.total_cmp(&b.1.possible().0));
        let Some(&(rate, ceiling, is_explained)) = best else { continue };
        let message = format!(
            "no node can deliver the plan's {rate}: {}; rates are judged against the ceiling instead",
            limit(rate, &ceiling).1
        );
        let cure =
            "lower expect.bandwidth or write it as a share, such as 90%; `shakedown ceiling` shows the arithmetic";
        let first = if is_explained { "clear the link and PCIe failures first; if this remains, " } else { "" };
        notes.add(fail(Check::Plan, message).advise(format!("{first}{cure}")));
    }
}

fn planned_rate(expect: &Expect) -> Option<&Rate> {
    match expect.bandwidth.as_ref()? {
        RateMark::Rate(rate) => Some(rate),
        RateMark::OfCeiling(_) => None,
    }
}

/// The check whose subject keeps a port from `rate`, and how.
fn limit(rate: &Rate, ceiling: &Ceiling) -> (Check, String) {
    let most = ceiling.possible();
    let most = rate.in_same_unit(most).map_or(most.to_string(), |same| format!("{most} ({same})"));
    let link_alone = Ceiling { pcie: None, ..*ceiling };
    match (ceiling.pcie, ceiling.link) {
        (Some(pcie), _) if ceiling.possible() < link_alone.possible() => {
            (Check::Pcie, format!("PCIe {pcie} allows at most {most}"))
        }
        _ if (Ceiling { mtu: Mtu::LARGEST, ..link_alone }).possible() >= rate.gbps() => {
            (Check::Mtu, format!("{} at an MTU of {} allows at most {most}", ceiling.link, ceiling.mtu))
        }
        (_, LinkSpec::InfiniBand(link)) if link.nominal_rate() > link.data_rate() => {
            let (shown, carried) = (link.nominal_rate().0, data_rate(ceiling.link));
            (Check::LinkSpeed, format!("{link} is sold as {shown} Gb/s, carries {carried} and allows at most {most}"))
        }
        (_, link) => (Check::LinkSpeed, format!("{link} allows at most {most}")),
    }
}

fn too_small(cluster: &Cluster, port: Port, rate: &Rate, ceiling: &Ceiling) -> Finding {
    let (mut check, why) = limit(rate, ceiling);
    // Next to ports of the same speed that do reach the rate, it is lanes that this one lacks.
    let is_wider = |other: Port| {
        let links = other.facts.link.zip(port.facts.link).filter(|_| other.fabric.unreachable_mark.is_none());
        links.is_some_and(|(other, own)| other.speed == own.speed && other.lanes > own.lanes)
    };
    if check == Check::LinkSpeed && matches!(ceiling.link, LinkSpec::InfiniBand(_)) && cluster.ports().any(is_wider) {
        check = Check::LinkWidth;
    }
    let cure = match check {
        Check::Pcie => "check the slot's settings in the BIOS, or move the card to a faster slot",
        Check::Mtu => "raise the MTU",
        _ => "check the cable and the switch port",
    };
    fail(check, format!("{why}; the plan expects {rate}"))
        .advise(format!("give these nodes a group with its own rate if that is intended; otherwise {cure}"))
}
