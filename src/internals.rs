//! The private parsers, for the targets in tests/fuzz. Nothing here is promised.

pub mod hostset {
    pub use crate::hostset::*;
}

pub mod pmi {
    pub use crate::node::NodeId;
    pub use crate::pmi::*;
}

pub mod protocol {
    pub use crate::protocol::*;
}

pub mod topology {
    pub use crate::topology::*;
}

pub mod units {
    pub use crate::units::*;
}

pub use crate::targets::genders::Genders;
