//! A process that makes driver calls for one GPU, and what is said to it over the socket that is its stdin.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use signal_hook::low_level::signal_name;

use super::{LONGEST_CALL, LONGEST_START, Step};
use crate::acceptance::model::facts::{GpuName, GpuTrial, GpuVendor};
use crate::acceptance::protocol::Reply;
use crate::acceptance::record::evidence::Fault;
use crate::os::fd::wait_readable;
use crate::remote::frame::{self, Decoder, Frame};
use crate::units::Span;

/// A driver takes a while to tear down a context. A process that is stuck in one outlives even SIGKILL.
const TIME_TO_END: Duration = Duration::from_secs(3);

/// The first thing that a helper is told.
#[derive(Serialize, Deserialize)]
pub enum Task {
    List(GpuVendor),
    Try(GpuName),
    /// Carry out requests for transfers, with buffers on the GPU.
    Serve(GpuName),
    /// Report each driver call, and then keep the GPU busy.
    Rehearse(GpuName),
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Started,
    Listed(Result<Vec<String>, String>),
    Tried(GpuTrial),
    /// One for each request.
    Handled(Option<Reply>),
    /// From a transfer that is running.
    Progress(Reply),
    Step(Step),
    Rehearsed,
    /// Its last words.
    Failed(Fault),
}

/// Either end of the socket.
pub struct Line {
    pub socket: UnixStream,
    decoder: Decoder,
}

impl Line {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, decoder: Decoder::default() }
    }

    /// `None` if nothing came in time. The end of the stream is an error.
    pub fn receive<T: DeserializeOwned>(&mut self, wait: Duration) -> io::Result<Option<T>> {
        let (since, mut buffer) = (Instant::now(), [0; 4096]);
        loop {
            if let Some(Frame::Data(payload)) = self.decoder.next_frame().map_err(io::Error::other)? {
                return frame::decode(&payload).map(Some).map_err(io::Error::other);
            }
            if wait_readable(self.socket.as_fd(), wait.saturating_sub(since.elapsed())) {
                match self.socket.read(&mut buffer)? {
                    0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                    count => self.decoder.push(&buffer[..count]),
                }
            } else if since.elapsed() >= wait {
                return Ok(None);
            }
        }
    }
}

/// A message for an end that has gone is dropped. The reader notices that.
pub fn send(mut socket: &UnixStream, message: &impl Serialize) {
    socket.write_all(&frame::data(&frame::encode(message))).ok();
}

/// It is ended when this is dropped.
pub struct Helper {
    child: Child,
    pub line: Line,
    /// How long it may owe an answer.
    pub patience: Duration,
}

impl Helper {
    pub fn start(task: &Task) -> Result<Self, String> {
        let start = || {
            let (ours, theirs) = UnixStream::pair()?;
            ours.set_write_timeout(Some(TIME_TO_END))?;
            let mut command = Command::new("/proc/self/exe");
            // Drivers print, and the agent's stderr is for its own last words.
            command.args(["agent", "gpu"]).stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
            send(&ours, task);
            Ok(Self { child: command.spawn()?, line: Line::new(ours), patience: LONGEST_START })
        };
        start().map_err(|error: io::Error| format!("no process could be started for it: {error}"))
    }

    /// `None` if nothing came in time. An error says how the process ended.
    pub fn answer_within(&mut self, wait: Duration) -> Result<Option<Answer>, String> {
        let answer = self.line.receive(wait).map_err(|_| match self.wait().and_then(|status| status.signal()) {
            Some(signal) => format!("the driver crashed ({})", signal_name(signal).unwrap_or("a signal")),
            None => "the driver ended the process that called it".to_owned(),
        })?;
        if matches!(answer, Some(Answer::Started)) {
            self.patience = LONGEST_CALL;
        }
        Ok(answer)
    }

    pub fn next_answer(&mut self) -> Result<Answer, String> {
        match self.answer_within(self.patience)? {
            Some(Answer::Failed(fault)) => Err(fault.text),
            Some(answer) => Ok(answer),
            None => Err(self.give_up()),
        }
    }

    /// Kills it, and says why.
    pub fn give_up(&mut self) -> String {
        self.child.kill().ok();
        format!("a driver call hung for {}", Span(self.patience))
    }

    fn wait(&mut self) -> Option<ExitStatus> {
        let since = Instant::now();
        while since.elapsed() < TIME_TO_END && self.child.try_wait().ok()?.is_none() {
            thread::sleep(Duration::from_millis(1).max(since.elapsed() / 8));
        }
        self.child.try_wait().ok()?
    }
}

impl Drop for Helper {
    /// Waits, so that the next helper does not take this one for another user of the GPU.
    fn drop(&mut self) {
        self.line.socket.shutdown(Shutdown::Both).ok();
        if self.wait().is_none() {
            self.child.kill().ok();
            self.wait();
        }
    }
}
