//! The generation of each switch chip and adapter chip.

use super::Device;
use crate::units::Speed;

/// Switch chips: the device id, how descriptions name them, and the slowest generation that they were sold as.
const SWITCH_CHIPS: [(u32, &[&str], Speed); 7] = [
    (0xbd36, &["Infiniscale-IV"], Speed::Qdr),
    (0xc738, &["SwitchX", ":SX6", ":MSX6"], Speed::Fdr10),
    (0xcb20, &["SwitchIB", ":MSB77"], Speed::Edr),
    (0xcf08, &[":MSB78"], Speed::Edr),
    (0xd2f0, &["Quantum Mellanox", ":MQM87"], Speed::Hdr),
    (0xd2f2, &["Quantum-2", ":MQM97"], Speed::Ndr),
    (0xd2f4, &["Quantum-3", ":Q32", ":Q34"], Speed::Xdr),
];

/// Adapter chips by device id, with the generation that most cards have.
const CARD_CHIPS: [(u32, Speed); 10] = [
    (0x673c, Speed::Qdr), // ConnectX-2
    (0x1003, Speed::Qdr), // ConnectX-3
    (0x1007, Speed::Qdr), // ConnectX-3 Pro
    (0x1011, Speed::Fdr), // Connect-IB
    (0x1013, Speed::Edr), // ConnectX-4
    (0x1017, Speed::Edr), // ConnectX-5
    (0x1019, Speed::Edr), // ConnectX-5 Ex
    (0x101b, Speed::Hdr), // ConnectX-6
    (0x1021, Speed::Ndr), // ConnectX-7
    (0x1023, Speed::Xdr), // ConnectX-8
];

impl Device {
    /// The generation of its chip, whatever its links run at.
    pub fn generation(&self) -> Option<Speed> {
        if !self.is_switch() {
            return CARD_CHIPS.iter().find(|(model, _)| self.model == Some(*model)).map(|&(_, speed)| speed);
        }
        let is_it = |(model, names, _): &&(u32, &[&str], Speed)| match self.model {
            Some(own) => own == *model,
            None => names.iter().any(|name| self.description.contains(name)),
        };
        SWITCH_CHIPS.iter().find(is_it).map(|&(.., speed)| speed)
    }
}
