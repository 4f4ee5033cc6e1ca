//! The YAML plan: which nodes to test, what to expect of them, and which tests to run.

mod pairs;
mod suite;

pub use pairs::{Pairs, Sample};
pub use suite::*;
