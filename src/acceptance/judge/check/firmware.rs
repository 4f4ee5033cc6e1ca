//! Firmware versions, and whether the cards are all of one kind.

use itertools::Itertools;

use super::{Cluster, Notes, Port, distinct, nodes_of};
use crate::acceptance::judge::finding::{Bound, Code, Finding, Status, Value};
use crate::acceptance::model::ceiling::Card;
use crate::acceptance::model::facts::{DeviceFacts, DeviceKind};
use crate::acceptance::plan::{Firmware, Version};
use crate::stats::{Tally, grouped};

pub(super) fn check(cluster: &Cluster, notes: &mut Notes) {
    let mut compared = Vec::new();
    for port in cluster.ports() {
        match (&port.expect.firmware, Version::leading(&port.device.firmware)) {
            (Some(rule), _) if port.device.firmware.is_empty() => {
                let message = format!("the driver shows no firmware; the plan expects {rule}");
                notes.blame(port, Finding::of(Code::FirmwareUnknown, Status::Inconclusive, message));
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
    for ((board, chip, is_planned), ports) in grouped(compared.into_iter().map(|port| (board(port), port))) {
        let status = if is_planned { Status::Fail } else { Status::Warn };
        let like = if board.is_empty() { "like cards".to_owned() } else { format!("cards of board {board}") };
        let odd = Finding::of(Code::FirmwareDiffers, status, "firmware");
        let tie =
            Finding::of(Code::FirmwareMixed, status, "firmware").about(if board.is_empty() { chip } else { board });
        odd_ones_out(ports, |device| device.firmware.clone(), [&odd, &tie], &like, notes);
    }
    let versions = distinct(cluster.ports().map(|port| &port.device.firmware).filter(|version| !version.is_empty()));
    if !versions.is_empty() {
        notes.held(Code::FirmwareHeld, versions);
    }
    hardware(cluster, notes);
}

fn against_rule(port: Port, rule: &Firmware, version: Option<&Version>) -> Option<Finding> {
    let (holds, bound, planned): (_, fn(Value) -> Bound, _) = match rule {
        Firmware::Exactly(planned) => (version.is_some_and(|own| own.is_within(planned)), Bound::Equal, planned),
        Firmware::AtLeast(planned) => (version >= Some(planned), Bound::AtLeast, planned),
        Firmware::Same => return None,
    };
    let is_other_chip = Card::of(&port.device.model).is_some() && version.and_then(Version::family) != planned.family();
    let (code, remark) = match is_other_chip {
        true => (Code::FirmwareOtherChip, ", which is another chip's numbering"),
        false if holds => return None,
        false => (Code::FirmwareWrong, ""),
    };
    let message = format!("firmware is {}; the plan expects {rule}{remark}", port.device.firmware);
    let status = if holds { Status::Warn } else { Status::Fail };
    Some(Finding::of(code, status, message).with_names(&port.device.firmware, bound, planned))
}

fn hardware(cluster: &Cluster, notes: &mut Notes) {
    let cards =
        cluster.ports().filter(|port| port.device.kind != DeviceKind::Software && !port.device.chip().is_empty());
    // A plan that expects different links or slots already knows of the mix.
    let kind = |port: Port| (port.fabric.rail, port.expect.link.map(|link| link.to_string()), port.expect.pcie);
    let [odd, tie] =
        [Code::HardwareDiffers, Code::HardwareMixed].map(|code| Finding::of(code, Status::Warn, "the card"));
    for ports in grouped(cards.clone().map(|port| (kind(port), port))).into_values() {
        odd_ones_out(ports, describe, [&odd, &tie], "the others", notes);
    }
    let kinds = distinct(cards.map(|port| Card::name_of(port.device.chip())));
    if !kinds.is_empty() {
        notes.held(Code::HardwareHeld, kinds);
    }
}

fn describe(device: &DeviceFacts) -> String {
    let details = [("revision", &device.revision), ("board", &device.board_id)];
    let details = details.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!(" {name} {value}"));
    format!("{}{}", Card::name_of(device.chip()), details.format(""))
}

/// Gives `odd` for each port whose `value` is not the commonest, or else one `tie`. Their messages name the value.
fn odd_ones_out(
    ports: Vec<Port>,
    value: fn(&DeviceFacts) -> String,
    forms: [&Finding; 2],
    like: &str,
    notes: &mut Notes,
) {
    let [odd, tie] = forms;
    let tally: Tally<_, _> = ports.into_iter().map(|port| (value(port.device), port)).collect();
    if tally.is_tied() {
        let sides = tally.0.iter().map(|(value, ports)| format!("{value} on {}", nodes_of(ports))).join("; ");
        notes.add(Finding { message: format!("{} differs, with no majority: {sides}", tie.message), ..tie.clone() });
    } else if let [(usual, _), rest @ ..] = &tally.0[..] {
        for (value, port) in rest.iter().flat_map(|(value, ports)| ports.iter().map(move |port| (value, *port))) {
            let message = format!("{} is {value}; {like} mostly have {usual}", odd.message);
            notes.blame(port, Finding { message, ..odd.clone() }.with_names(value, Bound::Equal, usual));
        }
    }
}
