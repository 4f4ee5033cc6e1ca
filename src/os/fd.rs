//! Waiting on descriptors, and reading from them without blocking.

use std::io::{ErrorKind, Read};
use std::os::fd::BorrowedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

/// Whether any descriptor became ready within `timeout`. A signal ends the wait early.
pub fn poll(fds: &mut [PollFd<'_>], timeout: Duration) -> bool {
    rustix::event::poll(fds, Timespec::try_from(timeout).ok().as_ref()).is_ok_and(|ready| ready > 0)
}

/// Whether `fd` became readable, or was closed, within `timeout`.
pub fn wait_readable(fd: BorrowedFd<'_>, timeout: Duration) -> bool {
    poll(&mut [PollFd::from_borrowed_fd(fd, PollFlags::IN)], timeout)
}

/// Appends up to `most` bytes of what a non-blocking source holds now, and closes it at its end.
pub fn read_available(source: &mut Option<impl Read>, most: usize, bytes: &mut Vec<u8>) {
    source.take_if(|source| match source.take(most as u64).read_to_end(bytes) {
        Ok(length) => length < most,
        Err(error) => error.kind() != ErrorKind::WouldBlock,
    });
}
