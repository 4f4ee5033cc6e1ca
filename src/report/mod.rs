//! Renders results for people and for other programs.

pub mod ceiling;
pub mod fabric;
pub mod probe;
pub mod starter_plan;
