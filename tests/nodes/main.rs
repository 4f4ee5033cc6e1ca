//! The commands that look at hardware without sending traffic.

mod ceiling;
mod cluster;
#[path = "../support/mod.rs"]
mod support;
