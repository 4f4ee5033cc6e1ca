//! Puts the output of many hosts or ranks back into whole lines, so that none writes into the middle of another's.

use std::collections::BTreeMap;
use std::io::{self, Seek, Write};
use std::time::{Duration, Instant};

use tempfile::SpooledTempFile;

use crate::os::pipe::Pipe;
use crate::output::spool::no_room;
use crate::units::Bytes;

/// A host or rank, by its number, and one of its outputs.
pub type Source = (usize, Pipe);

/// Each line is written after its source's label. With an empty label no newline is ever added.
pub struct Lines {
    /// An unfinished line waits on disk past this size.
    memory_bytes: usize,
    /// A line is cut here, so that a source that never ends one cannot fill the memory or the disk.
    pub longest: Bytes,
    /// Each with the time of its latest bytes.
    unfinished: BTreeMap<Source, (SpooledTempFile, Instant)>,
}

impl Lines {
    /// For a window of hosts at a time.
    pub fn spilling_to_disk() -> Self {
        Self { memory_bytes: 256 * 1024, longest: Bytes::mib(256), unfinished: BTreeMap::new() }
    }

    /// For thousands of ranks at once. It fails only if the writer does.
    pub fn in_memory() -> Self {
        Self { memory_bytes: usize::MAX, longest: Bytes::mib(1), unfinished: BTreeMap::new() }
    }

    /// Writes the lines that `bytes` completes. Returns whether one had to be cut.
    pub fn write(&mut self, source: Source, label: &str, bytes: &[u8], out: &mut impl Write) -> io::Result<bool> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            out.write_all(label.as_bytes())?;
            if start == 0 {
                self.write_unfinished(source, out)?;
            }
            out.write_all(&bytes[start..=end])?;
            start = end + 1;
        }
        if start == bytes.len() {
            return Ok(false);
        }
        let begin = || (SpooledTempFile::new(self.memory_bytes), Instant::now());
        let (line, grew_at) = self.unfinished.entry(source).or_insert_with(begin);
        *grew_at = Instant::now();
        line.write_all(&bytes[start..]).map_err(no_room)?;
        if line.stream_position()? < self.longest.0 {
            return Ok(false);
        }
        self.end(source, label, out).map(|()| true)
    }

    /// Writes what the source has left without a newline.
    pub fn end(&mut self, source: Source, label: &str, out: &mut impl Write) -> io::Result<()> {
        if !self.unfinished.contains_key(&source) {
            return Ok(());
        }
        out.write_all(label.as_bytes())?;
        self.write_unfinished(source, out)?;
        if label.is_empty() { Ok(()) } else { writeln!(out) }
    }

    /// The sources whose unfinished line has not grown for this long, such as a prompt.
    pub fn idle_for(&self, time: Duration) -> Vec<Source> {
        self.unfinished.iter().filter(|(_, (_, grew_at))| grew_at.elapsed() >= time).map(|(&idle, _)| idle).collect()
    }

    fn write_unfinished(&mut self, source: Source, out: &mut impl Write) -> io::Result<()> {
        let Some((mut line, _)) = self.unfinished.remove(&source) else { return Ok(()) };
        line.rewind()?;
        io::copy(&mut line, out).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_come_out_whole_and_no_byte_is_lost() {
        let (mut lines, mut out) = (Lines::in_memory(), Vec::new());
        let long = "x".repeat(1 << 20);
        for (rank, text) in [(0, "one\ntw"), (1, "other"), (0, "o\n"), (2, &long)] {
            let was_cut = lines.write((rank, Pipe::Stdout), &format!("{rank} "), text.as_bytes(), &mut out).unwrap();
            assert_eq!(was_cut, rank == 2);
        }
        assert_eq!((lines.idle_for(Duration::MAX), lines.idle_for(Duration::ZERO)), (vec![], vec![(1, Pipe::Stdout)]));
        lines.end((1, Pipe::Stdout), "", &mut out).unwrap();
        assert!(out == format!("0 one\n0 two\n2 {long}\nother").as_bytes());
    }
}
