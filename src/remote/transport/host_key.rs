//! Decides whether to trust the key that a host presents.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::net::IpAddr;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::known_hosts::{self, HostKeys, KnownHosts, Verdict};
use super::settings::{Settings, Strictness};
use super::{Failure, Stage, public_key};
use crate::os::lock;

/// The known_hosts files of a set of hosts, read once.
pub struct Trust {
    on_file: KnownHosts,
    /// Keys accepted since, so that a second connection is held to the same key as the first.
    accepted: Mutex<HashMap<String, Vec<u8>>>,
}

impl Trust {
    pub fn read(files: &[PathBuf]) -> io::Result<Self> {
        let mut text = String::new();
        for file in files {
            match fs::read(file) {
                Ok(bytes) => text.extend([&*String::from_utf8_lossy(&bytes), "\n"]),
                Err(error) if error.raw_os_error() == Some(libc::EMFILE) => return Err(error),
                Err(_) => {}
            }
        }
        Ok(Self { on_file: KnownHosts::parse(&text), accepted: Mutex::default() })
    }

    pub fn revokes_any(&self) -> bool {
        self.on_file.revokes_any()
    }
}

/// What is on file for one host.
pub struct Expectation<'a> {
    trust: &'a Trust,
    settings: &'a Settings,
    name: String,
    keys: HostKeys<'a>,
    /// OpenSSH also takes a key filed under the bare name for a host on another port.
    portless: Option<HostKeys<'a>>,
}

impl<'a> Expectation<'a> {
    pub fn of(hostname: &str, settings: &'a Settings, trust: &'a Trust) -> Self {
        let bare = settings.get("hostkeyalias").unwrap_or(hostname).to_lowercase();
        let name = if settings.get("hostkeyalias").is_some() { bare.clone() } else { with_port(&bare, settings.port) };
        let portless = (name != bare).then(|| trust.on_file.keys_of(&bare));
        Self { trust, settings, keys: trust.on_file.keys_of(&name), name, portless }
    }

    pub fn has_authority(&self) -> bool {
        self.all().any(HostKeys::has_authority)
    }

    /// The permitted algorithms, with those on file first: another key of the same host would look like a change.
    pub fn algorithms(&self) -> Vec<&'a str> {
        let mut algorithms: Vec<_> =
            self.settings.list("hostkeyalgorithms").filter(|a| !a.contains("-cert-")).collect();
        algorithms.sort_by_key(|&algorithm| {
            let kind = if algorithm.starts_with("rsa-sha2") { "ssh-rsa" } else { algorithm };
            self.all().position(|keys| keys.has_kind(kind)).unwrap_or(usize::MAX)
        });
        algorithms
    }

    /// Whether `CheckHostIP` is on and finds fault with the key on file for this address.
    pub fn address_disagrees(&self, address: IpAddr, key: &[u8]) -> bool {
        let on_file = || self.trust.on_file.keys_of(&with_port(&address.to_string(), self.settings.port)).judge(key);
        self.settings.is_on("checkhostip") && matches!(on_file(), Verdict::Changed | Verdict::Revoked)
    }

    pub fn check(&self, key: &[u8]) -> Result<(), Failure> {
        let required = self.settings.required_rsa_bits();
        if let Some(bits) = public_key::rsa_bits(key).filter(|&bits| bits < required) {
            let message = format!("the node's RSA key has {bits} bits, and RequiredRSASize is {required}");
            return Err(Failure::new(Stage::HostKey, message).advise("give the node a stronger host key"));
        }
        let verdict = match (self.keys.judge(key), self.portless.as_ref().map(|keys| keys.judge(key))) {
            (Verdict::Unknown, Some(verdict @ (Verdict::Known | Verdict::Revoked))) => verdict,
            (verdict, _) => verdict,
        };
        match (verdict, self.settings.strictness) {
            (Verdict::Revoked, _) => Err(Failure::revoked_host_key()),
            (Verdict::Known, _) | (Verdict::Changed, Strictness::Off) => Ok(()),
            (Verdict::Changed, _) => Err(Failure::changed_host_key()),
            (Verdict::Unknown, Strictness::Strict) => Err(Failure::unknown_host_key()),
            (Verdict::Unknown, _) => self.accept(key),
        }
    }

    fn accept(&self, key: &[u8]) -> Result<(), Failure> {
        let mut accepted = lock(&self.trust.accepted);
        if let Some(earlier) = accepted.get(&self.name) {
            let trusted = earlier == key || self.settings.strictness == Strictness::Off;
            return if trusted { Ok(()) } else { Err(Failure::changed_host_key()) };
        }
        accepted.insert(self.name.clone(), key.to_vec());
        let line = known_hosts::line_for(&self.name, key, self.settings.is_on("hashknownhosts"));
        if let Some((file, line)) = self.settings.user_known_hosts.first().zip(line) {
            // As with ssh, a read-only home does not stop the login.
            let _ = append_line(file, &line);
        }
        Ok(())
    }

    fn all(&self) -> impl Iterator<Item = &HostKeys<'a>> {
        std::iter::once(&self.keys).chain(&self.portless)
    }
}

fn with_port(name: &str, port: u16) -> String {
    if port == 22 { name.to_owned() } else { format!("[{name}]:{port}") }
}

fn append_line(path: &Path, line: &str) -> io::Result<()> {
    if let Some(directory) = path.parent() {
        let _ = DirBuilder::new().mode(0o700).create(directory);
    }
    let mut file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
    let mut last = [b'\n'];
    file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
    let separator = if last == [b'\n'] { "" } else { "\n" };
    file.write_all(format!("{separator}{line}\n").as_bytes())
}
