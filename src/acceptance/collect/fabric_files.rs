//! Reads a saved capture, table or list, up to a limit on its size.

use std::path::Path;
use std::{fs, io};

use itertools::Itertools;

use crate::acceptance::model::topology::ReadError;
use crate::os::files::append_text;
use crate::text::printable;
use crate::units::Bytes;

/// Several times the capture of a full subnet, which has 48,000 LIDs.
pub const LARGEST_CAPTURE: Bytes = Bytes::mib(128);
/// Forwarding tables grow with switches times hosts.
pub const LARGEST_TABLES: Bytes = Bytes::mib(2048);

/// Why a file was refused, starting with its name.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct FileError(String);

/// Reads and parses a file, all the files of a directory, or for `-` standard input.
pub fn load<T>(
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
    if !path.is_dir() {
        return append_text(path, limit, bytes);
    }
    let entries: Vec<_> = fs::read_dir(path)?.map_ok(|entry| entry.path()).try_collect()?;
    for file in entries.iter().filter(|entry| entry.is_file()).sorted() {
        append_text(file, limit, bytes)?;
        bytes.push(b'\n');
    }
    Ok(())
}
