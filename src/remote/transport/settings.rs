//! The settings that apply to a host, as `ssh -G` prints them.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use wildmatch::WildMatch;

use super::SshOptions;
use crate::os::account;

/// What applies where no `ssh` is installed to ask.
pub const WITHOUT_OPENSSH: &str = "\
identityfile ~/.ssh/id_rsa
identityfile ~/.ssh/id_ecdsa
identityfile ~/.ssh/id_ed25519
userknownhostsfile ~/.ssh/known_hosts
globalknownhostsfile /etc/ssh/ssh_known_hosts
pubkeyauthentication true
pubkeyacceptedalgorithms ssh-ed25519,ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,ecdsa-sha2-nistp521,rsa-sha2-512,rsa-sha2-256
hostkeyalgorithms ssh-ed25519,ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,ecdsa-sha2-nistp521,rsa-sha2-512,rsa-sha2-256
";

/// OpenSSH takes no smaller RSA key, whatever ssh_config says.
pub const LEAST_RSA_BITS: usize = 1024;

/// Settings that libssh2 cannot follow, each with the values that leave it off. `false` is a command, so for
/// `ProxyCommand` only `none` does.
const NEED_OPENSSH: [(&str, &[&str]); 14] = [
    ("proxycommand", &[]),
    ("proxyjump", &[]),
    ("bindaddress", &[]),
    ("bindinterface", &[]),
    ("revokedhostkeys", &[]),
    ("knownhostscommand", &[]),
    ("channeltimeout", &[]),
    ("verifyhostkeydns", OFF),
    ("nohostauthenticationforlocalhost", OFF),
    ("gssapikeyexchange", OFF),
    ("gssapidelegatecredentials", OFF),
    ("compression", OFF),
    ("connectionattempts", &["1"]),
    ("rekeylimit", &["0 0"]),
];
const OFF: &[&str] = &["no", "false"];

/// Which host keys that are not on file may be trusted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strictness {
    Strict,
    AcceptNew,
    /// `StrictHostKeyChecking no`, which also lets a changed key pass.
    Off,
}

/// The local user. OpenSSH finds `~` in the password database; we look under `HOME` first.
pub struct LocalUser {
    pub name: String,
    pub home: PathBuf,
    pub account_home: PathBuf,
}

impl LocalUser {
    pub fn current() -> Self {
        let home = env::home_dir().unwrap_or_else(|| "/".into());
        match account::current() {
            Some(account) => Self { name: account.name, home, account_home: account.home },
            None => Self { name: env::var("USER").unwrap_or_default(), account_home: home.clone(), home },
        }
    }

    /// Where to look for a file that ssh_config names.
    fn places(&self, path: &str) -> Vec<PathBuf> {
        let path = Path::new(path);
        let in_ssh_directory = path.strip_prefix(&self.account_home).ok().filter(|rest| rest.starts_with(".ssh"));
        match path.strip_prefix("~").ok().or(in_ssh_directory) {
            Some(rest) => [&self.home, &self.account_home].map(|home| home.join(rest)).into_iter().dedup().collect(),
            None => vec![path.to_owned()],
        }
    }
}

pub struct Settings {
    lines: Vec<(String, String)>,
    pub user: String,
    pub port: u16,
    pub strictness: Strictness,
    pub identity_files: Vec<PathBuf>,
    /// New keys go in the first.
    pub user_known_hosts: Vec<PathBuf>,
}

impl Settings {
    pub fn parse(text: &str, options: &SshOptions, local: &LocalUser) -> Self {
        let lines = text.lines().filter_map(|line| line.split_once(' '));
        let lines: Vec<_> = lines.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        let first = |key| values(&lines, key).next();
        let strictness = match first("stricthostkeychecking") {
            Some("false" | "no" | "off") => Strictness::Off,
            Some("accept-new") => Strictness::AcceptNew,
            _ if options.accept_new_host_keys => Strictness::AcceptNew,
            _ => Strictness::Strict,
        };
        let configured_keys = values(&lines, "identityfile").flat_map(|path| local.places(path));
        let configured_hosts = first("userknownhostsfile").unwrap_or_default().split_whitespace();
        Self {
            user: options.user.as_deref().or(first("user")).unwrap_or(&local.name).to_owned(),
            port: options.port.or_else(|| first("port")?.parse().ok()).unwrap_or(22),
            strictness,
            identity_files: options.identity_files.iter().cloned().chain(configured_keys).unique().collect(),
            user_known_hosts: match &options.known_hosts {
                Some(file) => vec![file.clone()],
                None => configured_hosts.filter(|&path| path != "none").flat_map(|path| local.places(path)).collect(),
            },
            lines,
        }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        values(&self.lines, key).next().filter(|&value| value != "none")
    }

    /// Whether `key` is set, and not to `value`. Here `none` is a value like any other.
    pub fn differs(&self, key: &str, value: &str) -> bool {
        values(&self.lines, key).next().is_some_and(|set| set != value)
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| !OFF.contains(&value))
    }

    pub fn list(&self, key: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.get(key).into_iter().flat_map(|value| value.split(','))
    }

    pub fn known_hosts_files(&self) -> Vec<PathBuf> {
        let global = values(&self.lines, "globalknownhostsfile").flat_map(str::split_whitespace).map(PathBuf::from);
        self.user_known_hosts.iter().cloned().chain(global).collect()
    }

    fn has_plain_paths(&self, key: &str) -> bool {
        // `ssh -G` prints a path with a space in it as if it were two.
        self.get(key).is_none_or(|paths| paths.split(' ').all(|path| path.starts_with(['/', '~'])))
    }

    /// Whether the files of `known_hosts_files` hold all the host keys that `ssh` would see.
    pub fn shows_all_host_keys(&self) -> bool {
        self.get("knownhostscommand").is_none()
            && ["userknownhostsfile", "globalknownhostsfile"].iter().all(|key| self.has_plain_paths(key))
    }

    pub fn has_proxy(&self) -> bool {
        self.get("proxycommand").or(self.get("proxyjump")).is_some()
    }

    pub fn required_rsa_bits(&self) -> usize {
        // Red Hat had the setting first, under another name.
        let bits = self.get("requiredrsasize").or(self.get("rsaminsize"));
        bits.and_then(|bits| bits.parse().ok()).unwrap_or(LEAST_RSA_BITS)
    }

    /// The signature algorithms permitted for the user's keys.
    pub fn signature_algorithms(&self) -> Vec<&str> {
        // The second is its name before OpenSSH 8.5.
        self.list("pubkeyacceptedalgorithms").chain(self.list("pubkeyacceptedkeytypes")).collect()
    }

    pub fn connect_timeout(&self) -> Option<Duration> {
        self.get("connecttimeout")?.parse().ok().filter(|&seconds| seconds > 0).map(Duration::from_secs)
    }

    pub fn agent_socket(&self, local: &LocalUser) -> Option<PathBuf> {
        let variable = match values(&self.lines, "identityagent").next() {
            Some("none") => return None,
            None | Some("SSH_AUTH_SOCK") => "SSH_AUTH_SOCK",
            Some(value) => match value.strip_prefix('$') {
                Some(variable) => variable,
                None => return local.places(value).into_iter().find(|socket| socket.exists()),
            },
        };
        env::var_os(variable).map(PathBuf::from)
    }

    /// Whether `ssh` would log in by some means other than the keys that we can read.
    pub fn has_other_login(&self) -> bool {
        // A running control master may hold a login that took a second factor.
        let has_master = self.get("controlpath").is_some_and(|path| Path::new(path).exists());
        let mut key_places = values(&self.lines, "identityfile").chain(self.get("identityagent"));
        has_master
            // `ssh -G` leaves the tokens in these as they are.
            || key_places.any(|path| path.contains('%') || path.contains("${"))
            || self.is_on("hostbasedauthentication")
            || self.get("certificatefile").or(self.get("pkcs11provider")).is_some()
            || !self.is_on("pubkeyauthentication")
            || self.list("preferredauthentications").next().is_some_and(|first| first != "publickey")
    }

    /// Whether the connection itself needs something that libssh2 lacks.
    pub fn needs_openssh(&self) -> bool {
        let is_set = |(key, off): &(&str, &[&str])| self.get(key).is_some_and(|value| !off.contains(&value));
        !self.shows_all_host_keys() || NEED_OPENSSH.iter().any(is_set)
    }

    /// The variables of `SendEnv` and `SetEnv`.
    pub fn environment(&self) -> Vec<(String, String)> {
        let patterns: Vec<_> = values(&self.lines, "sendenv").map(WildMatch::new).collect();
        let ours = env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let set = values(&self.lines, "setenv").filter_map(|pair| pair.split_once('='));
        ours.filter(|(name, _)| patterns.iter().any(|pattern| pattern.matches(name)))
            .chain(set.map(|(name, value)| (name.to_owned(), value.to_owned())))
            .collect()
    }
}

fn values<'a, 'k>(lines: &'a [(String, String)], key: &'k str) -> impl Iterator<Item = &'a str> + use<'a, 'k> {
    lines.iter().filter(move |(name, _)| name == key).map(|(_, value)| value.as_str())
}
