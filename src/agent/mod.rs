//! What runs on a node.

pub mod channel;
pub mod exec;
pub mod launch;
pub mod measure;
mod processes;
pub mod reaper;
pub mod relay;
