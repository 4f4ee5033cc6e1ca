//! Sends files to a host, as calls to the functions of push.sh with each file's bytes in between.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, Cursor, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::slice;
use std::sync::Arc;

use super::script::{Expansion, load, quote, remote_path, token};
use super::tree::{self, Entry, Kind};
use super::{Attributes, CopyOptions, refusal};
use crate::os::files::about;
use crate::shell::exec::Input;

pub struct Push {
    entries: Vec<Entry>,
    preserve: bool,
    several: bool,
    /// What a host prints once it has everything. An account that may run nothing can exit with 0 too.
    receipt: Arc<str>,
}

impl Push {
    /// Checks every source.
    pub fn new(sources: &[PathBuf], options: CopyOptions) -> io::Result<Self> {
        let entries = tree::list(sources, options.recursive)?;
        Ok(Self { entries, preserve: options.preserve, several: sources.len() > 1, receipt: token().into() })
    }

    /// The stdin for one host's [`super::BOOTSTRAP`].
    pub fn input(&self, destination: &OsStr, expansion: Expansion) -> impl Input + use<'_> {
        let makes_directory = self.entries.first().is_some_and(|entry| entry.kind != Kind::File);
        let needs_directory = self.several || (destination.as_bytes().ends_with(b"/") && !makes_directory);
        let mut opening = load(include_str!("push.sh"));
        opening.extend([b"set -- ", &remote_path(destination, expansion)[..], b"\n"].concat());
        opening.extend(format!("destination \"$*\" {needs_directory}\n").bytes());
        Sending { push: self, entries: self.entries.iter(), current: Box::new(Cursor::new(opening)), closed: false }
    }

    pub fn receipts(&self) -> Receipts {
        Receipts { expected: Arc::clone(&self.receipt), heard: HashMap::new() }
    }

    /// Nobody on the host can foresee it, and yet every host is sent the same bytes.
    fn partial_name(&self, entry: &Entry) -> String {
        let secret = blake3::hash(self.receipt.as_bytes());
        blake3::keyed_hash(secret.as_bytes(), entry.path.as_os_str().as_bytes()).to_hex()[..16].to_owned()
    }

    fn calls_for<'a>(&self, entry: &'a Entry) -> io::Result<Box<dyn Read + 'a>> {
        let Attributes { mode, accessed, modified } = entry.attributes;
        let [user, group] = entry.set_ids.map(|id| id.map_or("-".into(), |id| id.to_string()));
        let stamp =
            if self.preserve { format!("0{mode:o} {accessed} {modified} {user} {group}") } else { String::new() };
        let inner = quote(if entry.is_top() { PathBuf::new() } else { Path::new("/").join(&entry.inner) });
        let mut calls = if entry.is_top() { call("top ", &quote(&entry.name), "") } else { Vec::new() };
        match entry.kind {
            Kind::EnterDirectory => calls.extend(call("folder ", &inner, &format!("0{mode:o}"))),
            Kind::LeaveDirectory if self.preserve => calls.extend(call("stamp \"$root\"", &inner, &stamp)),
            Kind::LeaveDirectory => {}
            Kind::File => {
                let (size, data) = entry.open().map_err(about(&entry.path))?;
                calls.extend(call("receive ", &inner, &format!("0{mode:o} {size} {}", self.partial_name(entry))));
                let data = Exactly { data, left: size, path: &entry.path };
                return Ok(Box::new(Cursor::new(calls).chain(data).chain(Cursor::new(format!("keep {stamp}\n")))));
            }
        }
        Ok(Box::new(Cursor::new(calls)))
    }
}

fn call(function: &str, word: &[u8], more: &str) -> Vec<u8> {
    [function.as_bytes(), word, b" ", more.as_bytes(), b"\n"].concat()
}

struct Sending<'a> {
    push: &'a Push,
    entries: slice::Iter<'a, Entry>,
    current: Box<dyn Read + 'a>,
    closed: bool,
}

impl Read for Sending<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.current.read(buffer)?;
            if count > 0 || self.closed {
                return Ok(count);
            }
            self.current = match self.entries.next() {
                Some(entry) => self.push.calls_for(entry)?,
                None => {
                    self.closed = true;
                    Box::new(Cursor::new(format!("echo {}; exit 0\n", self.push.receipt)))
                }
            };
        }
    }
}

impl Input for Sending<'_> {}

/// A file's bytes, which have been promised by number.
struct Exactly<'a, R> {
    data: R,
    left: u64,
    path: &'a Path,
}

impl<R: Read> Read for Exactly<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.data.read(buffer).map_err(about(self.path))?;
        self.left -= count as u64;
        if count == 0 && self.left > 0 { Err(refusal(self.path, "shrank while it was being sent")) } else { Ok(count) }
    }
}

/// Listens for each host's receipt, among whatever its start-up and logout files print.
pub struct Receipts {
    expected: Arc<str>,
    heard: HashMap<usize, Vec<u8>>,
}

impl super::Replies for Receipts {
    fn take(&mut self, host: usize, bytes: &[u8]) -> io::Result<()> {
        let heard = self.heard.entry(host).or_default();
        heard.extend(bytes);
        let from = memchr::memmem::find(heard, self.expected.as_bytes());
        heard.drain(..from.unwrap_or(heard.len().saturating_sub(self.expected.len())));
        heard.truncate(self.expected.len());
        Ok(())
    }

    fn is_complete(&mut self, host: usize) -> bool {
        self.heard.remove(&host).is_some_and(|heard| heard == self.expected.as_bytes())
    }
}
