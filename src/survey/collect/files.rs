//! Saved captures, tables and lists.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use itertools::Itertools;

use crate::survey::observed::Files;
use crate::sys::files::open_text;
use crate::text::printable;
use crate::topology::{CableList, Capture, ReadError, Routes, slurm};
use crate::units::Bytes;

/// Several times the capture of a full subnet, which has 48,000 LIDs.
const LARGEST_CAPTURE: Bytes = Bytes::mib(128);
/// Forwarding tables grow with switches times hosts.
pub const LARGEST_TABLES: Bytes = Bytes::mib(2048);

/// Why a file was refused, starting with its name.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct FileError(String);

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
    let capture = paths.capture.map(|path| load(path, LARGEST_CAPTURE, Capture::parse)).transpose()?;
    let routes = paths.routes.zip(capture.as_ref());
    let routes =
        routes.map(|(path, (_, capture))| load(path, LARGEST_TABLES, |text| Routes::check(&capture.topology, text)));
    let cables = paths.cables.map(|path| load(path, LARGEST_CAPTURE, CableList::parse));
    let topology_conf = paths.topology_conf.map(|path| load(path, LARGEST_CAPTURE, slurm::leaves));
    Ok(Files {
        routes: routes.transpose()?.map(|(text, ())| text),
        cables: cables.transpose()?.map(|(text, _)| text),
        topology_conf: topology_conf.transpose()?.map(|(text, _)| text),
        capture: capture.map(|(text, _)| text),
    })
}

/// Reads and parses a file, all the files of a directory, or for `-` standard input.
fn load<T>(
    path: &Path,
    limit: Bytes,
    parse: impl FnOnce(&str) -> Result<T, ReadError>,
) -> Result<(String, T), FileError> {
    let name = if path == Path::new("-") { "standard input".into() } else { path.to_string_lossy() };
    let refuse = |why: String| FileError(printable(&format!("{name}: {why}")).into_owned());
    let mut bytes = Vec::new();
    append(path, limit, &mut bytes).map_err(|error| refuse(error.to_string()))?;
    // A description is 64 bytes of whatever its host put there, so one bad byte must not lose the file.
    let text = String::from_utf8_lossy(&bytes).into_owned();
    let parsed = parse(&text).map_err(|error| refuse(error.to_string()))?;
    Ok((text, parsed))
}

fn append(path: &Path, limit: Bytes, bytes: &mut Vec<u8>) -> io::Result<()> {
    if path.is_dir() {
        let entries: Vec<_> = fs::read_dir(path)?.map_ok(|entry| entry.path()).try_collect()?;
        for file in entries.iter().filter(|entry| entry.is_file()).sorted() {
            append(file, limit, bytes)?;
            bytes.push(b'\n');
        }
    } else {
        open_text(path)?.take((limit.0 + 1).saturating_sub(bytes.len() as u64)).read_to_end(bytes)?;
    }
    if bytes.len() as u64 > limit.0 {
        return Err(io::Error::other(format!("larger than the limit of {limit}")));
    }
    Ok(())
}
