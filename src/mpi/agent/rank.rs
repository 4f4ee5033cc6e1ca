//! One rank's process and the descriptors that lead to it.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Instant;

use rustix::io::{FdFlags, fcntl_setfd, ioctl_fionbio};
use rustix::process::Pid;

use crate::mpi::placement::Rank;
use crate::mpi::pmi;
use crate::mpi::protocol::Stage;
use crate::os::fd::read_available;
use crate::os::pipe::Pipe;

/// What a pipe holds by default.
pub const READ_SIZE: usize = 64 * 1024;

pub struct RankProcess {
    pub rank: Rank,
    /// It leads a process group of its own.
    pub pid: Pid,
    pub stage: Stage,
    pub exited_at: Option<Instant>,
    pipes: [Option<File>; 2],
    pmi: Option<UnixStream>,
    unread_requests: Vec<u8>,
}

impl RankProcess {
    /// Rank 0 also gives its stdin.
    pub fn spawn(mut command: Command, rank: Rank, stage: Stage) -> io::Result<(Self, Option<File>)> {
        let (pmi, theirs) = UnixStream::pair()?;
        pmi.set_nonblocking(true)?;
        // Only this thread starts processes, so no other child can inherit it.
        fcntl_setfd(&theirs, FdFlags::empty())?;
        command.env("PMI_FD", theirs.as_raw_fd().to_string()).process_group(0);
        command.stdin(if rank == 0 { Stdio::piped() } else { Stdio::null() });
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let pipes = [nonblocking(child.stdout.take())?, nonblocking(child.stderr.take())?];
        let pid = Pid::from_child(&child);
        let process = Self { rank, pid, stage, exited_at: None, pipes, pmi: Some(pmi), unread_requests: Vec::new() };
        Ok((process, nonblocking(child.stdin.take())?))
    }

    pub fn pipe(&self, pipe: Pipe) -> Option<BorrowedFd<'_>> {
        self.pipes[pipe as usize].as_ref().map(File::as_fd)
    }

    pub fn pmi_socket(&self) -> Option<BorrowedFd<'_>> {
        self.pmi.as_ref().map(UnixStream::as_fd)
    }

    pub fn has_open_pipe(&self) -> bool {
        self.pipes.iter().any(Option::is_some)
    }

    /// What the pipe holds now, up to `most` bytes.
    pub fn read(&mut self, pipe: Pipe, most: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(most.min(READ_SIZE));
        read_available(&mut self.pipes[pipe as usize], most, &mut bytes);
        bytes
    }

    /// The whole PMI-1 requests that have come.
    pub fn requests(&mut self) -> Vec<String> {
        read_available(&mut self.pmi, pmi::MAX_LINE, &mut self.unread_requests);
        let whole = match self.unread_requests.iter().rposition(|&byte| byte == b'\n') {
            Some(newline) => newline + 1,
            None if self.unread_requests.len() > pmi::MAX_LINE => self.unread_requests.len(),
            None => 0,
        };
        let lines: Vec<u8> = self.unread_requests.drain(..whole).collect();
        String::from_utf8_lossy(&lines).lines().map(str::to_owned).collect()
    }

    /// A rank waits for each answer before it asks again, so the socket always has room.
    pub fn answer(&mut self, line: &str) {
        self.pmi.take_if(|socket| socket.write_all(line.as_bytes()).is_err());
    }
}

fn nonblocking(pipe: Option<impl Into<OwnedFd>>) -> io::Result<Option<File>> {
    let file = pipe.map(|pipe| File::from(pipe.into()));
    file.as_ref().map(|file| ioctl_fionbio(file, true)).transpose()?;
    Ok(file)
}

/// Rank 0's stdin, and what is waiting to go in.
#[derive(Default)]
pub struct Input {
    pub pipe: Option<File>,
    waiting: Vec<u8>,
}

impl Input {
    /// No bytes close the pipe. The launcher sends nothing until the last bytes were taken.
    pub fn offer(&mut self, bytes: Vec<u8>) {
        self.pipe.take_if(|_| bytes.is_empty());
        self.waiting = bytes;
    }

    pub fn blocked_pipe(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().filter(|_| !self.waiting.is_empty()).map(File::as_fd)
    }

    /// Whether this wrote the last of the waiting bytes. It never does once the rank has closed its end.
    pub fn write_some(&mut self) -> bool {
        let Some(pipe) = self.pipe.as_mut().filter(|_| !self.waiting.is_empty()) else { return false };
        match pipe.write(&self.waiting) {
            Ok(length) => drop(self.waiting.drain(..length)),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(_) => self.pipe = None,
        }
        self.waiting.is_empty()
    }
}
