//! The files that a plan's `fabric` section names. They are read before any node is touched.

use std::collections::BTreeMap;
use std::path::Path;

use super::files::{self, FileError, LARGEST_CAPTURE, LARGEST_TABLES};
use crate::plan::Fabric;
use crate::topology::{CableList, Capture, Routes, slurm};

pub struct Saved {
    pub(super) settings: Fabric,
    /// Whether a test asks for `pairs: cover`.
    pub(super) covers: bool,
    pub(super) capture: Option<Capture>,
    pub(super) routes: Option<Routes>,
    pub(super) cables: Option<CableList>,
    /// Each node's leaf, from `topology.conf`.
    pub(super) leaves: BTreeMap<String, String>,
}

impl Saved {
    /// `dir` is the plan's directory.
    pub fn load(settings: Fabric, covers: bool, dir: &Path) -> Result<Self, FileError> {
        let in_dir = |path: &Option<_>| path.as_ref().map(|path| dir.join(".").join(path));
        let capture = in_dir(&settings.capture).map(|path| files::load(&path, LARGEST_CAPTURE, Capture::parse));
        let capture = capture.transpose()?;
        let routes = in_dir(&settings.routes)
            .zip(capture.as_ref())
            .map(|(path, capture)| files::load(&path, LARGEST_TABLES, |text| Routes::parse(&capture.topology, text)));
        let cables = in_dir(&settings.cables).map(|path| files::load(&path, LARGEST_CAPTURE, CableList::parse));
        let leaves = in_dir(&settings.topology_conf).map(|path| files::load(&path, LARGEST_CAPTURE, slurm::leaves));
        Ok(Self {
            settings,
            covers,
            routes: routes.transpose()?,
            cables: cables.transpose()?,
            leaves: leaves.transpose()?.unwrap_or_default(),
            capture,
        })
    }

    /// Whether the plan holds the cables to something, so that not seeing them leaves the run incomplete.
    pub(super) fn sets_standard(&self) -> bool {
        self.settings.link.is_some() || self.cables.is_some()
    }
}
