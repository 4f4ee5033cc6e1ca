//! Stdout and stderr, for output that comes from hosts.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::os::fd::BorrowedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

use crate::os::fd::poll;
use crate::os::interrupt;
use crate::os::pipe::Pipe;
use crate::text::printable;

/// What a shell reports for a program that wrote to a closed pipe.
const CLOSED_PIPE: u8 = 128 + libc::SIGPIPE as u8;

/// A writer that never fails. The first error stops the running job, and decides the exit status.
pub struct Terminal {
    fd: BorrowedFd<'static>,
    /// Whether control characters are spelled out.
    tamed: bool,
    error: Option<io::Error>,
}

impl Terminal {
    fn write_raw(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && self.error.is_none() {
            match rustix::io::write(self.fd, bytes) {
                Ok(count) => bytes = &bytes[count..],
                Err(Errno::INTR) => {}
                // Another program may have left the descriptor non-blocking.
                Err(Errno::AGAIN) => drop(poll(&mut [PollFd::new(&self.fd, PollFlags::OUT)], Duration::MAX)),
                Err(errno) => {
                    self.error = Some(errno.into());
                    interrupt::request(libc::SIGPIPE);
                }
            }
        }
    }
}

impl Write for Terminal {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.tamed {
            self.write_raw(&tame(bytes))
        } else {
            self.write_raw(bytes)
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Bytes that are not UTF-8 stay, since they may be a character cut in two.
fn tame(bytes: &[u8]) -> Vec<u8> {
    let mut tamed = Vec::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for line in chunk.valid().split_inclusive('\n') {
            let text = line.strip_suffix("\r\n").or(line.strip_suffix('\n')).unwrap_or(line);
            tamed.extend(printable(text).bytes().chain(line[text.len()..].bytes()));
        }
        tamed.extend(chunk.invalid());
    }
    tamed
}

pub struct Console {
    pub stdout: BufWriter<Terminal>,
    pub stderr: BufWriter<Terminal>,
    /// Who our own messages are from.
    speaker: String,
}

impl Console {
    /// Passes every byte on, as the original tools do.
    pub fn raw(speaker: &str) -> Self {
        Self::new(speaker, false)
    }

    /// Keeps hosts from steering a terminal. Pipes and files get every byte.
    pub fn native() -> Self {
        Self::new("shakedown", true)
    }

    fn new(speaker: &str, tamed: bool) -> Self {
        let open = |fd: BorrowedFd<'static>| {
            BufWriter::with_capacity(1 << 16, Terminal { fd, tamed: tamed && fd.is_terminal(), error: None })
        };
        Self { stdout: open(rustix::stdio::stdout()), stderr: open(rustix::stdio::stderr()), speaker: speaker.into() }
    }

    pub fn pipe(&mut self, pipe: Pipe) -> &mut BufWriter<Terminal> {
        match pipe {
            Pipe::Stdout => &mut self.stdout,
            Pipe::Stderr => &mut self.stderr,
        }
    }

    /// A failure shows in [`Self::loss`].
    pub fn print(&mut self, pipe: Pipe, bytes: &[u8]) {
        let _ = self.pipe(pipe).write_all(bytes);
    }

    pub fn say(&mut self, message: impl Display) {
        self.flush();
        complain(&self.speaker, message);
    }

    pub fn flush(&mut self) {
        let _ = (self.stdout.flush(), self.stderr.flush());
    }

    /// Flushes, and gives the exit status if output was lost. Only a closed pipe goes without a message.
    pub fn loss(&mut self) -> Option<u8> {
        self.flush();
        match self.stdout.get_mut().error.take().or(self.stderr.get_mut().error.take())? {
            error if error.kind() == ErrorKind::BrokenPipe => Some(CLOSED_PIPE),
            error => {
                self.say(format_args!("cannot write the output: {error}"));
                Some(1)
            }
        }
    }
}

/// Unlike `eprintln!`, this survives a closed stderr.
pub fn complain(speaker: &str, message: impl Display) {
    let line = format!("{speaker}: {}\n", printable(&message.to_string()));
    let _ = io::stderr().write_all(line.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_line_ends_but_no_other_controls() {
        assert_eq!(tame(b"a\x1b[2J\rb\r\nc\xff\n"), b"a\\u{1b}[2J\\rb\r\nc\xff\n");
    }
}
