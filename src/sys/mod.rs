//! Small services of the operating system.

pub mod account;
pub mod interrupt;
pub mod process;
