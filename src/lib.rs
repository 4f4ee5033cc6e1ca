//! Acceptance tests for RDMA fabrics. [`run`] carries out a plan, as `examples/drain.rs` shows.

#![deny(unsafe_code)]
// Fuzz builds leave out the entry points, so that only the parsers are compiled.
#![cfg_attr(fuzzing, allow(unused))]

// Shared by the wings.
mod graph;
mod hosts;
#[allow(unsafe_code)]
mod os;
mod output;
mod remote;
mod stats;
mod text;
mod units;

// The wings.
mod acceptance;
mod mpi;
mod shell;

// The entry points.
#[cfg(not(fuzzing))]
mod api;
#[cfg(not(fuzzing))]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;

pub use crate::acceptance::judge::finding::{
    Bound, Check, Code, Expected, Finding, Observed, Part, PartKind, Status, Value, Verdict,
};
#[cfg(not(fuzzing))]
pub use api::{PlanError, Report, run, serve_if_agent};
