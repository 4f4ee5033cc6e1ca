//! The settings that apply to a host, as `ssh -G` prints them.

use std::env;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use wildmatch::WildMatch;

use super::SshOptions;
use crate::sys::account;

/// What applies where no `ssh` is installed to ask.
pub const WITHOUT_OPENSSH: &str = "\
identityfile ~/.ssh/id_rsa
identityfile ~/.ssh/id_ecdsa
identityfile ~/.ssh/id_ed25519
userknownhostsfile ~/.ssh/known_hosts
globalknownhostsfile /etc/ssh/ssh_known_hosts
pubkeyauthentication true
hostkeyalgorithms ssh-ed25519,ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,ecdsa-sha2-nistp521,rsa-sha2-512,rsa-sha2-256
";

/// Settings that libssh2 cannot follow, whenever they are on.
const NEED_OPENSSH: [&str; 10] = [
    "proxycommand",
    "proxyjump",
    "bindaddress",
    "bindinterface",
    "revokedhostkeys",
    "knownhostscommand",
    "verifyhostkeydns",
    "nohostauthenticationforlocalhost",
    "gssapikeyexchange",
    "gssapidelegatecredentials",
];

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

    pub fn is_on(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| !matches!(value, "no" | "false"))
    }

    pub fn list(&self, key: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.get(key).into_iter().flat_map(|value| value.split(','))
    }

    pub fn known_hosts_files(&self) -> Vec<PathBuf> {
        let global = values(&self.lines, "globalknownhostsfile").flat_map(str::split_whitespace).map(PathBuf::from);
        self.user_known_hosts.iter().cloned().chain(global).collect()
    }

    pub fn needs_openssh(&self) -> bool {
        // A running control master may hold a login that took a second factor.
        let has_master = self.get("controlpath").is_some_and(|path| Path::new(path).exists());
        // `ssh -G` prints a path with a space in it as if it were two.
        let has_split_path = self
            .get("userknownhostsfile")
            .is_some_and(|paths| paths.split(' ').any(|path| !path.starts_with(['/', '~'])));
        has_master
            || has_split_path
            || !self.is_on("pubkeyauthentication")
            || NEED_OPENSSH.iter().any(|key| self.is_on(key))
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
