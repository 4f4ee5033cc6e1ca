//! Why a command could not be started on a host.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// How far a connection got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    NameLookup,
    /// A jump host or proxy command failed, which hides the state of the host behind it.
    Proxy,
    /// The host does not answer, or has stopped answering.
    Connect,
    /// The host answers, but hangs up or has no algorithm in common with us.
    Handshake,
    HostKey,
    /// The host answers, but refuses this user.
    Login,
    /// We have no binary that suits the host.
    Agent,
    Start,
    /// The user gave up first, so this says nothing about the host.
    Interrupted,
    /// This machine could not make the attempt, so this says nothing about the host.
    Local,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NameLookup => "name lookup",
            Self::Proxy => "proxy",
            Self::Connect => "connect",
            Self::Handshake => "handshake",
            Self::HostKey => "host key",
            Self::Login => "login",
            Self::Agent => "agent",
            Self::Start => "start",
            Self::Interrupted => "interrupted",
            Self::Local => "this machine",
        })
    }
}

/// Messages leave out the host's name where they can, so that like failures fold together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, thiserror::Error)]
#[error("{stage}: {message}")]
pub struct Failure {
    pub stage: Stage,
    pub message: String,
    pub advice: String,
}

impl Failure {
    /// A failure with the usual advice for its stage.
    pub fn new(stage: Stage, message: impl Into<String>) -> Self {
        let advice = match stage {
            Stage::NameLookup => "check the spelling, then /etc/hosts and DNS",
            Stage::Connect => "check that the node is up and that sshd is running on it",
            Stage::Proxy => "check the ProxyJump or ProxyCommand in ssh_config with `ssh -v NODE true`",
            Stage::Handshake => "run `ssh -v NODE true`, and read the log of the node's sshd",
            Stage::Agent => "name a build for the node with --agent ARCH=FILE or under the plan's `agents`",
            Stage::HostKey => "run `ssh NODE true` to see the key",
            Stage::Login => "check the user name, and load a key that the node accepts with ssh-add or --identity",
            Stage::Start => "check that `ssh NODE true` returns promptly",
            Stage::Interrupted => "run it again",
            Stage::Local => "fix this on the machine that runs shakedown",
        };
        Self { stage, message: message.into(), advice: advice.into() }
    }

    pub fn advise(self, advice: impl Into<String>) -> Self {
        Self { advice: advice.into(), ..self }
    }

    pub fn interrupted() -> Self {
        Self::new(Stage::Interrupted, "stopped before the node answered")
    }

    /// Whether the host is at fault: it is down, hung or unable to run anything. One that refuses us may be sound.
    pub fn blames_host(&self) -> bool {
        matches!(self.stage, Stage::Connect | Stage::Start)
    }

    /// Running out of descriptors is our own fault, at whichever stage it shows.
    pub fn from_io(stage: Stage, error: &io::Error) -> Self {
        if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) {
            let limit = crate::os::process::raise_open_file_limit();
            return Self::new(Stage::Local, format!("too many open files (the limit is {limit})"))
                .advise("raise the hard limit (`ulimit -Hn`), or work on fewer nodes at once");
        }
        let text = error.to_string();
        Self::new(stage, text.split(" (os error").next().unwrap_or_default())
    }

    /// For a login that the host ended although nothing was wrong with the key.
    pub fn turned_away(message: String) -> Self {
        Self::new(Stage::Login, message).advise(
            "check that this user may log in to the node; where only jobs may, run inside salloc or give the plan `allocate`",
        )
    }

    pub(super) fn dropped(stage: Stage, said: Option<String>) -> Self {
        let message = "the connection keeps closing before SSH starts";
        Self::new(stage, said.map_or(message.into(), |said| format!("{message}: {said}"))).advise(
            "lower --fanout, or check MaxStartups, PerSourcePenalties and the log of the node's sshd, and any proxy on the way",
        )
    }

    pub(super) fn unknown_host_key() -> Self {
        Self::new(Stage::HostKey, "the node's key is not in known_hosts")
            .advise("if the node is new, pass --accept-new-host-keys")
    }

    pub(super) fn changed_host_key() -> Self {
        Self::new(Stage::HostKey, "the node's key has changed from the one in known_hosts")
            .advise("if the node was reinstalled, remove the old key with `ssh-keygen -R NODE`")
    }

    pub(super) fn revoked_host_key() -> Self {
        Self::new(Stage::HostKey, "the node's key is revoked").advise("give the node a new host key")
    }
}
