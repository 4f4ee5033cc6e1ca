//! A node's GPUs, as rows for `probe`.

use crate::acceptance::model::facts::{GpuTrial, Node};
use crate::acceptance::model::inventory::{FabricGpu, Inventory};
use crate::hosts::node::NodeId;
use crate::text::printable;

pub(super) const HEADER: [&str; 8] = ["GPU", "Model", "Driver", "PCIe", "Card", "GPUDirect", "ACS", "Ceiling"];

pub(super) fn rows(node: NodeId, nodes: &[Node], inventory: &Inventory) -> Vec<[String; 8]> {
    let own = &inventory.gpus[inventory.gpus.partition_point(|gpu| gpu.node < node)..];
    own.iter().take_while(|gpu| gpu.node == node).map(|gpu| row(gpu, nodes, inventory)).collect()
}

fn row(gpu: &FabricGpu, nodes: &[Node], inventory: &Inventory) -> [String; 8] {
    let (facts, seat) = (gpu.facts(nodes), gpu.seat.as_ref());
    let link = gpu.link.as_ref().map(|path| match path.supported {
        // The speed of a GPU that was not put to work is not known.
        _ if facts.working().is_none() => format!("x{}", path.slowest.lanes()),
        supported if supported == path.slowest => supported.to_string(),
        supported => format!("{} of {supported}", path.slowest),
    });
    let card = seat.map(|seat| {
        let (device, port) = inventory.ports[seat.port].facts(nodes);
        format!("{} ({})", device.port_label(port.number), seat.nearness)
    });
    let gpudirect = facts.trial.as_ref().map(|trial| match trial {
        GpuTrial::Worked(working) => working.gpudirect.map_or("none".to_owned(), |way| way.to_string()),
        GpuTrial::NoLibrary(_) => "no library".to_owned(),
        GpuTrial::NotGranted => "not granted".to_owned(),
        GpuTrial::Busy => "in use".to_owned(),
        GpuTrial::Unsupported => "unsupported".to_owned(),
        GpuTrial::Failed(_) => "driver failed".to_owned(),
    });
    let has = |acs| seat.is_some_and(|seat| seat.bridges.iter().any(|(_, redirects)| *redirects == acs));
    let acs = [(Some(true), "on"), (None, "needs root"), (Some(false), "off")].into_iter().find(|(acs, _)| has(*acs));
    [
        Some(facts.address.clone()),
        Some(facts.working().map_or(&facts.id, |working| &working.model).clone()),
        Some(
            facts
                .driver
                .as_deref()
                .map_or("none", |version| if version.is_empty() { "loaded" } else { version })
                .to_owned(),
        ),
        link,
        card,
        gpudirect,
        acs.map(|(_, word)| word.to_owned()),
        seat.filter(|seat| seat.nearness.is_direct()).and_then(|seat| Some(seat.ceiling?.rate().to_string())),
    ]
    .map(|cell| printable(cell.as_deref().unwrap_or("-")).into_owned())
}
