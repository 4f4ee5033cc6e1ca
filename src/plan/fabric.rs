//! The `fabric` section: where to learn about the switches, and what to hold them to.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;
use crate::units::Link;

/// With neither `capture` nor `topology_conf`, the fabric is discovered live.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "settings such as {node: node001, link: 4xHDR}, or {}")]
pub struct Fabric {
    /// Where infiniband-diags runs. The first tested node when left out.
    #[serde(skip_serializing_if = "is_default")]
    pub node: Option<String>,
    /// Run infiniband-diags through `sudo -n`.
    #[serde(skip_serializing_if = "is_default")]
    pub sudo: bool,
    /// Saved output of `ibnetdiscover`.
    #[serde(skip_serializing_if = "is_default")]
    pub capture: Option<PathBuf>,
    /// Saved output of `dump_fts`, or a directory of `ibroute` outputs.
    #[serde(skip_serializing_if = "is_default")]
    pub routes: Option<PathBuf>,
    /// Slurm's topology.conf, used alone or when discovery fails.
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
    /// Why the keys do not go together, if they do not.
    pub(super) fn conflict(&self) -> Option<&'static str> {
        let judges_cables = self.link.is_some() || self.cables.is_some();
        if self.capture.is_some() && (self.node.is_some() || self.sudo) {
            Some("fabric: `node` and `sudo` are for live discovery, so leave out either them or `capture`")
        } else if self.routes.is_some() && self.capture.is_none() {
            Some("fabric: `routes` needs the `capture` that was saved with it")
        } else if judges_cables && self.capture.is_none() && !self.is_live() {
            Some("fabric: topology.conf shows no cables, so `link` and `cables` need a `node` or a `capture`")
        } else {
            None
        }
    }

    pub fn is_live(&self) -> bool {
        self.node.is_some() || self.sudo || (self.capture.is_none() && self.topology_conf.is_none())
    }
}

#[cfg(test)]
mod tests {
    use crate::plan::Plan;

    #[test]
    fn keys_that_would_be_ignored_are_refused() {
        let read = |section: &str| Plan::parse(&format!("nodes: n1\nfabric: {section}\n"), "plan.yaml");
        assert!(read("{}").unwrap().fabric.unwrap().is_live());
        assert!(!read("{capture: a, routes: b, link: HDR}").unwrap().fabric.unwrap().is_live());
        for section in ["{capture: a, node: n1}", "{routes: b}", "{topology_conf: c, link: HDR}", ""] {
            assert!(read(section).unwrap_err().to_string().contains("fabric"), "{section}");
        }
    }
}
