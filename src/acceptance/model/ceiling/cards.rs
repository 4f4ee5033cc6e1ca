//! What is known of NVIDIA's chips, since sysfs does not say which links a card supports.

use crate::units::{Lanes, Link, Speed};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Card {
    pub name: &'static str,
    /// The InfiniBand link of the slowest card that is sold with this chip.
    pub at_least: Option<Link>,
}

impl Card {
    /// From the model in sysfs, such as `MT4123`.
    pub fn of(model: &str) -> Option<Self> {
        let link = |lanes, speed| Some(Link { lanes: Lanes(lanes), speed });
        let (name, at_least) = match model {
            "MT25204" | "MT25208" => ("InfiniHost III", None),
            "MT26428" => ("ConnectX-2", link(4, Speed::Qdr)),
            "MT4099" => ("ConnectX-3", link(4, Speed::Qdr)),
            "MT4103" => ("ConnectX-3 Pro", link(4, Speed::Qdr)),
            "MT4113" => ("Connect-IB", link(4, Speed::Fdr)),
            "MT4115" => ("ConnectX-4", link(4, Speed::Fdr)),
            "MT4117" => ("ConnectX-4 Lx", None),
            "MT4119" | "MT4121" => ("ConnectX-5", link(4, Speed::Edr)),
            "MT4123" => ("ConnectX-6", link(2, Speed::Hdr)),
            "MT4125" => ("ConnectX-6 Dx", None),
            "MT4129" => ("ConnectX-7", link(4, Speed::Hdr)),
            "MT4131" => ("ConnectX-8", link(4, Speed::Ndr)),
            "MT41692" => ("BlueField-3", None),
            _ => return None,
        };
        Some(Self { name, at_least })
    }

    /// The name that people know, or else the model itself.
    pub fn name_of(model: &str) -> &str {
        Self::of(model).map_or(model, |card| card.name)
    }
}
