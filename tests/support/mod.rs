//! What the tests of the binary share: labs to run it in, and deadlines to run it under.

// Each test crate compiles its own copy and uses only a part.
#![allow(dead_code, unused_imports)]

mod lab;
mod process;
mod slurm;

use std::io::Write;
use std::process::Command;
use std::time::{Duration, Instant};

pub use lab::Lab;
pub use process::{Outcome, Run, Running};
pub use slurm::SlurmLab;

pub const BINARY: &str = env!("CARGO_BIN_EXE_shakedown");

/// Long enough for anything that a test waits for on a loaded machine. Only a failing test uses it up.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// The binary, outside any lab.
pub fn shakedown() -> Command {
    isolated(BINARY)
}

/// A command that is blind to the developer's SSH agent, allocation and stored runs.
pub fn isolated(program: impl AsRef<std::ffi::OsStr>) -> Command {
    const PERSONAL: [&str; 6] = ["SSH_", "SLURM_", "XDG_", "SHAKEDOWN_", "PDSH_", "WCOLL"];
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if PERSONAL.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
    command.env("XDG_STATE_HOME", concat!(env!("CARGO_TARGET_TMPDIR"), "/state"));
    command
}

/// Says that the current test does not run, and why. In CI that is a failure.
pub fn skip(reason: &str) {
    assert!(std::env::var_os("CI").is_none_or(|value| value.is_empty()), "CI must skip no test, but this one {reason}");
    // The test runner would capture `eprintln!` and hide it.
    let line = format!("SKIPPED {}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Whether all these programs are installed. If not, the test is reported as skipped and should return.
pub fn has_programs(programs: &[&str]) -> bool {
    let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default());
    let missing = programs.iter().find(|name| !std::env::split_paths(&path).any(|folder| folder.join(name).exists()));
    missing.inspect(|name| skip(&format!("needs {name}, which scripts/test installs"))).is_none()
}

/// Whether this is root. If not, the test is reported as skipped and should return.
pub fn is_root() -> bool {
    let root = rustix::process::geteuid().is_root();
    if !root {
        skip("needs root");
    }
    root
}

/// Whether `holds` became true within `limit`.
pub fn eventually(limit: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while !holds() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}
