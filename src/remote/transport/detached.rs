//! A stream that ends with its child, even if something that the child left in the background holds its pipes.

use std::io;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::event::PollFd;
use rustix::process::{Pid, Signal, kill_process_group};

use super::child::ChildPipes;
use super::stream::{Carrier, CommandEnd, Input, LINGER, Output, Stream};
use crate::os::process::detach_from_terminal;

/// Enough to empty the largest pipe that the child could have filled.
const LAST_READS: u32 = 16;

struct Detached {
    pipes: ChildPipes,
    exited: Option<Instant>,
    linger: Duration,
    last_reads: u32,
    signalled: bool,
}

impl Stream {
    /// Starts a child in a session of its own. Returns its process id too.
    ///
    /// What it leaves in the background lives on, unless the stream was signalled.
    pub fn detached(command: &mut Command) -> io::Result<(Self, u32)> {
        let pipes = ChildPipes::spawn(detach_from_terminal(command))?;
        let id = pipes.child.id();
        Ok((Self::new(Detached { pipes, exited: None, linger: LINGER, last_reads: 0, signalled: false }), id))
    }
}

impl Carrier for Detached {
    fn pump(&mut self, input: &mut Input, output: &mut Output) -> Option<CommandEnd> {
        let has_lingered = self.exited.is_some_and(|when| when.elapsed() > self.linger);
        let before = output.size();
        let end = self.pipes.pump(input, output);
        let exit = self.pipes.exit()?;
        self.exited.get_or_insert_with(Instant::now);
        self.last_reads += u32::from(has_lingered);
        let is_drained = before == output.size() || self.last_reads > LAST_READS;
        end.or((has_lingered && is_drained).then_some(exit))
    }

    fn flush(&mut self, input: &mut Input) {
        self.pipes.flush(input);
    }

    fn watch<'a>(&'a self, input: &Input, fds: &mut Vec<PollFd<'a>>) -> Option<Duration> {
        self.pipes.watch(input, fds).or(Some(LINGER / 4))
    }

    fn linger(&mut self, longest: Duration) {
        self.linger = longest;
    }

    fn is_cut_short(&self) -> bool {
        self.pipes.has_open_output()
    }

    fn signal(&mut self, signal: Signal) {
        self.signalled = true;
        // The id is not given out again while any of the group is alive.
        let _ = kill_process_group(Pid::from_child(&self.pipes.child), signal);
    }
}

impl Drop for Detached {
    fn drop(&mut self) {
        if self.signalled {
            self.signal(Signal::KILL);
        }
    }
}
