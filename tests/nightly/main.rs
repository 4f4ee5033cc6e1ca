//! Stored runs, regression, leaving jobs alone, and the report formats.

#[path = "../support/mod.rs"]
mod support;

mod browser;
mod desk;
mod diff;
mod formats;
mod gone;
mod history;
mod in_labs;
mod living_with_faults;
mod records;
mod retests;
mod worklist;
