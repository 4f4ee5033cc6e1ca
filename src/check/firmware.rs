//! Firmware versions, and whether the cards are all of one kind.

use itertools::Itertools;

use super::{Cluster, Notes, Port, distinct, fail, inconclusive, nodes_of, warn};
use crate::ceiling::Card;
use crate::facts::{DeviceFacts, DeviceKind};
use crate::finding::{Check, Finding, Status};
use crate::plan::{Firmware, Version};
use crate::tally::{Tally, grouped};

const UPDATE: &str = "update the card's firmware (mlxfwmanager, or the vendor's tool), then reset the card or reboot";

pub(super) fn check(cluster: &Cluster, notes: &mut Notes) {
    let mut compared = Vec::new();
    for port in cluster.ports() {
        match (&port.expect.firmware, Version::leading(&port.device.firmware)) {
            (Some(rule), _) if port.device.firmware.is_empty() => {
                let finding =
                    inconclusive(Check::Firmware, format!("the driver shows no firmware; the plan expects {rule}"));
                notes.blame(port, finding.advise("remove expect.firmware for these nodes"));
            }
            (None, _) if port.device.firmware.is_empty() => {}
            (None | Some(Firmware::Same), _) => compared.push(port),
            (Some(rule), version) => {
                against_rule(port, rule, version.as_ref()).into_iter().for_each(|f| notes.blame(port, f))
            }
        }
    }
    let board =
        |port: Port<'_>| (port.device.board_id.clone(), port.device.chip().to_owned(), port.expect.firmware.is_some());
    for ((board, _, is_planned), ports) in grouped(compared.into_iter().map(|port| (board(port), port))) {
        let status = if is_planned { Status::Fail } else { Status::Warn };
        let like = if board.is_empty() { "like cards".to_owned() } else { format!("cards of board {board}") };
        let odd = Finding::new(Check::Firmware, status, "firmware").advise(UPDATE);
        odd_ones_out(ports, |device| device.firmware.clone(), &odd, &like, notes);
    }
    let versions = distinct(cluster.ports().map(|port| &port.device.firmware).filter(|version| !version.is_empty()));
    if !versions.is_empty() {
        notes.held(Check::Firmware, versions);
    }
    hardware(cluster, notes);
}

fn against_rule(port: Port, rule: &Firmware, version: Option<&Version>) -> Option<Finding> {
    let (holds, planned) = match rule {
        Firmware::Exactly(planned) => (version.is_some_and(|version| version.is_within(planned)), planned),
        Firmware::AtLeast(planned) => (version >= Some(planned), planned),
        Firmware::Same => return None,
    };
    let message = format!("firmware is {}; the plan expects {rule}", port.device.firmware);
    if Card::of(&port.device.model).is_some() && version.and_then(Version::family) != planned.family() {
        let status = if holds { Status::Warn } else { Status::Fail };
        let finding = Finding::new(Check::Firmware, status, format!("{message}, which is another chip's numbering"));
        return Some(finding.advise("give each kind of card its own group, or expect `same`"));
    }
    (!holds).then(|| fail(Check::Firmware, message).advise(UPDATE))
}

fn hardware(cluster: &Cluster, notes: &mut Notes) {
    let cards =
        cluster.ports().filter(|port| port.device.kind != DeviceKind::Software && !port.device.chip().is_empty());
    // A plan that expects different links or slots already knows of the mix.
    let kind = |port: Port| (port.fabric.rail, port.expect.link.map(|link| link.to_string()), port.expect.pcie);
    let odd = warn(Check::Hardware, "the card").advise("compare with what was ordered");
    for ports in grouped(cards.clone().map(|port| (kind(port), port))).into_values() {
        odd_ones_out(ports, describe, &odd, "the others", notes);
    }
    let kinds = distinct(cards.map(|port| Card::name_of(port.device.chip())));
    if !kinds.is_empty() {
        notes.held(Check::Hardware, kinds);
    }
}

fn describe(device: &DeviceFacts) -> String {
    let details = [("revision", &device.revision), ("board", &device.board_id)];
    let details = details.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!(" {name} {value}"));
    format!("{}{}", Card::name_of(device.chip()), details.format(""))
}

/// Blames the ports whose `value` is not the commonest, or nobody if there is a tie. `odd`'s message names the value.
fn odd_ones_out(ports: Vec<Port>, value: fn(&DeviceFacts) -> String, odd: &Finding, like: &str, notes: &mut Notes) {
    let tally: Tally<_, _> = ports.into_iter().map(|port| (value(port.device), port)).collect();
    let saying = |message: String| Finding { message, ..odd.clone() };
    if tally.is_tied() {
        let sides = tally.0.iter().map(|(value, ports)| format!("{value} on {}", nodes_of(ports))).join("; ");
        notes.add(saying(format!("{} differs, with no majority: {sides}", odd.message)));
    } else if let [(usual, _), rest @ ..] = &tally.0[..] {
        for (value, port) in rest.iter().flat_map(|(value, ports)| ports.iter().map(move |port| (value, *port))) {
            notes.blame(port, saying(format!("{} is {value}; {like} mostly have {usual}", odd.message)));
        }
    }
}
