//! Gets this binary onto a node and starts it as an agent. `install.sh` is the node's half.

mod advice;
mod dialogue;
mod over_ssh;

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use itertools::Itertools;

pub use dialogue::{Dialogue, LastWords, Lines, Step};
pub use over_ssh::{Greeted, await_greeting, start_over_ssh};

use crate::remote::transport::{Failure, Stage};

/// Whether a node has a stream to itself, or shares that of a Slurm step.
#[derive(Clone, Copy)]
pub enum Sharing {
    Own,
    Shared,
}

struct Binary {
    /// Its file name in a cache, which holds its hash.
    name: String,
    bytes: Vec<u8>,
}

/// The agent for each architecture, by `uname -m`.
pub struct Binaries(BTreeMap<String, Binary>);

impl Binaries {
    /// This program serves this machine's architecture, unless `named` has another for it.
    pub fn load(named: &BTreeMap<String, PathBuf>) -> Result<Self, Failure> {
        let here = rustix::system::uname().machine().to_string_lossy().into_owned();
        let own = (!named.contains_key(&here)).then_some((&here, Path::new("/proc/self/exe")));
        let files = named.iter().map(|(architecture, path)| (architecture, path.as_path())).chain(own);
        files.map(|(architecture, path)| Ok((architecture.clone(), Binary::read(path)?))).try_collect().map(Self)
    }

    /// The whole of what `sh` runs on a node.
    pub fn script(&self, sharing: Sharing, role: &str) -> String {
        let stream = match sharing {
            Sharing::Own => "own",
            Sharing::Shared => "shared",
        };
        let table = self.0.iter().map(|(architecture, binary)| {
            format!("{} {} {}", shlex::try_quote(architecture).unwrap_or_default(), binary.name, binary.bytes.len())
        });
        let code = include_str!("install.sh").lines().map(str::trim_start).filter(|line| !line.starts_with('#'));
        // `leave` is on the same line, so that a shell reading this from stdin never takes what follows for commands.
        format!("{}\nmain {stream} {role} {}; leave\n", code.format("\n"), table.format(" "))
    }

    /// The line that announces an architecture's binary, and the binary.
    pub fn offer(&self, architecture: &str) -> Option<(String, &[u8])> {
        let bytes = &self.0.get(architecture)?.bytes;
        Some((format!("{architecture} {}\n", bytes.len()), bytes))
    }
}

impl Binary {
    fn read(path: &Path) -> Result<Self, Failure> {
        let unreadable =
            |error| Failure::new(Stage::Local, format!("cannot read the agent {}: {error}", path.display()));
        let bytes = fs::read(path).map_err(unreadable)?;
        Ok(Self { name: format!("shakedown-{}", &blake3::hash(&bytes).to_hex()[..32]), bytes })
    }
}

/// Starts an agent on this machine, whichever name the program was called by.
pub fn local_command(role: &str) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg0("shakedown").args(["agent", role]);
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_agent_file_blames_no_node() {
        let failure = Binaries::load(&[("riscv64".to_owned(), "/nonexistent/agent".into())].into()).err().unwrap();
        assert!(!failure.blames_host() && failure.message.contains("/nonexistent/agent"), "{failure}");
    }
}
