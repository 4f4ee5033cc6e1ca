//! Prints hosts' output in whole lines, each after its host's label.

use std::collections::HashMap;
use std::io::{self, Seek, Write};

use tempfile::SpooledTempFile;

use super::Console;
use crate::pipe::Pipe;
use crate::spool::no_room;

/// An unfinished line waits on disk past this size.
const MEMORY_BYTES: usize = 256 * 1024;
/// A line is cut here, so that a host that never ends one cannot fill the disk.
const MAX_LINE_BYTES: u64 = 256 << 20;

pub struct Lines<'a> {
    labels: &'a [String],
    labelled: bool,
    unfinished: HashMap<(usize, Pipe), SpooledTempFile>,
}

impl<'a> Lines<'a> {
    pub fn new(labels: &'a [String], labelled: bool) -> Self {
        Self { labels, labelled, unfinished: HashMap::new() }
    }

    pub fn print(&mut self, console: &mut Console, host: usize, pipe: Pipe, bytes: &[u8]) -> io::Result<()> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            let begun = if start == 0 { self.unfinished.remove(&(host, pipe)) } else { None };
            self.print_line(console.pipe(pipe), host, begun, &bytes[start..=end])?;
            start = end + 1;
        }
        if start < bytes.len() {
            let line = self.unfinished.entry((host, pipe)).or_insert_with(|| SpooledTempFile::new(MEMORY_BYTES));
            line.write_all(&bytes[start..]).map_err(no_room)?;
            if line.stream_position()? >= MAX_LINE_BYTES {
                self.end_line(console, host, pipe)?;
                if self.labelled {
                    let (label, limit) = (&self.labels[host], MAX_LINE_BYTES >> 20);
                    console.say(format_args!("{label}: a line longer than {limit} MiB goes on in the next one"));
                }
            }
        }
        console.flush();
        Ok(())
    }

    /// Prints what the host left without a newline.
    pub fn close(&mut self, console: &mut Console, host: usize) -> io::Result<()> {
        Pipe::BOTH.into_iter().try_for_each(|pipe| self.end_line(console, host, pipe))
    }

    /// Without labels, the bytes are the host's own and no newline is added.
    fn end_line(&mut self, console: &mut Console, host: usize, pipe: Pipe) -> io::Result<()> {
        let Some(begun) = self.unfinished.remove(&(host, pipe)) else { return Ok(()) };
        self.print_line(console.pipe(pipe), host, Some(begun), if self.labelled { b"\n" } else { b"" })?;
        console.pipe(pipe).flush()
    }

    fn print_line(
        &self,
        out: &mut impl Write,
        host: usize,
        begun: Option<SpooledTempFile>,
        end: &[u8],
    ) -> io::Result<()> {
        if self.labelled {
            out.write_all(self.labels[host].as_bytes())?;
            out.write_all(b": ")?;
        }
        if let Some(mut begun) = begun {
            begun.rewind()?;
            io::copy(&mut begun, out)?;
        }
        out.write_all(end)
    }
}
