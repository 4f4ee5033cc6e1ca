//! Copies files to and from hosts that have only a shell and its usual tools. Each file arrives whole or not at all.

mod fetch;
mod incoming;
mod push;
pub mod rcp;
mod script;
mod tree;

use std::io;
use std::path::Path;

pub use fetch::Fetch;
pub use push::Push;
pub use script::{BOOTSTRAP, Expansion};

use crate::os::files::about;
use crate::os::pipe::Pipe;
use crate::shell::exec::{Ending, Sink};

#[derive(Clone, Copy, Default)]
pub struct CopyOptions {
    pub recursive: bool,
    /// Keep modes and times.
    pub preserve: bool,
}

/// A mode without its set-id bits.
const ORDINARY_BITS: u32 = 0o1777;

/// What a copy carries over besides the bytes.
#[derive(Clone, Copy)]
struct Attributes {
    /// Without the set-id bits, which mean something else under another owner.
    mode: u32,
    /// Seconds since 1970.
    accessed: i64,
    modified: i64,
}

fn refusal(path: &Path, reason: &str) -> io::Error {
    about(path)(io::Error::other(reason))
}

/// Reads what hosts print on stdout during a copy.
pub trait Replies {
    fn take(&mut self, host: usize, bytes: &[u8]) -> io::Result<()>;

    /// Called once a host has ended: whether it got to the end of its copy.
    fn is_complete(&mut self, host: usize) -> bool;
}

/// Gives a copy's stdout to its `replies`, and the hosts' complaints and outcomes to `report`.
pub struct CopySink<'a> {
    pub replies: &'a mut dyn Replies,
    pub report: &'a mut dyn Sink,
}

impl Sink for CopySink<'_> {
    fn output(&mut self, host: usize, pipe: Pipe, bytes: &[u8]) -> io::Result<()> {
        match pipe {
            Pipe::Stdout => self.replies.take(host, bytes),
            Pipe::Stderr => self.report.output(host, pipe, bytes),
        }
    }

    fn close(&mut self, host: usize, ending: &Ending) -> io::Result<()> {
        let is_complete = self.replies.is_complete(host);
        self.report.close(host, ending)?;
        if is_complete || !ending.outcome.succeeded() {
            return Ok(());
        }
        Err(io::Error::other("the host's shell left before the copy was done"))
    }

    fn finished(&mut self, host: usize, ending: &Ending) {
        self.report.finished(host, ending);
    }
}
