//! One host's turn: start its command, feed it, pass its output on, and stop it if need be.

use std::io::{self, ErrorKind};
use std::sync::mpsc::Sender;
use std::thread;
use std::time::{Duration, Instant};

use super::start::Process;
use super::undertaker::Undertaker;
use super::{Board, Ending, Event, HostOutcome, Input, Job, Starter};
use crate::os::interrupt::CHECK_EVERY;
use crate::os::pipe::Pipe;
use crate::remote::transport::{CommandEnd, Output, Stage, wait_any};

pub(super) const INPUT_BYTES: usize = 128 * 1024;
const BACKLOG_PAUSE: Duration = Duration::from_millis(1);
/// How long a stopped command has to say its last words and leave.
const GRACE: Duration = Duration::from_secs(1);
/// More than an SSH window holds, so that all that it printed before it was stopped is kept.
const LAST_WORDS_BYTES: usize = 4 << 20;

pub(super) fn run(
    host: usize,
    job: &Job,
    starter: &Starter,
    undertaker: &Undertaker,
    board: &Board,
    events: &Sender<Event>,
    buffer: &mut [u8],
) -> Ending {
    if !board.begin(host) {
        return Ending::at_once(HostOutcome::Cancelled);
    }
    let began = Instant::now();
    let started = starter.start((job.invocation)(host));
    let connecting = began.elapsed();
    let mut turn = match started {
        Ok(process) => Turn { host, process, undertaker, board, events, buffer },
        Err(failure) if failure.stage == Stage::Interrupted => return Ending::at_once(HostOutcome::Interrupted),
        Err(failure) => return Ending { connecting, ..Ending::at_once(HostOutcome::Unreachable(failure)) },
    };
    board.started(host);
    turn.process.stream.linger(job.limits.linger);
    let outcome = turn.converse((job.input)(host), job.limits.timeout);
    let running = began.elapsed() - connecting;
    let may_still_run = !matches!(outcome, HostOutcome::Ended(_)) && !turn.stop();
    let is_cut_short = matches!(outcome, HostOutcome::Ended(_)) && turn.process.stream.is_cut_short();
    Ending { outcome, connecting, running, may_still_run, is_cut_short }
}

struct Turn<'a> {
    host: usize,
    process: Process,
    undertaker: &'a Undertaker,
    board: &'a Board,
    events: &'a Sender<Event>,
    buffer: &'a mut [u8],
}

impl Turn<'_> {
    fn converse(&mut self, input: Box<dyn Input + '_>, timeout: Option<Duration>) -> HostOutcome {
        let began = Instant::now();
        let mut input = Some(input);
        loop {
            let left = timeout.map_or(CHECK_EVERY, |timeout| timeout.saturating_sub(began.elapsed()));
            if self.board.must_stop(self.host) {
                return HostOutcome::Interrupted;
            }
            if left.is_zero() {
                return HostOutcome::TimedOut;
            }
            if self.board.is_backed_up(self.host) {
                thread::sleep(BACKLOG_PAUSE);
                continue;
            }
            let starved = match self.feed(&mut input) {
                Ok(starved) => starved,
                Err(error) => return HostOutcome::Dropped(error.to_string()),
            };
            if let (Some(end), _) = self.pump() {
                return HostOutcome::Ended(end);
            }
            let source = input.as_ref().filter(|_| starved).and_then(|input| input.source());
            if input.is_none() || starved || self.process.stream.queued() > 0 {
                wait_any([&self.process.stream], source.as_slice(), left.min(CHECK_EVERY));
            }
        }
    }

    /// Queues more input once the last has gone. Returns whether there was none to be had yet.
    fn feed(&mut self, input: &mut Option<Box<dyn Input + '_>>) -> io::Result<bool> {
        let stream = &mut self.process.stream;
        let Some(reader) = input.as_mut().filter(|_| stream.queued() == 0) else { return Ok(false) };
        match reader.read(self.buffer) {
            Ok(0) => {
                stream.close_input();
                *input = None;
            }
            Ok(count) => stream.send(&self.buffer[..count]),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(true),
            Err(error) => return Err(error),
        }
        Ok(false)
    }

    /// Also returns how many bytes were passed on.
    fn pump(&mut self) -> (Option<CommandEnd>, usize) {
        let mut output = Output::default();
        let end = self.process.stream.pump(&mut output);
        if let Some(remains) = self.process.take_remains() {
            self.undertaker.watch(self.host, remains);
        }
        let count = output.size();
        self.board.pass_on(self.events, self.host, Pipe::Stdout, output.stdout);
        self.board.pass_on(self.events, self.host, Pipe::Stderr, output.stderr);
        (end, count)
    }

    /// Returns whether the command is known to be gone.
    fn stop(&mut self) -> bool {
        let found = self.process.kill();
        let began = Instant::now();
        let mut passed_on = 0;
        while began.elapsed() < GRACE && passed_on < LAST_WORDS_BYTES {
            let (None, count) = self.pump() else { return found };
            passed_on += count;
            self.process.stream.wait(CHECK_EVERY);
        }
        found
    }
}
