//! Lists and checks what is to be sent, before any connection is made.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Attributes, ORDINARY_BITS, refusal};
use crate::os::files::about;

/// Files in /proc and /sys misstate their size, but are smaller than this.
const MEASURED_BYTES: u64 = 1 << 20;

pub struct Entry {
    pub kind: Kind,
    pub path: PathBuf,
    /// The last part of its path.
    pub name: OsString,
    /// Its path inside the source that the user named, which is empty for that source itself.
    pub inner: PathBuf,
    pub attributes: Attributes,
    /// The user that it is set-uid to, and the group that it is set-gid to.
    pub set_ids: [Option<u32>; 2],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    File,
    EnterDirectory,
    LeaveDirectory,
}

impl Entry {
    pub fn is_top(&self) -> bool {
        self.inner.as_os_str().is_empty()
    }

    /// A file's size now, and a reader of at most that many bytes.
    pub fn open(&self) -> io::Result<(u64, impl Read + use<>)> {
        let mut file = File::open(&self.path)?;
        let mut head = Vec::new();
        let read = (&mut file).take(MEASURED_BYTES).read_to_end(&mut head)? as u64;
        let size = if read < MEASURED_BYTES { read } else { file.metadata()?.len().max(read) };
        Ok((size, Cursor::new(head).chain(file).take(size)))
    }
}

/// Everything under the sources, parents first, with symlinks followed.
pub fn list(sources: &[PathBuf], recursive: bool) -> io::Result<Vec<Entry>> {
    let mut walk = Walk { recursive, entries: Vec::new(), ancestors: Vec::new() };
    let mut destinations = HashSet::new();
    for source in sources {
        let first = walk.entries.len();
        walk.visit(source, PathBuf::new())?;
        // Directories of one name merge, so two files may meet at any depth.
        let top = Some(base_name(source)).filter(|&name| name != ".").map(Path::new).unwrap_or(Path::new(""));
        let mut files = walk.entries[first..].iter().filter(|entry| entry.kind == Kind::File);
        if let Some(second) = files.find(|file| !destinations.insert(top.join(&file.inner))) {
            return Err(refusal(&second.path, "another source has the same name, and would be overwritten"));
        }
    }
    Ok(walk.entries)
}

/// As for `cp`, a directory named by `.` or `..` gives its contents and not itself.
fn base_name(path: &Path) -> &OsStr {
    match path.as_os_str().as_bytes().rsplit(|&byte| byte == b'/').find(|part| !part.is_empty()) {
        None | Some(b"..") => OsStr::new("."),
        Some(name) => OsStr::from_bytes(name),
    }
}

/// `NAME.HOST`, or just `HOST` for a source that has no name of its own, such as `.` or `/`.
pub fn fetched_name(source: &Path, host: &OsStr) -> OsString {
    source.file_name().map_or(host.to_owned(), |name| [name, host].join(OsStr::new(".")))
}

struct Walk {
    recursive: bool,
    entries: Vec<Entry>,
    ancestors: Vec<(u64, u64)>,
}

impl Walk {
    fn visit(&mut self, path: &Path, inner: PathBuf) -> io::Result<()> {
        let status = fs::metadata(path).map_err(about(path))?;
        let attributes =
            Attributes { mode: status.mode() & ORDINARY_BITS, accessed: status.atime(), modified: status.mtime() };
        let set_ids = [(libc::S_ISUID, status.uid()), (libc::S_ISGID, status.gid())]
            .map(|(bit, id)| (status.mode() & bit != 0).then_some(id));
        let entry = |kind| Entry {
            kind,
            path: path.into(),
            name: base_name(path).into(),
            inner: inner.clone(),
            attributes,
            set_ids,
        };
        if status.is_file() {
            File::open(path).map_err(about(path))?;
            self.entries.push(entry(Kind::File));
            return Ok(());
        }
        if !status.is_dir() {
            return Err(refusal(path, "not a regular file or a directory"));
        }
        if !self.recursive {
            return Err(refusal(path, "is a directory; add -r to copy it"));
        }
        if self.ancestors.contains(&(status.dev(), status.ino())) {
            return Err(refusal(path, "a symlink leads back into its own directory"));
        }
        self.ancestors.push((status.dev(), status.ino()));
        self.entries.push(entry(Kind::EnterDirectory));
        for name in names_in(path).map_err(about(path))? {
            self.visit(&path.join(&name), inner.join(&name))?;
        }
        self.entries.push(entry(Kind::LeaveDirectory));
        self.ancestors.pop();
        Ok(())
    }
}

fn names_in(directory: &Path) -> io::Result<Vec<OsString>> {
    let mut names = fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}
