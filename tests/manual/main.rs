//! The manual is true: its plans, commands, links and examples are taken from the files and tried.

#[path = "../support/mod.rs"]
mod support;

mod commands;
mod desk;
mod examples;
mod links;
mod mistakes;
mod pages;
mod plans;
