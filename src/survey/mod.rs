//! Learns about the switches, live or from files: by itself for `fabric`, and around a run.
//!
//! `collect` runs the tools and reads the files, and gives what is in `observed`. `judge` does no I/O, and turns that
//! into the map and the findings.

mod collect;
mod judge;
mod observed;

pub use collect::{Access, Agents, Shell, StandIn, Tools, before_run, files, inspect};
pub use judge::{Closing, Inspection, Opening};
pub use observed::{CounterReading, Files, Live, ToolError};

use crate::model::Scope;
pub use crate::workload::SwitchRequest as Request;
