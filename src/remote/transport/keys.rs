//! The user's keys: files, the SSH agent, and files that need a passphrase.

use std::fs;
use std::path::{Path, PathBuf};

use ssh2::Session;

use super::deadline::Deadline;
use super::settings::{LEAST_RSA_BITS, LocalUser, Settings};
use super::{Stage, public_key};

/// What a set of hosts can be offered, read once. Keys that ssh_config rules out are left out.
#[derive(Default)]
pub struct Keys {
    pub agent: Option<AgentKeys>,
    /// The text of each key file that needs no passphrase.
    pub plain: Vec<String>,
    pub encrypted: Vec<PathBuf>,
    pub has_certificate: bool,
    /// Whether there is a key file that only `ssh` can use or judge.
    pub has_others: bool,
}

#[derive(Clone)]
pub struct AgentKeys {
    pub socket: PathBuf,
    /// The public keys to offer, those that ssh_config names first.
    pub blobs: Vec<Vec<u8>>,
}

impl Keys {
    pub fn read(settings: &Settings, local: &LocalUser, deadline: Deadline) -> Self {
        let agent = settings.agent_socket(local).and_then(|socket| AgentKeys::list(socket, settings, deadline));
        let has_certificate = agent.iter().flat_map(|agent| &agent.blobs).any(|blob| is_certificate(blob))
            || settings.identity_files.iter().any(|file| with_suffix(file, "-cert.pub").exists());
        let mut keys = Self { agent, has_certificate, ..Self::default() };
        for path in &settings.identity_files {
            let Ok(text) = fs::read_to_string(path) else { continue };
            // A public key only picks one of the agent's.
            if public_key::from_line(&text).is_some() {
                continue;
            }
            let public = public_half(path);
            match public
                .as_deref()
                .map_or_else(|| is_permitted_unseen(settings), |key| Some(is_permitted(key, settings)))
            {
                Some(false) => {}
                _ if is_encrypted(&text) => keys.encrypted.push(path.clone()),
                Some(true) if !public.is_some_and(|key| is_on_a_token(&key)) => keys.plain.push(text),
                _ => keys.has_others = true,
            }
        }
        keys
    }

    pub fn are_all_locked(&self) -> bool {
        self.agent.is_none() && self.plain.is_empty() && !self.has_others && !self.encrypted.is_empty()
    }
}

impl AgentKeys {
    /// Nothing if the agent is gone, empty or hung, so that no host waits for it again.
    pub fn list(socket: PathBuf, settings: &Settings, deadline: Deadline) -> Option<Self> {
        let path = socket.clone();
        let held =
            deadline.bound(Stage::Login, move || open_agent(&Session::new()?, &path)?.identities()).ok()?.ok()?;
        let named: Vec<_> = settings.identity_files.iter().filter_map(|file| public_half(file)).collect();
        let permitted = held.iter().map(|key| key.blob().to_vec()).filter(|blob| is_permitted(blob, settings));
        let (mut blobs, others): (Vec<_>, Vec<_>) = permitted.partition(|blob| named.contains(blob));
        if !settings.is_on("identitiesonly") {
            blobs.extend(others);
        }
        (!blobs.is_empty()).then_some(Self { socket, blobs })
    }
}

/// By `PubkeyAcceptedAlgorithms` and `RequiredRSASize`.
fn is_permitted(key: &[u8], settings: &Settings) -> bool {
    public_key::kind_of(key).is_some_and(|kind| permits_kind(kind, settings))
        && public_key::rsa_bits(key).is_none_or(|bits| bits >= settings.required_rsa_bits())
}

/// A PEM file with no `.pub` beside it shows us neither its type nor its size, so it is ours only if neither matters.
fn is_permitted_unseen(settings: &Settings) -> Option<bool> {
    let kinds = ["ssh-rsa", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521"];
    let is_any_type_permitted = kinds.iter().all(|kind| permits_kind(kind, settings));
    (is_any_type_permitted && settings.required_rsa_bits() <= LEAST_RSA_BITS).then_some(true)
}

fn permits_kind(kind: &str, settings: &Settings) -> bool {
    let signs_with = |algorithm: &&str| algorithm.replace("rsa-sha2-256", "ssh-rsa").replace("rsa-sha2-512", "ssh-rsa");
    settings.signature_algorithms().iter().any(|algorithm| signs_with(algorithm) == kind)
}

fn is_certificate(key: &[u8]) -> bool {
    public_key::kind_of(key).is_some_and(|kind| kind.contains("-cert-"))
}

fn is_on_a_token(key: &[u8]) -> bool {
    public_key::kind_of(key).is_some_and(|kind| kind.starts_with("sk-"))
}

pub fn open_agent(session: &Session, socket: &Path) -> Result<ssh2::Agent, ssh2::Error> {
    let mut agent = session.agent()?;
    agent.set_identity_path(socket)?;
    agent.connect()?;
    agent.list_identities()?;
    Ok(agent)
}

fn public_half(key_file: &Path) -> Option<Vec<u8>> {
    let text = fs::read_to_string(key_file).unwrap_or_default();
    let beside = || public_key::from_line(&fs::read_to_string(with_suffix(key_file, ".pub")).ok()?);
    public_key::from_private_key(&text).or_else(|| public_key::from_line(&text)).or_else(beside)
}

fn with_suffix(file: &Path, suffix: &str) -> PathBuf {
    let mut path = file.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

fn is_encrypted(key: &str) -> bool {
    // In base64, "openssh-key-v1" and then the cipher "none".
    const UNENCRYPTED: &str = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmU";
    key.contains("ENCRYPTED") || (key.contains("BEGIN OPENSSH PRIVATE KEY") && !key.contains(UNENCRYPTED))
}
