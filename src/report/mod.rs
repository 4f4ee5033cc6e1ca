//! Renders results for people and for other programs.

pub mod fabric;
