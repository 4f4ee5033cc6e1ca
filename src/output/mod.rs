//! Labels, folds and prints many hosts' output.

mod folding;
pub mod gather;
mod host_lines;
mod labelled;
pub mod lines;
pub mod spool;
mod terminal;

pub use folding::{Folding, Style};
pub use host_lines::HostLines;
pub use terminal::{Console, complain};
