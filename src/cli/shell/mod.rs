//! What the parallel shell's commands share, native and drop-in: printing, folding and signals.

mod folding;
mod labelled;
mod lines;
mod outdir;
mod report;
mod signals;
mod terminal;

use std::fmt::Display;
use std::process::ExitCode;

pub use folding::{Folding, Style, heading};
pub use lines::Lines;
pub use report::{Layout, Report};
pub use signals::{CtrlC, supervise};
pub use terminal::Console;

use crate::text::printable;

/// Whatever keeps a command from starting.
pub type Refusal = Box<dyn std::error::Error>;

/// The exit status of a native command that got as far as it could.
pub fn exit_status(outcome: Result<u8, Refusal>) -> ExitCode {
    const BAD_USAGE: u8 = 2;
    ExitCode::from(outcome.unwrap_or_else(|error| {
        complain("shakedown", error);
        BAD_USAGE
    }))
}

/// Unlike `eprintln!`, this survives a closed stderr.
pub fn complain(speaker: &str, message: impl Display) {
    let line = format!("{speaker}: {}\n", printable(&message.to_string()));
    let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
}
