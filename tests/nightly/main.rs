//! Stored runs, regression, leaving jobs alone, and the report formats.

#[path = "../support/mod.rs"]
mod support;

mod browser;
mod desk;
mod formats;
mod history;
mod in_labs;
mod living_with_faults;
