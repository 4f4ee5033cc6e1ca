//! What runs on a node.

pub mod channel;
pub mod relay;
