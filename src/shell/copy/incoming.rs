//! Writes files on this machine under a temporary name, and renames each once it is whole.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};

use super::Attributes;
use crate::os::files::about;
use crate::os::replacement::Replacement;

/// A file on its way. Dropping it leaves the old one as it was.
pub struct Incoming {
    partial: Replacement,
    path: PathBuf,
    preserved: Option<Attributes>,
}

impl Incoming {
    /// A file that is replaced keeps its owner, and its mode unless `preserve` is set.
    pub fn create(path: &Path, attributes: Attributes, preserve: bool) -> io::Result<Self> {
        let partial = Replacement::create(path, attributes.mode).map_err(about(path))?;
        Ok(Self { partial, path: path.to_owned(), preserved: preserve.then_some(attributes) })
    }

    pub fn keep(self) -> io::Result<()> {
        self.preserved.map_or(Ok(()), |attributes| stamp(self.partial.temporary_path(), attributes))?;
        self.partial.keep().map_err(about(&self.path))
    }
}

impl Write for Incoming {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.partial.write(bytes).map_err(about(&self.path))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A new directory is open to its owner, so that it can be filled.
pub fn make_directory(path: &Path, attributes: Attributes) -> io::Result<()> {
    if path.is_dir() {
        Ok(())
    } else {
        DirBuilder::new().mode(attributes.mode | 0o700).create(path).map_err(about(path))
    }
}

pub fn stamp(path: &Path, attributes: Attributes) -> io::Result<()> {
    let at = |tv_sec| Timespec { tv_sec, tv_nsec: 0 };
    let times = Timestamps { last_access: at(attributes.accessed), last_modification: at(attributes.modified) };
    utimensat(CWD, path, &times, AtFlags::empty()).map_err(|errno| about(path)(errno.into()))?;
    fs::set_permissions(path, Permissions::from_mode(attributes.mode)).map_err(about(path))
}
