//! What is judged from the nodes' hardware.

mod ceiling;
mod cluster;
mod devices;
#[path = "../support/mod.rs"]
mod support;
