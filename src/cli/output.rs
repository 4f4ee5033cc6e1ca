//! How the commands that judge print their result and end.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use serde::Serialize;

use super::shell::complain;
use crate::finding::Verdict;
use crate::report::Look;

const USUAL_WIDTH: u16 = 120;
const WIDEST: u16 = 160;

pub fn look() -> Look {
    let width = console::Term::stdout().size_checked().map_or(USUAL_WIDTH, |(_, columns)| columns.min(WIDEST));
    Look { colour: console::colors_enabled(), width }
}

pub fn print(text: &str) -> io::Result<()> {
    to_stdout(|out| out.write_all(text.as_bytes()))
}

/// A reader that has seen enough and closed the pipe is no error, and nor is a terminal that was lost.
pub fn to_stdout(render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    match buffered(io::stdout().lock(), render) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EPIPE | libc::EIO)) => Ok(()),
        result => result.map_err(|error| cannot_write("to stdout", &error)),
    }
}

pub fn buffered(out: impl Write, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    render(&mut out).and_then(|()| out.flush())
}

pub fn write_json(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    out.write_all(b"\n")
}

pub fn cannot_write(place: impl Display, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {place}: {error}"))
}

/// The exit code of a verdict, or 2 once the error has been printed.
pub fn exit(outcome: Result<Verdict, impl Display>) -> ExitCode {
    ExitCode::from(match outcome {
        Ok(Verdict::Pass) => 0,
        Ok(Verdict::Fail) => 1,
        Ok(Verdict::Incomplete) => 3,
        Err(error) => {
            complain("shakedown", error);
            2
        }
    })
}
