//! The three ways to start a host's command.

use std::collections::HashMap;
use std::ffi::OsString;
use std::process::Command;
use std::sync::Mutex;
use std::time::SystemTime;

use super::undertaker::Remains;
use crate::os::lock;
use crate::remote::transport::{Failure, Ssh, SshOptions, Stage, Stream, VerbatimCommand};

pub enum Invocation {
    /// Through our own transport, to `[user@]host`.
    Builtin { target: String, port: Option<u16>, command: String },
    /// As `ssh ARGUMENTS COMMAND`, with nothing added to either.
    OpenSsh { arguments: Vec<OsString>, command: Vec<OsString> },
    /// On this machine, with no shell.
    Local { program: OsString, arguments: Vec<OsString> },
}

/// Starts commands, and reads the SSH configuration only if one needs it.
pub struct Starter {
    pub(super) options: SshOptions,
    clients_by_port: Mutex<HashMap<Option<u16>, Ssh>>,
}

pub(super) struct Process {
    pub stream: Stream,
    verbatim: Option<VerbatimCommand>,
    /// Until they have been handed over. On a host they wait for the command to report its process id.
    remains: Option<Remains>,
}

impl Starter {
    pub fn new(options: SshOptions) -> Self {
        Self { options, clients_by_port: Mutex::default() }
    }

    pub(super) fn start(&self, invocation: Invocation) -> Result<Process, Failure> {
        let (stream, verbatim, remains) = match invocation {
            Invocation::Builtin { target, port, command } => {
                let stream = self.client(port).start(&target, &command)?;
                tracing::info!(node = target, waiting = true, "running the command");
                (stream, None, Remains::Builtin { target, port, pid: 0 })
            }
            Invocation::OpenSsh { arguments, command } => {
                let (stream, pid) = spawn(Command::new("ssh").args(&arguments).args(command))?;
                let verbatim = VerbatimCommand::new(pid, arguments.clone(), self.options.connect_timeout);
                (stream, Some(verbatim), Remains::OpenSsh { pid, arguments, began: SystemTime::now() })
            }
            Invocation::Local { program, arguments } => {
                let (stream, pid) = spawn(Command::new(program).args(arguments))?;
                (stream, None, Remains::Local { pid })
            }
        };
        Ok(Process { stream, verbatim, remains: Some(remains) })
    }

    pub(super) fn client(&self, port: Option<u16>) -> Ssh {
        let mut clients = lock(&self.clients_by_port);
        let connect = || Ssh::new(&SshOptions { port: port.or(self.options.port), ..self.options.clone() });
        clients.entry(port).or_insert_with(connect).clone()
    }
}

impl Process {
    /// What another process needs in order to end it. Given once, as soon as it is known.
    pub fn take_remains(&mut self) -> Option<Remains> {
        if let Remains::Builtin { pid, .. } = self.remains.as_mut()? {
            *pid = self.stream.remote_command()?.pid;
        }
        self.remains.take()
    }

    /// Returns false if the command may still be running on its host.
    pub fn kill(&mut self) -> bool {
        let found = self.verbatim.as_ref().is_none_or(VerbatimCommand::kill);
        self.stream.kill() && found
    }
}

fn spawn(command: &mut Command) -> Result<(Stream, u32), Failure> {
    Stream::detached(command).map_err(|error| {
        let failure = Failure::from_io(Stage::Local, &error);
        Failure { message: format!("cannot run {}: {}", command.get_program().display(), failure.message), ..failure }
    })
}
