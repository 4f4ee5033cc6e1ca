//! The `fabric` section: where to learn about the switches, and what to hold them to.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::is_default;
use crate::units::Link;

#[derive(Clone, Debug, PartialEq)]
pub enum FabricKey {
    Off,
    /// Wherever the tools already work, and only for a few seconds.
    Auto,
    /// The run is incomplete without the switches.
    On(Fabric),
}

impl FabricKey {
    pub(super) fn conflict(&self) -> Option<&'static str> {
        if let Self::On(settings) = self { settings.conflict() } else { None }
    }
}

impl Serialize for FabricKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Off => serializer.serialize_bool(false),
            Self::Auto => serializer.serialize_str("auto"),
            Self::On(settings) => settings.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for FabricKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Key;
        impl<'de> Visitor<'de> for Key {
            type Value = FabricKey;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("true, false, auto, or settings such as {node: node001, link: 4xHDR}")
            }

            fn visit_bool<E: de::Error>(self, on: bool) -> Result<FabricKey, E> {
                Ok(if on { FabricKey::On(Fabric::default()) } else { FabricKey::Off })
            }

            fn visit_str<E: de::Error>(self, word: &str) -> Result<FabricKey, E> {
                let is_auto = word.eq_ignore_ascii_case("auto");
                is_auto.then_some(FabricKey::Auto).ok_or_else(|| E::invalid_value(de::Unexpected::Str(word), &self))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<FabricKey, A::Error> {
                Fabric::deserialize(de::value::MapAccessDeserializer::new(map)).map(FabricKey::On)
            }
        }
        deserializer.deserialize_any(Key)
    }
}

/// With neither `capture` nor `topology_conf`, the fabric is discovered live.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Fabric {
    /// Where infiniband-diags runs. Left out, it is a tested node, or else this machine.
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
    fn conflict(&self) -> Option<&'static str> {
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
    use super::*;
    use crate::acceptance::plan::Plan;

    #[test]
    fn keys_that_would_be_ignored_are_refused() {
        let read = |section: &str| Plan::parse(&format!("nodes: n1\nfabric: {section}\n"), "plan.yaml");
        let is_live = |section| matches!(read(section).unwrap().fabric, Some(FabricKey::On(on)) if on.is_live());
        assert_eq!(["{}", "true", "{capture: a, routes: b, link: HDR}"].map(is_live), [true, true, false]);
        assert_eq!(
            ["false", "auto"].map(|key| read(key).unwrap().fabric),
            [Some(FabricKey::Off), Some(FabricKey::Auto)]
        );
        for section in ["{capture: a, node: n1}", "{routes: b}", "{topology_conf: c, link: HDR}", "", "always"] {
            assert!(read(section).unwrap_err().to_string().contains("fabric"), "{section}");
        }
    }
}
