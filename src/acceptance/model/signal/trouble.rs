//! Why a link is down or slow, from the number that the firmware or the driver gives. Their texts vary by version.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    ShutByCommand,
    Unplugged,
    NoSignal,
    Negotiation,
    Training,
    EndsDisagree,
    RemoteFault,
    PoorSignal,
    CableMismatch,
    CableUnsupported,
    SpeedDegraded,
    TooHot,
    PowerBudget,
    ModuleFault,
    Internal,
    Unknown,
}

impl Trouble {
    /// From `monitor_opcode` in NVIDIA's register descriptions. `None` for no issue, and for no information yet.
    pub fn of_opcode(opcode: u64) -> Option<Self> {
        Some(match opcode {
            0 | 128 | 1023 => return None,
            1 | 1033 | 1034 | 1054 => Self::ShutByCommand,
            2..=4 | 38 | 39 | 69 => Self::Negotiation,
            5..=8 | 62..=66 => Self::Training,
            9..=13 => Self::EndsDisagree,
            14 => Self::RemoteFault,
            15 | 17 | 42 | 48 | 49 | 52 | 70 => Self::PoorSignal,
            16 | 24..=32 => Self::CableMismatch,
            34 | 35 => Self::SpeedDegraded,
            18 | 19 | 22 | 23 | 50 | 55 => Self::Internal,
            57 | 60 => Self::NoSignal,
            1024 => Self::Unplugged,
            1025 | 1027..=1029 => Self::CableUnsupported,
            1030 => Self::TooHot,
            1032 | 1035 | 1040 => Self::PowerBudget,
            1026 | 1031 | 1042..=1048 | 1050..=1053 => Self::ModuleFault,
            _ => Self::Unknown,
        })
    }

    /// From the kernel's `ethtool_link_ext_state`.
    pub fn of_extended_state(state: u64) -> Self {
        match state {
            0 => Self::Negotiation,
            1 => Self::Training,
            2 => Self::EndsDisagree,
            3 => Self::PoorSignal,
            4 => Self::Unplugged,
            5 | 6 => Self::CableUnsupported,
            7 => Self::Internal,
            8 => Self::PowerBudget,
            9 => Self::TooHot,
            10 => Self::ModuleFault,
            _ => Self::Unknown,
        }
    }
}
