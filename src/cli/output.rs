//! How the commands that judge print their result and end.

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use serde::Serialize;

use crate::finding::Verdict;

/// Prints `text` and writes `value` where `--json` says. With `--json -` the JSON takes the text's place.
pub fn show(text: &str, value: &impl Serialize, json: Option<&Path>) -> io::Result<()> {
    let Some(path) = json else { return print(text) };
    let json = serde_json::to_string_pretty(value)? + "\n";
    if path == Path::new("-") {
        return print(&json);
    }
    print(text)?;
    fs::write(path, json).map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}

/// A reader that has seen enough and closed the pipe is no error.
pub fn print(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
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
