//! Which nodes.

pub mod flags;
pub mod hostset;
pub mod node;
pub mod targets;
