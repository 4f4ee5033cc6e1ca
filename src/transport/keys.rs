//! The user's keys: files, the SSH agent, and files that need a passphrase.

use std::path::{Path, PathBuf};
use std::{env, fs};

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use ssh2::Session;

use super::Stage;
use super::deadline::Deadline;
use super::settings::Settings;

/// What a set of hosts can be offered, read once.
pub struct Keys {
    pub agent: Option<AgentKeys>,
    /// The text of each key file that needs no passphrase.
    pub plain: Vec<String>,
    pub encrypted: Vec<PathBuf>,
}

#[derive(Clone)]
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
