//! The `fabric` section: where to learn about the switches, and what to hold them to.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::units::Link;

/// With neither `capture` nor `topology_conf`, the fabric is discovered live.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "settings such as {node: node001, link: 4xHDR}, or {}")]
pub struct Fabric {
    /// Where infiniband-diags runs. The first tested node when left out.
    #[serde(skip_serializing_if = "is_default")]
    pub node: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub sudo: bool,
    /// Saved output of `ibnetdiscover`.
    #[serde(skip_serializing_if = "is_default")]
    pub capture: Option<PathBuf>,
    /// Saved output of `dump_fts`, or a directory of `ibroute` outputs.
    #[serde(skip_serializing_if = "is_default")]
    pub routes: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub topology_conf: Option<PathBuf>,
    /// The least that any cable may run at.
    #[serde(skip_serializing_if = "is_default")]
    pub link: Option<Link>,
    /// A CSV cable list, or an earlier capture.
    #[serde(skip_serializing_if = "is_default")]
    pub cables: Option<PathBuf>,
}

impl Fabric {
    pub fn is_live(&self) -> bool {
        self.node.is_some() || (self.capture.is_none() && self.topology_conf.is_none())
    }
}
