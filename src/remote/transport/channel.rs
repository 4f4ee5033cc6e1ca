//! A stream carried by a libssh2 channel.

use std::cell::RefCell;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use ssh2::{BlockDirections, Error, Session};

use super::raw_channel::{DENIED, RawChannel, WOULD_BLOCK};
use super::stream::{Carrier, CommandEnd, Input, LINGER, Output, READ_SIZE};
use crate::os::fd::poll;
use crate::os::pipe::Pipe;

/// The first may have been asked before the last output was taken, and the server may answer the second before it
/// reads the command's pipes again.
const QUIET_ANSWERS: u32 = 3;

/// A non-blocking session.
pub struct Connection {
    pub session: Session,
    pub socket: Arc<TcpStream>,
}

impl Connection {
    pub fn is_blocked_sending(&self) -> bool {
        matches!(self.session.block_directions(), BlockDirections::Outbound | BlockDirections::Both)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.session.disconnect(None, "done", None);
        // libssh2 leaks a session whose teardown would block. On a dead socket it fails at once and frees all.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

pub struct SshChannel {
    connection: Connection,
    channel: RawChannel,
    stdin_open: bool,
    /// What `watch` asks for, worked out by `pump` so that waiting on an idle channel calls no libssh2.
    can_send: bool,
    blocked_sending: bool,
    buffered: bool,
    exited: Option<Instant>,
    linger: Duration,
    /// How many requests in a row the server has answered with no output in between.
    quiet_answers: u32,
}

impl SshChannel {
    pub fn new(connection: Connection, channel: RawChannel) -> Self {
        Self {
            connection,
            channel,
            stdin_open: true,
            can_send: true,
            blocked_sending: false,
            buffered: true,
            exited: None,
            linger: LINGER,
            quiet_answers: 0,
        }
    }

    /// A write that would block must be repeated as it was, which holds because the queue only grows at its back.
    fn write(&mut self, input: &mut Input) {
        while self.stdin_open && !input.queue.is_empty() {
            match self.channel.write(input.queue.as_slices().0) {
                Ok(0) => return,
                Ok(written) => drop(input.queue.drain(..written)),
                Err(error) if error.code() == WOULD_BLOCK => return,
                // The command has gone, or the connection has. Reading tells which.
                Err(_) => self.stdin_open = false,
            }
        }
        input.queue.clear();
        // libssh2 cannot resume a half-sent EOF, so it goes only when the socket has room.
        let has_room = || poll(&mut [PollFd::new(&self.connection.socket, PollFlags::OUT)], Duration::ZERO);
        if self.stdin_open && input.closing && has_room() {
            self.stdin_open = would_block(self.channel.send_eof()).unwrap_or(false);
        }
    }

    fn exchange(&mut self, input: &mut Input, output: &mut Output) -> Result<Option<CommandEnd>, Error> {
        self.write(input);
        self.blocked_sending = self.connection.is_blocked_sending();
        let size_before = output.size();
        read(&self.channel, Pipe::Stdout, &mut output.stdout)?;
        if self.channel.has_buffered() {
            read(&self.channel, Pipe::Stderr, &mut output.stderr)?;
        }
        self.blocked_sending |= self.connection.is_blocked_sending();
        if self.channel.is_at_eof() && !would_block(self.channel.await_close())? {
            let unknown = || CommandEnd::Broken("the server ended the session and gave no exit status".into());
            return Ok(Some(self.exit().unwrap_or_else(unknown)));
        }
        if let Some(exit) = self.exit()
            && self.is_drained(output.size() > size_before)
        {
            return Ok(Some(exit));
        }
        self.buffered = self.channel.has_buffered();
        self.can_send = self.channel.can_send();
        Ok(None)
    }

    fn exit(&self) -> Option<CommandEnd> {
        let signalled = self.channel.exit_signal().map(|name| CommandEnd::Signalled(signal_number(&name)));
        signalled.or(self.channel.exit_status().map(CommandEnd::Exited))
    }

    /// Whether all that an exited command wrote has come, though something in the background holds its pipes open.
    ///
    /// Silence alone may be a slow network, so the server is asked for something that it has to refuse. Its answers
    /// travel behind any output that it still has.
    fn is_drained(&mut self, has_printed: bool) -> bool {
        let has_lingered = self.exited.get_or_insert_with(Instant::now).elapsed() > self.linger;
        if has_printed {
            self.quiet_answers = 0;
        }
        while has_lingered && !self.channel.has_buffered() {
            if self.quiet_answers == QUIET_ANSWERS {
                return true;
            }
            match self.channel.set_variable("SHAKEDOWN_PING", "") {
                Err(error) if error.code() != DENIED => break,
                _ => self.quiet_answers += 1,
            }
        }
        false
    }
}

impl Carrier for SshChannel {
    fn pump(&mut self, input: &mut Input, output: &mut Output) -> Option<CommandEnd> {
        self.exchange(input, output).unwrap_or_else(|_| Some(CommandEnd::Broken("it was closed, or timed out".into())))
    }

    fn flush(&mut self, input: &mut Input) {
        self.write(input);
        self.blocked_sending = self.connection.is_blocked_sending();
        self.can_send = self.channel.can_send();
        self.buffered = self.channel.has_buffered() || self.channel.is_at_eof();
    }

    fn linger(&mut self, longest: Duration) {
        self.linger = longest;
    }

    fn is_cut_short(&self) -> bool {
        self.quiet_answers == QUIET_ANSWERS
    }

    fn watch<'a>(&'a self, input: &Input, fds: &mut Vec<PollFd<'a>>) -> Option<Duration> {
        let has_input = if input.queue.is_empty() { input.closing } else { self.can_send };
        let sending = self.blocked_sending || (self.stdin_open && has_input);
        let events = if sending { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
        fds.push(PollFd::new(&self.connection.socket, events));
        (self.buffered && !self.blocked_sending).then_some(Duration::ZERO).or(self.exited.map(|_| LINGER / 4))
    }
}

fn read(channel: &RawChannel, pipe: Pipe, into: &mut Vec<u8>) -> Result<(), Error> {
    thread_local!(static BUFFER: RefCell<Vec<u8>> = vec![0; READ_SIZE].into());
    BUFFER.with_borrow_mut(|buffer| {
        would_block(channel.read(pipe, buffer).map(|count| into.extend_from_slice(&buffer[..count]))).map(drop)
    })
}

fn would_block(result: Result<(), Error>) -> Result<bool, Error> {
    match result {
        Err(error) if error.code() == WOULD_BLOCK => Ok(true),
        other => other.map(|()| false),
    }
}

/// SSH names only the common signals, and the rest count as SIGKILL.
fn signal_number(name: &str) -> i32 {
    let is_named = |&signal: &i32| signal_hook::low_level::signal_name(signal).is_some_and(|known| &known[3..] == name);
    (1..32).find(is_named).unwrap_or(libc::SIGKILL)
}
