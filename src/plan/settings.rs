//! The `ssh` and `rdma` sections: how to connect.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::is_default;
use super::values::{mtu, within};
use crate::facts::Pkey;
use crate::units::{Mtu, Span, serde_as_text};

/// What is left out comes from the user's ssh_config.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "settings such as {user: root, timeout: 10s}")]
pub struct Ssh {
    #[serde(skip_serializing_if = "is_default")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "within::<_, _, 1, 65535>")]
    pub port: Option<u16>,
    #[serde(skip_serializing_if = "is_default")]
    pub identity: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub known_hosts: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub config: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub accept_new_host_keys: bool,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "within::<_, _, 1, 4096>")]
    pub fanout: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: Option<Span>,
}

/// What is left out is chosen for each pair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "settings such as {gid_index: 3, traffic_class: 106}")]
pub struct Rdma {
    #[serde(skip_serializing_if = "is_default", deserialize_with = "within::<_, _, 0, 255>")]
    pub gid_index: Option<u8>,
    #[serde(skip_serializing_if = "is_default")]
    pub pkey: Option<Partition>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "mtu")]
    pub mtu: Option<Mtu>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "within::<_, _, 0, 15>")]
    pub service_level: Option<u8>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "within::<_, _, 0, 255>")]
    pub traffic_class: Option<u8>,
}

/// A P_Key without its membership bit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Partition(pub u16);

impl FromStr for Partition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A bare 8001 could be either base.
        let key = text.trim().to_lowercase().strip_prefix("0x").and_then(|hex| u16::from_str_radix(hex, 16).ok());
        let partition = key.map(|key| key & !Pkey::FULL_MEMBER).filter(|&partition| partition != 0);
        partition.map(Self).ok_or_else(|| format!("\"{text}\" is not a P_Key; write it in hexadecimal, like 0x8001"))
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#06x}", self.0 | Pkey::FULL_MEMBER)
    }
}

serde_as_text!(Partition, "a P_Key such as 0x8001");
