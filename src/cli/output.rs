//! How the commands that judge print their result and end.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::Serialize;

use crate::finding::Verdict;
use crate::report::Look;

const USUAL_WIDTH: u16 = 120;
const WIDEST: u16 = 160;

#[derive(clap::Args)]
pub struct JsonArgs {
    /// Write the result as JSON; - is stdout, and then the table is left out
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
}

impl JsonArgs {
    /// So that a long run does not end with nowhere to put its result. An existing file is left as it is.
    pub fn check_writable(&self) -> io::Result<()> {
        let Some(path) = self.json.as_deref().filter(|path| *path != Path::new("-")) else { return Ok(()) };
        let outcome = match File::create_new(path) {
            Ok(_) => fs::remove_file(path),
            Err(_) if path.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            // Opening a named pipe would end its reader.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && !path.is_file() => Ok(()),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                File::options().write(true).open(path).map(drop)
            }
            Err(error) => Err(error),
        };
        outcome.map_err(|error| about(path, &error))
    }
}

pub fn look() -> Look {
    let width = console::Term::stdout().size_checked().map_or(USUAL_WIDTH, |(_, columns)| columns.min(WIDEST));
    Look { colour: console::colors_enabled(), width }
}

pub fn about(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}

/// Prints `text` and writes `value` where `--json` says. With `--json -` the JSON takes the text's place.
pub fn show(text: &str, value: &impl Serialize, json: Option<&Path>) -> io::Result<()> {
    let Some(path) = json else { return print(text) };
    if path == Path::new("-") {
        return unless_closed(write_json(io::stdout().lock(), value));
    }
    // The file comes first, since the terminal may be gone.
    let written = File::create(path).and_then(|file| write_json(file, value)).map_err(|error| about(path, &error));
    print(text).and(written)
}

pub fn write_json(out: impl Write, value: &impl Serialize) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    serde_json::to_writer_pretty(&mut out, value)?;
    out.write_all(b"\n").and_then(|()| out.flush())
}

pub fn print(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    unless_closed(out.write_all(text.as_bytes()).and_then(|()| out.flush()))
}

/// A reader that has seen enough and closed the pipe is no error, and nor is a terminal that was lost.
pub fn unless_closed(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EPIPE | libc::EIO)) => Ok(()),
        result => result,
    }
}

/// The exit code of a verdict, or 2 once the error has been printed.
pub fn exit(outcome: Result<Verdict, impl Display>) -> ExitCode {
    ExitCode::from(match outcome {
        Ok(Verdict::Pass) => 0,
        Ok(Verdict::Fail) => 1,
        Ok(Verdict::Incomplete) => 3,
        Err(error) => {
            eprintln!("shakedown: {error}");
            2
        }
    })
}
