//! Launches an MPI job.

pub mod agent;
pub mod command;
pub mod launch;
pub mod placement;
pub mod pmi;
#[allow(unsafe_code)]
pub mod pmix;
pub mod protocol;
