//! Writes a file under a temporary name, so that the old one stays until the new one is whole.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// What a new file gets when nothing else is asked for.
pub const USUAL_MODE: u32 = 0o666;

/// Dropping it leaves the old file as it was.
pub struct Replacement {
    partial: NamedTempFile,
    path: PathBuf,
    has_old: bool,
}

impl Replacement {
    /// A new file gets `mode`, less the umask. One that is replaced keeps its owner and its mode, but no set-id bit.
    ///
    /// Only a regular file is replaced, since a symlink could lead out of its directory.
    pub fn create(path: &Path, mode: u32) -> io::Result<Self> {
        let old = fs::symlink_metadata(path).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(io::Error::other("not a regular file"));
        }
        let mode = Permissions::from_mode(if old.is_some() { 0o600 } else { mode });
        let directory = Path::new(".").join(path.parent().unwrap_or(path));
        let partial = tempfile::Builder::new().prefix(".shakedown-").permissions(mode).tempfile_in(directory)?;
        if let Some(old) = &old {
            // Only root may give a file away, but any member may keep its group.
            let _ =
                fchown(&partial, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(&partial, None, Some(old.gid())));
            partial.as_file().set_permissions(Permissions::from_mode(old.mode() & 0o777))?;
        }
        Ok(Self { partial, path: path.to_owned(), has_old: old.is_some() })
    }

    pub fn temporary_path(&self) -> &Path {
        self.partial.path()
    }

    pub fn keep(self) -> io::Result<()> {
        if self.has_old {
            // NFS reports a full disk or quota only now.
            self.partial.as_file().sync_data()?;
        }
        Ok(self.partial.persist(&self.path).map(drop)?)
    }
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.partial.as_file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
