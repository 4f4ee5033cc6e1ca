//! Learns about the switches, live or from files: by itself for `fabric`, and around a run.

mod diags;
pub mod files;
mod inspection;
mod live;

pub use diags::Diags;
pub use inspection::{Inspection, Standard};
