//! The rcp-style records that the original pdcp and rpdcp expect of the program on a target.
//!
//! `T` gives times, `C` a file, `D` a directory and `E` its end. Each is answered by a zero byte, or by 1 and a message.

use std::ffi::OsStr;
use std::io::{self, BufRead, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::incoming::{self, Incoming};
use super::tree::{self, Entry, Kind};
use super::{Attributes, CopyOptions, ORDINARY_BITS, refusal};
use crate::os::files::about;

const MAX_RECORD_BYTES: u64 = 8192;

/// The other end of a copy.
pub struct Peer<R, W> {
    pub input: R,
    pub output: W,
}

impl<R: BufRead, W: Write> Peer<R, W> {
    /// Receives into `target`, as `pdcp -z` does. Returns whether every file was written; the peer is told of errors.
    pub fn receive(&mut self, target: &Path, must_be_directory: bool) -> io::Result<bool> {
        let received = match must_be_directory && !target.is_dir() {
            true => Err(refusal(target, "not a directory")),
            false => self.write(b"\0").and_then(|()| self.receive_records(target)),
        };
        received.or_else(|error| self.answer(Err(error)))
    }

    /// Sends the sources with `.HOST` after their names, as `rpdcp -Z` does.
    pub fn send(&mut self, sources: &[PathBuf], host: &OsStr, options: CopyOptions) -> io::Result<()> {
        let entries = tree::list(sources, options.recursive)?;
        self.await_answer()?;
        entries.iter().try_for_each(|entry| self.send_entry(entry, host, options.preserve))
    }

    fn receive_records(&mut self, target: &Path) -> io::Result<bool> {
        let mut directories: Vec<(PathBuf, Option<Attributes>)> = Vec::new();
        let (mut times, mut all_written) = (None, true);
        while let Some((&letter, record)) = self.line()?.split_first() {
            let outcome = match letter {
                b'T' => parse_times(record).map(|parsed| times = Some(parsed)).ok_or_else(garbled).map(Ok)?,
                b'E' => match directories.pop().ok_or_else(garbled)? {
                    (path, Some(attributes)) => incoming::stamp(&path, attributes),
                    _ => Ok(()),
                },
                b'C' | b'D' => {
                    let (mode, size, name) = parse_file(record).ok_or_else(garbled)?;
                    let parent = directories.last().map_or(target, |(path, _)| path);
                    let path = if parent.is_dir() { parent.join(name) } else { parent.to_owned() };
                    let (preserve, (modified, accessed)) = (times.is_some(), times.take().unwrap_or_default());
                    let attributes = Attributes { mode, accessed, modified };
                    if letter == b'C' {
                        self.receive_file(&path, size, attributes, preserve)?
                    } else {
                        // The sender would go on with the contents, so this failure has to end the copy.
                        incoming::make_directory(&path, attributes)?;
                        directories.push((path, preserve.then_some(attributes)));
                        Ok(())
                    }
                }
                _ => return Err(garbled()),
            };
            all_written &= self.answer(outcome)?;
        }
        Ok(all_written)
    }

    /// The outer error ends the copy, and the inner one only this file.
    fn receive_file(
        &mut self,
        path: &Path,
        size: u64,
        attributes: Attributes,
        preserve: bool,
    ) -> io::Result<io::Result<()>> {
        let mut file = match Incoming::create(&path.canonicalize().unwrap_or(path.into()), attributes, preserve) {
            Ok(file) => file,
            Err(error) => return Ok(Err(error)),
        };
        self.write(b"\0")?;
        let mut data = (&mut self.input).take(size);
        let written = io::copy(&mut data, &mut file);
        io::copy(&mut data, &mut io::sink())?;
        self.await_answer()?;
        Ok(written.and_then(|_| file.keep()))
    }

    fn send_entry(&mut self, entry: &Entry, host: &OsStr, preserve: bool) -> io::Result<()> {
        if entry.kind == Kind::LeaveDirectory {
            return self.ask(b"E\n");
        }
        let Attributes { mode, accessed, modified } = entry.attributes;
        let name = if entry.is_top() { tree::fetched_name(&entry.path, host) } else { entry.name.clone() }.into_vec();
        if name.contains(&b'\n') {
            return Err(refusal(&entry.path, "this protocol cannot carry a name with a newline"));
        }
        if preserve {
            self.ask(format!("T{} 0 {} 0\n", modified.max(0), accessed.max(0)).as_bytes())?;
        }
        if entry.kind == Kind::EnterDirectory {
            return self.ask(&[format!("D{mode:04o} 0 ").as_bytes(), &name, b"\n"].concat());
        }
        let (size, mut data) = entry.open().map_err(about(&entry.path))?;
        self.ask(&[format!("C{mode:04o} {size} ").as_bytes(), &name, b"\n"].concat())?;
        if io::copy(&mut data, &mut self.output)? < size {
            return Err(refusal(&entry.path, "shrank while it was being sent"));
        }
        self.ask(b"\0")
    }

    fn ask(&mut self, record: &[u8]) -> io::Result<()> {
        self.write(record)?;
        self.await_answer()
    }

    fn await_answer(&mut self) -> io::Result<()> {
        let mut answer = [0];
        self.input.read_exact(&mut answer).map_err(|_| io::Error::other("lost the connection"))?;
        if answer == [0] { Ok(()) } else { Err(io::Error::other(String::from_utf8_lossy(&self.line()?))) }
    }

    /// Returns whether the outcome was good.
    fn answer(&mut self, outcome: io::Result<()>) -> io::Result<bool> {
        match &outcome {
            Ok(()) => self.write(b"\0")?,
            Err(error) => self.write(format!("\x01{}\n", error.to_string().replace('\n', " ")).as_bytes())?,
        }
        Ok(outcome.is_ok())
    }

    /// The next record without its newline, which is empty at the end of the input.
    fn line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        (&mut self.input).take(MAX_RECORD_BYTES).read_until(b'\n', &mut line)?;
        match line.pop() {
            None => Ok(line),
            Some(b'\n') if !line.is_empty() => Ok(line),
            Some(_) => Err(garbled()),
        }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.output.write_all(bytes)?;
        self.output.flush()
    }
}

/// The times of last change and of last access.
fn parse_times(record: &[u8]) -> Option<(i64, i64)> {
    let (modified, _, accessed, _) = str::from_utf8(record).ok()?.split(' ').collect_tuple()?;
    Some((modified.parse().ok()?, accessed.parse().ok()?))
}

/// Mode, size, and a name that stays inside its directory.
fn parse_file(record: &[u8]) -> Option<(u32, u64, &OsStr)> {
    let (mode, size, name) = record.splitn(3, |&byte| byte == b' ').collect_tuple()?;
    let mode = u32::from_str_radix(str::from_utf8(mode).ok()?, 8).ok()? & ORDINARY_BITS;
    let size = str::from_utf8(size).ok()?.parse().ok()?;
    (!name.is_empty() && name != b".." && !name.contains(&b'/')).then(|| (mode, size, OsStr::from_bytes(name)))
}

fn garbled() -> io::Error {
    io::Error::other("bad record, or a name that leads out of its directory")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn bad_records_write_nothing() {
        for records in ["C0644 1 ../x\nx\0", "D0755 0 ..\n", "C0644 1 /x\nx\0", "C0644 9 x\nshort", "E\n", "?\n"] {
            let dir = tempfile::tempdir().unwrap();
            let inside = dir.path().join("inside");
            fs::create_dir(&inside).unwrap();
            let mut peer = Peer { input: records.as_bytes(), output: Vec::new() };
            assert!(!peer.receive(&inside, true).unwrap(), "{records:?}");
            assert!(peer.output.contains(&1));
            assert_eq!((fs::read_dir(&dir).unwrap().count(), fs::read_dir(&inside).unwrap().count()), (1, 0));
        }
    }
}
