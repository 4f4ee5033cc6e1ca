//! Renders results for people and for other programs.

pub mod ceiling;
pub mod fabric;
mod figures;
pub mod findings;
mod heat_map;
mod look;
pub mod pair;
pub mod preview;
pub mod probe;
pub mod run;
pub mod starter_plan;

pub use look::Look;
