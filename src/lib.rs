//! Acceptance tests for RDMA fabrics. [`run`] carries out a plan, as `examples/drain.rs` shows.
//!
//! Modules are listed by layer, and each uses only the layers above its own.

#![deny(unsafe_code)]
// Fuzz builds leave out the entry points, so that only the parsers are compiled.
#![cfg_attr(fuzzing, allow(unused))]

// Values: no I/O.
mod event;
mod evidence;
mod facts;
mod finding;
mod graph;
mod hostset;
mod node;
mod pipe;
mod tally;
mod text;
mod units;

// Logic: pure functions.
mod addressing;
mod ceiling;
mod check;
mod gather;
mod inventory;
mod judge;
mod judgement;
mod meter;
mod model;
mod placement;
mod plan;
mod pmi;
mod protocol;
mod record;
mod regression;
mod report;
mod schedule;
mod topology;
mod waiver;
mod workload;

// System: the only `unsafe`.
mod clock;
mod fabric_files;
mod history;
mod lines;
#[allow(unsafe_code)]
mod pmix;
mod spool;
mod store;
#[allow(unsafe_code)]
mod sys;
mod sysfs;
mod targets;
mod transport;
#[allow(unsafe_code)]
mod verbs;

// Remote: never prints.
mod agent;
mod deploy;
mod fleet;
mod simulate;

// Workflows: emit events.
mod copy;
mod exec;
mod launch;
mod run;
mod survey;

// Edge: alone parses flags, prints and picks exit codes.
#[cfg(not(fuzzing))]
mod api;
#[cfg(not(fuzzing))]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;

#[cfg(not(fuzzing))]
pub use api::{PlanError, Report, run, serve_if_agent};
pub use finding::{Bound, Check, Code, Expected, Finding, Observed, Part, PartKind, Status, Value, Verdict};
