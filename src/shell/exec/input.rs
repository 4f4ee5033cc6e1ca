//! What commands get on their stdin.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::time::Duration;

use crate::os::fd::wait_readable;
use crate::os::lock;
use crate::output::spool::no_room;

/// A reader that fails with `WouldBlock` where it would have to wait.
pub trait Input: Read {
    /// What becomes readable once there is more.
    fn source(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}

impl Input for io::Empty {}
impl Input for io::Cursor<Vec<u8>> {}

/// One input for every host. It is read only as the fastest host wants it, and kept on disk for the others.
pub struct Broadcast {
    source: File,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    file: Option<File>,
    len: u64,
    ended: bool,
    /// Once a piece is lost, no host may go on as if it had had it all.
    failure: Option<String>,
}

impl Broadcast {
    pub fn new(source: OwnedFd) -> Self {
        Self { source: source.into(), kept: Mutex::default() }
    }

    pub fn reader(&self) -> impl Input {
        Replay { broadcast: self, offset: 0 }
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut kept = lock(&self.kept);
        if let Some(failure) = &kept.failure {
            return Err(io::Error::other(format!("stdin: {failure}")));
        }
        match &kept.file {
            Some(file) if offset < kept.len => file.read_at(buffer, offset),
            _ if kept.ended => Ok(0),
            _ if !wait_readable(self.source.as_fd(), Duration::ZERO) => Err(ErrorKind::WouldBlock.into()),
            _ => self
                .read_more(buffer, &mut kept)
                .map_err(|error| io::Error::other(format!("stdin: {}", kept.failure.insert(error.to_string())))),
        }
    }

    fn read_more(&self, buffer: &mut [u8], kept: &mut Kept) -> io::Result<usize> {
        let count = match (&self.source).read(buffer) {
            // nohup leaves a stdin that is open for writing only.
            Err(error) if error.raw_os_error() == Some(libc::EBADF) => 0,
            count => count?,
        };
        kept.ended = count == 0;
        if count > 0 {
            let file = kept.file.take().map_or_else(tempfile::tempfile, Ok).map_err(no_room)?;
            kept.file.insert(file).write_all_at(&buffer[..count], kept.len).map_err(no_room)?;
            kept.len += count as u64;
        }
        Ok(count)
    }
}

struct Replay<'a> {
    broadcast: &'a Broadcast,
    offset: u64,
}

impl Read for Replay<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.broadcast.read_at(buffer, self.offset).inspect(|&count| self.offset += count as u64)
    }
}

impl Input for Replay<'_> {
    fn source(&self) -> Option<BorrowedFd<'_>> {
        Some(self.broadcast.source.as_fd())
    }
}
