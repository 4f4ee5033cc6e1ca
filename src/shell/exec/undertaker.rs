//! Ends a job's commands after this process was killed, and so could not end them itself.
//!
//! Each running command is noted in a file in memory. A shell waits on a pipe that closes however this process ends,
//! and then starts this program again to read the notes.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, Seek, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime};

use rayon::prelude::*;
use rustix::fs::{MemfdFlags, Mode, OFlags, fcntl_setfl, memfd_create, open};
use serde::{Deserialize, Serialize};

use super::Starter;
use crate::os::process::{detach_from_terminal, with_callers_file_limit};
use crate::remote::transport::{RemoteCommand, SshOptions, VerbatimCommand, kill_local};

/// The notes are its stdout, and this program its stderr: by name it might be replaced, or be called `pdsh`.
const WAIT_THEN_SERVE: &str = "read -r _; exec /proc/self/fd/3 agent undertaker 3<&2 <&1 >/dev/null 2>&1";

/// What it takes to end one command.
#[derive(Serialize, Deserialize)]
pub(super) enum Remains {
    Builtin { target: String, port: Option<u16>, pid: u32 },
    OpenSsh { pid: u32, arguments: Vec<OsString>, began: SystemTime },
    Local { pid: u32 },
}

#[derive(Serialize, Deserialize)]
enum Note {
    Options(SshOptions),
    Running(usize, Remains),
    Ended(usize),
}

pub(super) struct Undertaker {
    shell: Child,
    notes: File,
}

impl Undertaker {
    pub fn hire(options: &SshOptions) -> io::Result<Self> {
        let notes = File::from(memfd_create("running-commands", MemfdFlags::CLOEXEC)?);
        fcntl_setfl(&notes, OFlags::APPEND)?;
        let program = open("/proc/self/exe", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", WAIT_THEN_SERVE]).stdin(Stdio::piped()).stdout(notes.try_clone()?).stderr(program);
        let undertaker = Self { shell: detach_from_terminal(with_callers_file_limit(&mut shell)).spawn()?, notes };
        undertaker.note(&Note::Options(options.clone()));
        Ok(undertaker)
    }

    pub fn watch(&self, host: usize, remains: Remains) {
        self.note(&Note::Running(host, remains));
    }

    pub fn release(&self, host: usize) {
        self.note(&Note::Ended(host));
    }

    /// One write for each line keeps the threads' notes apart.
    fn note(&self, note: &Note) {
        if let Ok(line) = serde_json::to_string(note) {
            let _ = (&self.notes).write_all((line + "\n").as_bytes());
        }
    }
}

impl Drop for Undertaker {
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}

/// Ends every command that the notes on stdin show as running.
pub fn serve() -> io::Result<()> {
    let mut notes = io::BufReader::new(File::from(rustix::io::dup(io::stdin())?));
    notes.rewind()?;
    let (mut options, mut running) = (SshOptions::default(), HashMap::new());
    for note in notes.lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
        match note {
            Note::Options(given) => options = given,
            Note::Running(host, remains) => drop(running.insert(host, remains)),
            Note::Ended(host) => drop(running.remove(&host)),
        }
    }
    let threads = super::affordable_threads(running.len());
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().map_err(io::Error::other)?;
    let starter = Starter::new(options);
    pool.install(|| {
        Vec::from_iter(running).into_par_iter().with_max_len(1).for_each(|(_, remains)| remains.end(&starter))
    });
    Ok(())
}

impl Remains {
    /// Nobody is left to tell of a failure.
    fn end(self, starter: &Starter) {
        match self {
            Self::Builtin { target, port, pid } => {
                RemoteCommand { ssh: starter.client(port), host: target, pid }.kill();
            }
            Self::OpenSsh { pid, arguments, began } => {
                let age = began.elapsed().unwrap_or(Duration::ZERO);
                VerbatimCommand::new(pid, arguments, starter.options.connect_timeout).older_by(age).kill();
                kill_local(pid);
            }
            Self::Local { pid } => kill_local(pid),
        }
    }
}
