//! The launcher as Hydra, Open MPI and Intel MPI are spoken to: by options, variables and parameter files.

mod hosts;
mod login;
mod options;
mod settings;
mod sources;
mod table;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use options::{Options, option_name};
use sources::Environment;

use super::request::Request;
use super::{Manner, execute};

const USAGE: &str = include_str!("usage.txt");

/// `name` is `mpiexec` or `mpirun`, and `arguments` are those after it.
pub fn main(name: &str, arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let words: VecDeque<_> = arguments.into_iter().collect();
    let about = match words.front().and_then(|first| option_name(first.to_str()?)) {
        Some("h" | "help") => format!("Usage: {name} {USAGE}"),
        Some("V" | "version") => format!("{name} (shakedown) {}\n", env!("CARGO_PKG_VERSION")),
        // 110 is what Open MPI gives.
        _ => return execute(parse(name, words, &env::vars_os().collect()), &Manner { name, timed_out: 110 }),
    };
    let _ = io::stdout().write_all(about.as_bytes());
    ExitCode::SUCCESS
}

/// Options win over settings, and some settings are among the options, so the command line is read twice.
fn parse(name: &str, words: VecDeque<OsString>, environment: &Environment) -> Result<Request, String> {
    let mut given = Options::new(name);
    given.read_command_line(words.clone())?;
    let mut options = Options::new(name);
    for setting in settings::in_force(sources::gather(&given.request, environment)?, &given) {
        setting.apply(&mut options)?;
    }
    options.read_command_line(words)?;
    options.finish(environment)
}
