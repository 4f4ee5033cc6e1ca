//! What every agent needs on its node: a channel to the controller, and a reaper.

pub mod channel;
pub mod processes;
pub mod reaper;
pub mod relay;
