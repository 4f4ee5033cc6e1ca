//! The user's keys: files, the SSH agent, and files that need a passphrase.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use rustix::process::{Pid, Signal, kill_process};
use ssh2::Session;
use tempfile::TempDir;

use super::Stage;
use super::deadline::Deadline;
use super::settings::Settings;
use crate::sys::process::detach_from_terminal;

/// How long a person has to type a passphrase.
const PROMPT_TIMEOUT: Duration = Duration::from_secs(120);

/// What a set of hosts can be offered, read once.
pub struct Keys {
    pub agent: Option<AgentKeys>,
    /// The text of each key file that needs no passphrase.
    pub plain: Vec<String>,
    pub encrypted: Vec<PathBuf>,
}

pub struct AgentKeys {
    pub socket: PathBuf,
    /// The public keys to offer, those that ssh_config names first.
    pub blobs: Vec<Vec<u8>>,
}

impl Keys {
    pub fn read(settings: &Settings, deadline: Deadline) -> Self {
        let socket = match settings.get("identityagent") {
            Some(path) if path.starts_with('/') => Some(PathBuf::from(path)),
            _ => env::var_os("SSH_AUTH_SOCK").map(PathBuf::from),
        };
        let agent = socket.and_then(|socket| AgentKeys::list(socket, settings, deadline));
        let mut keys = Self { agent, plain: Vec::new(), encrypted: Vec::new() };
        for path in &settings.identity_files {
            match fs::read_to_string(path) {
                Ok(text) if is_encrypted(&text) => keys.encrypted.push(path.clone()),
                Ok(text) => keys.plain.push(text),
                Err(_) => {}
            }
        }
        keys
    }
}

impl AgentKeys {
    /// Nothing if the agent is gone, empty or hung, so that no host waits for it again.
    pub fn list(socket: PathBuf, settings: &Settings, deadline: Deadline) -> Option<Self> {
        let path = socket.clone();
        let held =
            deadline.bound(Stage::Login, move || open_agent(&Session::new()?, &path)?.identities()).ok()?.ok()?;
        let named: Vec<_> = settings.identity_files.iter().filter_map(|file| public_half(file)).collect();
        let (mut blobs, others): (Vec<_>, Vec<_>) =
            held.iter().map(|key| key.blob().to_vec()).partition(|blob| named.contains(blob));
        if !settings.is_on("identitiesonly") {
            blobs.extend(others);
        }
        (!blobs.is_empty()).then_some(Self { socket, blobs })
    }
}

pub fn open_agent(session: &Session, socket: &Path) -> Result<ssh2::Agent, ssh2::Error> {
    let mut agent = session.agent()?;
    agent.set_identity_path(socket)?;
    agent.connect()?;
    agent.list_identities()?;
    Ok(agent)
}

fn public_half(key_file: &Path) -> Option<Vec<u8>> {
    let mut path = key_file.as_os_str().to_owned();
    path.push(".pub");
    BASE64.decode(fs::read_to_string(path).ok()?.split_whitespace().nth(1)?).ok()
}

fn is_encrypted(key: &str) -> bool {
    // In base64, "openssh-key-v1" and then the cipher "none".
    const UNENCRYPTED: &str = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmU";
    key.contains("ENCRYPTED") || (key.contains("BEGIN OPENSSH PRIVATE KEY") && !key.contains(UNENCRYPTED))
}

/// A private ssh-agent, so that a passphrase is asked for once and not for every host.
pub struct Keyring {
    directory: TempDir,
    agent: Child,
}

impl Keyring {
    /// `ssh-add` asks on the terminal or through `SSH_ASKPASS`, and fails where it can do neither.
    pub fn unlock(files: &[PathBuf]) -> Option<Self> {
        let directory = tempfile::tempdir().ok()?;
        // The shell ends the agent when its stdin closes, which happens however this process ends.
        let script = r#"ssh-agent -D -a "$0/agent" & read -r _; kill $!; wait; rmdir "$0""#;
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", script])
            .arg(directory.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let keyring = Self { agent: detach_from_terminal(&mut command).spawn().ok()?, directory };
        let started = Deadline::after(Duration::from_secs(5));
        while std::os::unix::net::UnixStream::connect(keyring.socket()).is_err() {
            std::thread::sleep(started.slice(Stage::Login).ok()? / 20);
        }
        let mut add = Command::new("ssh-add");
        add.arg("-q").args(files).env("SSH_AUTH_SOCK", keyring.socket());
        match fs::File::open("/dev/tty") {
            Ok(terminal) => add.stdin(terminal).stdout(Stdio::null()),
            Err(_) => add.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()),
        };
        let (mut adding, deadline) = (add.spawn().ok()?, Deadline::after(PROMPT_TIMEOUT));
        while matches!(adding.try_wait(), Ok(None)) {
            match deadline.slice(Stage::Login) {
                Ok(slice) => std::thread::sleep(slice / 10),
                // SIGTERM lets ssh-add turn the terminal's echo back on.
                Err(_) => {
                    let _ = kill_process(Pid::from_child(&adding), Signal::TERM);
                    return None;
                }
            }
        }
        Some(keyring)
    }

    pub fn socket(&self) -> PathBuf {
        self.directory.path().join("agent")
    }
}

impl Drop for Keyring {
    fn drop(&mut self) {
        // Waiting closes the shell's stdin first.
        let _ = self.agent.wait();
    }
}
