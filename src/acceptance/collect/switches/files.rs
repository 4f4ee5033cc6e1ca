//! Saved captures, tables and lists.

use std::path::Path;

use crate::acceptance::collect::fabric_files::{FileError, LARGEST_CAPTURE, LARGEST_TABLES, load};
use crate::acceptance::model::topology::{CableList, Capture, Routes, slurm};
use crate::acceptance::record::switches::Files;

#[derive(Default)]
pub struct Paths<'p> {
    pub capture: Option<&'p Path>,
    /// Only read with a capture.
    pub routes: Option<&'p Path>,
    pub cables: Option<&'p Path>,
    pub topology_conf: Option<&'p Path>,
}

/// A file of the wrong kind is refused here, while its name is known and before any node is touched.
pub fn read(paths: Paths<'_>) -> Result<Files, FileError> {
    // Only the routes need the whole capture to be checked against.
    let check = |text: &str| match paths.routes {
        Some(_) => Capture::parse(text).map(Some),
        None => Capture::check(text).map(|()| None),
    };
    let capture = paths.capture.map(|path| load(path, LARGEST_CAPTURE, check)).transpose()?;
    let routes = paths.routes.zip(capture.as_ref().and_then(|(_, parsed)| parsed.as_ref()));
    let routes =
        routes.map(|(path, capture)| load(path, LARGEST_TABLES, |text| Routes::check(&capture.topology, text)));
    let cables = paths.cables.map(|path| load(path, LARGEST_CAPTURE, CableList::parse));
    let topology_conf = paths.topology_conf.map(|path| load(path, LARGEST_CAPTURE, slurm::leaves));
    Ok(Files {
        routes: routes.transpose()?.map(|(text, ())| text),
        cables: cables.transpose()?.map(|(text, _)| text),
        topology_conf: topology_conf.transpose()?.map(|(text, _)| text),
        capture: capture.map(|(text, _)| text),
    })
}
