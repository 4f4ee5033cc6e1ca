//! Runs the tools and reads the files. Nothing here judges.

mod diags;
pub mod files;
mod live;
mod places;

pub use diags::{Agents, Shell, StandIn};
pub use live::{Tools, inspect};
pub use places::{Access, before_run};
