//! The commands that look at hardware without sending traffic.

mod ceiling;
#[path = "../support/mod.rs"]
mod support;
