//! Takes files from hosts, as fetch.sh sends them, and trusts no name that a host gives.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, Cursor, Write};
use std::mem;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use itertools::Itertools;
use memchr::memmem;
use rustix::fs::FileType;

use super::incoming::{self, Incoming};
use super::script::{Expansion, load, remote_path, token};
use super::tree::fetched_name;
use super::{Attributes, CopyOptions, Replies, refusal};
use crate::output::gather::file_name;
use crate::shell::exec::Input;

/// Room for two paths of the longest kind.
const MAX_HEADER_BYTES: usize = 16 * 1024;

/// Each source is saved as `DIRECTORY/NAME.HOST`.
pub struct Fetch {
    directory: PathBuf,
    options: CopyOptions,
    boundary: String,
}

impl Fetch {
    pub fn new(directory: &Path, options: CopyOptions) -> io::Result<Self> {
        if !directory.is_dir() {
            return Err(refusal(directory, "not a directory"));
        }
        Ok(Self { directory: directory.to_owned(), options, boundary: token() })
    }

    /// The stdin for [`super::BOOTSTRAP`], whose own arguments are sources too.
    pub fn input(&self, sources: &[OsString]) -> impl Input + use<> {
        let mut script = load(include_str!("fetch.sh"));
        script.extend(format!("send {} {} \"$@\"", self.boundary, self.options.recursive).bytes());
        for source in sources {
            script.push(b' ');
            script.extend(remote_path(source, Expansion::Globs));
        }
        script.push(b'\n');
        Cursor::new(script)
    }

    pub fn downloads<'a>(&'a self, hosts: &'a [String]) -> impl Replies {
        Downloads { fetch: self, hosts, running: HashMap::new() }
    }
}

struct Downloads<'a> {
    fetch: &'a Fetch,
    hosts: &'a [String],
    running: HashMap<usize, Download<'a>>,
}

impl Replies for Downloads<'_> {
    fn take(&mut self, host: usize, bytes: &[u8]) -> io::Result<()> {
        self.running.entry(host).or_insert_with(|| Download::new(self.fetch, &self.hosts[host])).take(bytes)
    }

    fn is_complete(&mut self, host: usize) -> bool {
        self.running.remove(&host).is_some_and(|download| matches!(download.field, Field::End))
    }
}

/// The field being read. A directory has no file.
enum Field {
    StartUpNoise,
    Header,
    Bytes(Option<Incoming>),
    Verdict(Option<Incoming>),
    End,
}

struct Download<'a> {
    fetch: &'a Fetch,
    host: String,
    field: Field,
    unread: Vec<u8>,
    tops: HashSet<PathBuf>,
    /// Only these may be written into, so that no symlink is followed.
    directories: HashMap<PathBuf, Attributes>,
}

impl<'a> Download<'a> {
    fn new(fetch: &'a Fetch, host: &str) -> Self {
        let (host, field) = (file_name(host), Field::StartUpNoise);
        Self { fetch, host, field, unread: Vec::new(), tops: HashSet::new(), directories: HashMap::new() }
    }

    fn take(&mut self, bytes: &[u8]) -> io::Result<()> {
        let boundary = self.fetch.boundary.as_bytes();
        let mut unread = mem::take(&mut self.unread);
        unread.extend_from_slice(bytes);
        let mut rest = &unread[..];
        while let Some(at) = memmem::find(rest, boundary) {
            self.field = self.end_field(&rest[..at])?;
            rest = &rest[at + boundary.len()..];
        }
        let (certain, maybe_boundary) = rest.split_at(rest.len().saturating_sub(boundary.len()));
        self.unread = match &mut self.field {
            Field::Header | Field::Verdict(_) if rest.len() > MAX_HEADER_BYTES => return Err(garbled()),
            Field::Header | Field::Verdict(_) => rest,
            Field::Bytes(Some(file)) => file.write_all(certain).map(|()| maybe_boundary)?,
            _ => maybe_boundary,
        }
        .to_vec();
        Ok(())
    }

    fn end_field(&mut self, bytes: &[u8]) -> io::Result<Field> {
        Ok(match mem::replace(&mut self.field, Field::StartUpNoise) {
            Field::StartUpNoise => Field::Header,
            Field::Header if bytes == b"end" => self.stamp_directories().map(|()| Field::End)?,
            Field::Header => Field::Bytes(self.begin(bytes)?),
            Field::Bytes(Some(mut file)) => file.write_all(bytes).map(|()| Field::Verdict(Some(file)))?,
            Field::Bytes(None) => Field::Verdict(None),
            Field::Verdict(Some(file)) if bytes == b"whole" => file.keep().map(|()| Field::Header)?,
            Field::Verdict(_) => Field::Header,
            Field::End => Field::End,
        })
    }

    fn begin(&mut self, header: &[u8]) -> io::Result<Option<Incoming>> {
        let (status, source, path) = header.split(|&byte| byte == 0).collect_tuple().ok_or_else(garbled)?;
        let (kind, attributes) = parse_status(status).ok_or_else(garbled)?;
        let path = self.local_path(Path::new(OsStr::from_bytes(source)), Path::new(OsStr::from_bytes(path)))?;
        if path.is_symlink() {
            return Err(refusal(&path, "is a symlink, which could lead out of the directory"));
        }
        if kind != FileType::Directory {
            return Incoming::create(&path, attributes, self.fetch.options.preserve).map(Some);
        }
        incoming::make_directory(&path, attributes)?;
        self.directories.insert(path, attributes);
        Ok(None)
    }

    fn local_path(&mut self, source: &Path, path: &Path) -> io::Result<PathBuf> {
        let top = self.fetch.directory.join(fetched_name(source, self.host.as_ref()));
        let inner = path.strip_prefix(source).map_err(|_| garbled())?;
        if inner.as_os_str().is_empty() {
            let is_new = self.tops.insert(top.clone());
            return if is_new { Ok(top) } else { Err(refusal(source, "another source has the same name")) };
        }
        let local = top.join(inner);
        let is_inside = inner.components().all(|part| matches!(part, Component::Normal(_)))
            && local.parent().is_some_and(|parent| self.directories.contains_key(parent));
        if is_inside { Ok(local) } else { Err(refusal(path, "the host sent a name outside the directory")) }
    }

    fn stamp_directories(&self) -> io::Result<()> {
        let deepest_first = self.directories.iter().sorted_by(|a, b| b.0.cmp(a.0));
        let mut to_stamp = deepest_first.filter(|_| self.fetch.options.preserve);
        to_stamp.try_for_each(|(path, &attributes)| incoming::stamp(path, attributes))
    }
}

fn parse_status(status: &[u8]) -> Option<(FileType, Attributes)> {
    let (mode, accessed, modified) = str::from_utf8(status).ok()?.split(' ').collect_tuple()?;
    let mode = u32::from_str_radix(mode, 16).ok()?;
    // A node must not be able to plant a set-user-id program on the head node.
    let attributes =
        Attributes { mode: mode & 0o777, accessed: accessed.parse().ok()?, modified: modified.parse().ok()? };
    Some((FileType::from_raw_mode(mode), attributes))
}

fn garbled() -> io::Error {
    io::Error::other("the host's answer is garbled")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// A host's answer, from records of mode, source, path and bytes.
    fn answer(fetch: &Fetch, records: &[(&str, &str, &str, &str)]) -> Vec<u8> {
        let fields = records.iter().flat_map(|(mode, source, path, bytes)| {
            [format!("{mode} 1 2\0{source}\0{path}"), bytes.to_string(), "whole".into()]
        });
        let fields = ["motd\n".into()].into_iter().chain(fields).chain(["end".into(), String::new()]);
        fields.collect_vec().join(&fetch.boundary).into_bytes()
    }

    fn fetch_into(directory: &Path) -> Fetch {
        Fetch::new(directory, CopyOptions { recursive: true, preserve: true }).unwrap()
    }

    #[test]
    fn files_arrive_however_the_answer_is_split() {
        for size in [1, 5, 33, 1000] {
            let dir = tempfile::tempdir().unwrap();
            let fetch = fetch_into(dir.path());
            let mut download = Download::new(&fetch, "n1");
            let records = [("41ed", "/log/", "/log/", ""), ("89ed", "/log/", "/log/a", "text")];
            answer(&fetch, &records).chunks(size).for_each(|bytes| download.take(bytes).unwrap());
            assert!(matches!(download.field, Field::End));
            let file = dir.path().join("log.n1/a");
            assert_eq!(fs::read(&file).unwrap(), b"text");
            assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o7777, 0o755);
        }
    }

    #[test]
    fn no_name_leads_out_of_the_directory() {
        for path in ["/log/../../escaped", "/escaped", "/log/link/escaped", "/log/link"] {
            let dir = tempfile::tempdir().unwrap();
            fs::create_dir_all(dir.path().join("in/log.n1")).unwrap();
            std::os::unix::fs::symlink(dir.path(), dir.path().join("in/log.n1/link")).unwrap();
            let fetch = fetch_into(&dir.path().join("in"));
            let records = [("41ed", "/log", "/log", ""), ("81a4", "/log", path, "text")];
            assert!(Download::new(&fetch, "n1").take(&answer(&fetch, &records)).is_err(), "{path}");
            assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
        }
    }

    #[test]
    fn a_file_cut_short_leaves_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let fetch = fetch_into(dir.path());
        let answer = answer(&fetch, &[("81a4", "/a", "/a", &"x".repeat(1000))]);
        Download::new(&fetch, "n1").take(&answer[..500]).unwrap();
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
    }
}
