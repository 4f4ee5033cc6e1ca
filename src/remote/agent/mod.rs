//! What runs on a node.

pub mod channel;
pub mod processes;
pub mod reaper;
pub mod relay;
