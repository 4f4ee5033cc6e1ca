//! A stream carried by the pipes of a child process.

use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::io::ioctl_fionbio;
use rustix::process::{Pid, Signal, kill_process_group};

use super::stream::{Carrier, CommandEnd, Input, Output, READ_SIZE};
use crate::os::fd::read_available;
use crate::os::process::with_callers_file_limit;

pub struct ChildPipes {
    pub child: Child,
    stdin: Option<ChildStdin>,
    stdout: Option<ChildStdout>,
    stderr: Option<ChildStderr>,
    /// Whether the end waits for stderr to close.
    awaits_stderr: bool,
    output_closed: Option<Instant>,
    reaped: bool,
}

impl ChildPipes {
    /// `command` must make the child the leader of a process group.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        with_callers_file_limit(command);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let pipes = Self { child, stdin, stdout, stderr, awaits_stderr: true, output_closed: None, reaped: false };
        for (fd, _) in pipes.open_pipes() {
            ioctl_fionbio(fd, true)?;
        }
        Ok(pipes)
    }

    /// For `ssh`, whose proxy or control master may hold stderr open long after it has exited.
    pub fn ending_with_stdout(mut self) -> Self {
        self.awaits_stderr = false;
        self
    }

    /// How the child ended, once it has.
    pub fn exit(&mut self) -> Option<CommandEnd> {
        let status = self.child.try_wait().transpose()?;
        self.reaped = true;
        Some(status.map_or_else(|error| CommandEnd::Broken(error.to_string()), end_of))
    }

    pub fn has_open_output(&self) -> bool {
        self.stdout.is_some() || self.stderr.is_some()
    }

    fn open_pipes(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        let stdin = self.stdin.iter().map(|pipe| (pipe.as_fd(), PollFlags::OUT));
        let stdout = self.stdout.iter().map(|pipe| (pipe.as_fd(), PollFlags::IN));
        stdin.chain(stdout).chain(self.stderr.iter().map(|pipe| (pipe.as_fd(), PollFlags::IN)))
    }

    fn write(&mut self, input: &mut Input) {
        while let Some(pipe) = self.stdin.as_mut().filter(|_| !input.queue.is_empty()) {
            match pipe.write(input.queue.as_slices().0) {
                Ok(written) => drop(input.queue.drain(..written)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(_) => self.stdin = None,
            }
        }
        input.queue.clear();
        if input.closing {
            self.stdin = None;
        }
    }
}

impl Carrier for ChildPipes {
    fn pump(&mut self, input: &mut Input, output: &mut Output) -> Option<CommandEnd> {
        self.write(input);
        read_available(&mut self.stdout, READ_SIZE, &mut output.stdout);
        read_available(&mut self.stderr, READ_SIZE, &mut output.stderr);
        if self.stdout.is_some() || (self.awaits_stderr && self.stderr.is_some()) {
            return None;
        }
        self.output_closed.get_or_insert_with(Instant::now);
        let end = self.exit()?;
        read_available(&mut self.stderr, READ_SIZE, &mut output.stderr);
        Some(end)
    }

    fn flush(&mut self, input: &mut Input) {
        self.write(input);
    }

    fn watch<'a>(&'a self, input: &Input, fds: &mut Vec<PollFd<'a>>) -> Option<Duration> {
        let writing = input.closing || !input.queue.is_empty();
        let wanted = self.open_pipes().filter(|&(_, events)| writing || events == PollFlags::IN);
        fds.extend(wanted.map(|(fd, events)| PollFd::from_borrowed_fd(fd, events)));
        // Kernels still common on clusters have no pidfd, so the exit is polled for, ever less often.
        self.output_closed.map(|since| since.elapsed().clamp(Duration::from_micros(100), Duration::from_millis(50)))
    }

    fn signal(&mut self, signal: Signal) {
        // Once the child is reaped, its id may be someone else's.
        if !self.reaped {
            let _ = kill_process_group(Pid::from_child(&self.child), signal);
        }
    }
}

impl Drop for ChildPipes {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        // A child stuck in the kernel, or one that has changed user, is left behind after a second.
        let killed = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && killed.elapsed() < Duration::from_secs(1) {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

fn end_of(status: ExitStatus) -> CommandEnd {
    status.code().map_or_else(|| CommandEnd::Signalled(status.signal().unwrap_or_default()), CommandEnd::Exited)
}

#[cfg(test)]
mod tests {
    use super::super::Stream;
    use super::super::deadline::Deadline;
    use super::*;

    fn sh(script: &str) -> Stream {
        Stream::local(Command::new("sh").args(["-c", script])).unwrap()
    }

    fn finish(mut stream: Stream) -> (CommandEnd, Output) {
        stream.collect(Deadline::after(Duration::from_secs(60)), usize::MAX).unwrap()
    }

    #[test]
    fn carries_more_than_a_pipe_holds_both_ways() {
        let sent: Vec<u8> = (0..500_000u32).map(|n| n as u8).collect();
        let mut stream = sh("cat; echo done >&2; exit 7");
        stream.send(&sent);
        let (end, output) = finish(stream);
        assert_eq!((end, output.stderr), (CommandEnd::Exited(7), b"done\n".to_vec()));
        assert!(output.stdout == sent);
    }

    #[test]
    fn input_that_is_never_read_is_dropped() {
        let mut stream = sh("exec <&-; echo hi");
        stream.send(&[0; 500_000]);
        assert_eq!(finish(stream).0, CommandEnd::Exited(0));
    }

    #[test]
    fn kill_ends_the_whole_group() {
        let mut stream = sh("sleep 600 & echo started; wait");
        let mut output = Output::default();
        while stream.pump(&mut output).is_none() && output.stdout.is_empty() {
            stream.wait(Duration::from_secs(1));
        }
        stream.kill();
        assert_eq!(finish(stream).0, CommandEnd::Signalled(libc::SIGTERM));
    }
}
