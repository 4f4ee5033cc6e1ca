//! What the user says about reaching nodes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What is set here wins over ssh_config.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SshOptions {
    pub user: Option<String>,
    pub port: Option<u16>,
    pub identity_files: Vec<PathBuf>,
    pub known_hosts: Option<PathBuf>,
    pub config_file: Option<PathBuf>,
    /// As for `ssh -o`.
    pub settings: Vec<String>,
    pub accept_new_host_keys: bool,
    /// Allowed for each of connecting, logging in and starting the command.
    pub connect_timeout: Duration,
    /// How many hosts are worked on at once.
    pub fanout: usize,
    pub via: Via,
    /// Agent binaries for nodes of other architectures, by `uname -m`.
    pub agents: BTreeMap<String, PathBuf>,
}

impl Default for SshOptions {
    fn default() -> Self {
        Self {
            user: None,
            port: None,
            identity_files: Vec::new(),
            known_hosts: None,
            config_file: None,
            settings: Vec::new(),
            accept_new_host_keys: false,
            connect_timeout: Duration::from_secs(10),
            fanout: 64,
            via: Via::Auto,
            agents: BTreeMap::new(),
        }
    }
}

/// How agents are started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Via {
    /// Slurm inside an allocation that holds every node, and otherwise SSH.
    Auto,
    Ssh,
    Slurm,
}
