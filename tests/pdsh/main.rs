//! The parallel shell: pdsh, dshbak, pdcp and rpdcp by name, and `exec`, `gather`, `copy`, `hosts` and `link`.

#[path = "../support/mod.rs"]
mod support;

mod bad_input;
mod copy;
mod desk;
mod exec;
mod full_disk;
mod hosts;
mod original_bugs;
mod over_ssh;
mod running;
mod selection;
mod slurm;
