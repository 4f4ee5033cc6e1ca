//! Learns about the switches, live or from files: by itself for `fabric`, and around a run.

mod closing;
mod diags;
pub mod files;
mod inspection;
mod live;
mod opening;
mod saved;

pub use diags::Diags;
pub use inspection::{Inspection, Standard};
pub use opening::{Scope, Survey};
pub use saved::Saved;
