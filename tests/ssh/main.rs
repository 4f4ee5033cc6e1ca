//! How nodes are reached: real SSH servers, the agent's cache, faults in mid-run, and Slurm.

mod cache;
mod faults;
mod host_keys;
mod log;
mod logins;
mod refusals;
mod servers;
mod settings;
mod site;
mod slurm;
#[path = "../support/mod.rs"]
mod support;
