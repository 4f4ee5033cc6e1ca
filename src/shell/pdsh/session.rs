//! Runs jobs on pdsh's targets, and reports them in pdsh's words.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;

use super::flags::{DEFAULT_CONNECT_TIMEOUT, Flags, Pace};
use super::route::{Routes, Target, Transport};
use super::{Tool, select};
use crate::os::pipe::Pipe;
use crate::output::{Console, HostLines};
use crate::remote::transport::{CommandEnd, SshOptions, Stage};
use crate::shell::copy::{CopySink, Replies};
use crate::shell::exec::{self, Board, Ending, HostOutcome, InputFor, Invocation, Job, Limits, Sink, Starter};
use crate::shell::{CtrlC, supervise};

const ABORTED: u8 = 1;
const TIMED_OUT: u8 = 254;
const COULD_NOT_RUN: u8 = 255;
/// Stands in for `-t 0`, since every wait has a deadline.
const LONGEST_CONNECT: Duration = Duration::from_secs(3600);
/// The original waits for ever for a daemon that was started with its output open.
const LINGER: Duration = Duration::from_secs(3);

pub struct Session<'a> {
    pub tool: Tool,
    pub flags: Flags,
    pub speaker: &'a str,
    pub pace: Pace,
    pub routes: Routes,
    pub targets: Vec<Target>,
    labels: Vec<String>,
    starter: Starter,
}

pub struct Conclusion {
    pub status: u8,
    /// Whether a signal, a closed pipe or `-k` cut the job short.
    pub stopped: bool,
}

impl<'a> Session<'a> {
    pub fn new(tool: Tool, flags: Flags, speaker: &'a str) -> anyhow::Result<Self> {
        let pace = flags.pace()?;
        let routes = Routes::new(&flags, pace.connect_timeout)?;
        let targets = select::targets(&flags.select, speaker)?;
        let is_exec = |target| routes.transport_of(target) == Transport::Exec;
        if tool != Tool::Pdsh && targets.iter().any(is_exec) {
            bail!("files cannot be copied with the exec module");
        }
        if pace.connect_timeout != DEFAULT_CONNECT_TIMEOUT && targets.iter().all(is_exec) {
            bail!("the exec module has no connect timeout to set");
        }
        let connect_timeout = if pace.connect_timeout.is_zero() { LONGEST_CONNECT } else { pace.connect_timeout };
        let starter = Starter::new(SshOptions { connect_timeout, fanout: pace.fanout, ..SshOptions::default() });
        let labels = select::labels(&targets, flags.keep_domains);
        Ok(Self { tool, flags, speaker, pace, routes, targets, labels, starter })
    }

    /// A copy has `replies`, which take the hosts' stdout.
    pub fn run<'j>(
        &self,
        invocation: &'j (dyn Fn(usize) -> Invocation + Sync),
        input: InputFor<'j>,
        replies: Option<&mut dyn Replies>,
    ) -> anyhow::Result<Conclusion> {
        let timeout = Some(self.pace.command_timeout).filter(|timeout| !timeout.is_zero());
        let limits =
            Limits { fanout: self.pace.fanout, timeout, linger: LINGER, fail_fast: self.flags.shell.fail_fast };
        let (job, board) = (Job { invocation, input, limits }, Arc::new(Board::new(self.targets.len())));
        let lines = HostLines::new(&self.labels, !self.flags.no_labels);
        let mut printer = Printer { session: self, console: Console::raw(self.speaker), lines, endings: Vec::new() };
        let signal = supervise(&board, self.ctrl_c(), ABORTED, || match replies {
            Some(replies) => exec::run(&job, &self.starter, &board, &mut CopySink { replies, report: &mut printer }),
            None => exec::run(&job, &self.starter, &board, &mut printer),
        })?;
        let stopped = signal.is_some() || board.failed_fast();
        Ok(Conclusion { status: printer.conclude(signal, board.failed_fast()), stopped })
    }

    fn ctrl_c(&self) -> CtrlC {
        if self.flags.batch {
            return CtrlC::Stops;
        }
        CtrlC::ListsHosts { speaker: self.speaker.into(), labels: self.labels.clone(), verbose: self.flags.debug }
    }

    /// What messages call the program that ran for a host.
    fn program(&self, host: usize) -> String {
        match (self.routes.transport_of(&self.targets[host]), self.flags.words.first()) {
            _ if self.tool != Tool::Pdsh => "copy".into(),
            (Transport::Exec, Some(program)) => Path::new(program).file_name().unwrap_or(program).display().to_string(),
            (Transport::Exec, None) => "sh".into(),
            _ => "ssh".into(),
        }
    }
}

struct Printer<'a> {
    session: &'a Session<'a>,
    console: Console,
    lines: HostLines,
    endings: Vec<Ending>,
}

impl Printer<'_> {
    fn conclude(mut self, signal: Option<i32>, failed_fast: bool) -> u8 {
        let flags = &self.session.flags;
        if flags.debug {
            let _ = self.print_statistics();
        }
        if let Some(status) = self.console.loss() {
            return status;
        }
        let highest = self.endings.iter().map(|ending| status(&ending.outcome)).max().unwrap_or(0);
        // Output that was lost on this machine is our failure, and not the host's.
        let lost_output = self.endings.iter().any(|ending| matches!(ending.outcome, HostOutcome::Dropped(_)));
        match signal {
            Some(libc::SIGINT) => self.abort("interrupt, aborting."),
            Some(signal) => 128 + signal as u8,
            None if failed_fast => self.abort("stopping at the first failure"),
            None if flags.shell.highest_status => highest,
            None => u8::from(lost_output || (self.session.tool != Tool::Pdsh && highest > 0)),
        }
    }

    fn abort(&mut self, message: &str) -> u8 {
        self.console.say(message);
        ABORTED
    }

    fn print_statistics(&mut self) -> io::Result<()> {
        let ended = || self.endings.iter().filter(|ending| matches!(ending.outcome, HostOutcome::Ended(_)));
        let connecting: Vec<u64> = ended().map(|ending| ending.connecting.as_secs()).collect();
        let running: Vec<u64> = ended().map(|ending| ending.running.as_secs()).collect();
        for (stage, seconds) in [("Connect", connecting), ("Command", running)] {
            let mean = seconds.iter().sum::<u64>() / seconds.len().max(1) as u64;
            let (min, max) = (seconds.iter().min().unwrap_or(&0), seconds.iter().max().unwrap_or(&0));
            writeln!(self.console.stderr, "{stage} time:  Avg: {mean} sec, Min: {min} sec,  Max: {max} sec")?;
        }
        let failures = self.endings.iter().filter(|ending| ending.outcome.failed()).count();
        writeln!(self.console.stderr, "Failures:      {failures}")
    }
}

impl Sink for Printer<'_> {
    fn output(&mut self, host: usize, pipe: Pipe, bytes: &[u8]) -> io::Result<()> {
        self.lines.print(&mut self.console, host, pipe, bytes)
    }

    fn close(&mut self, host: usize, _: &Ending) -> io::Result<()> {
        self.lines.close(&mut self.console, host)
    }

    fn finished(&mut self, host: usize, ending: &Ending) {
        let (label, program) = (&self.session.labels[host], self.session.program(host));
        match &ending.outcome {
            outcome if !outcome.failed() => {}
            HostOutcome::Ended(CommandEnd::Exited(code)) => {
                self.console.say(format_args!("{label}: {program} exited with exit code {code}"))
            }
            HostOutcome::Ended(CommandEnd::Signalled(signal)) => {
                self.console.say(format_args!("{label}: {program} killed by signal {signal}"))
            }
            HostOutcome::Unreachable(failure) if failure.stage == Stage::Local => {
                self.console.say(format_args!("{label}: {}", failure.message))
            }
            outcome => self.console.say(format_args!("{label}: {outcome}")),
        }
        if ending.may_still_run {
            self.console.say(format_args!("{label}: the command could not be stopped, and may still be running"));
        }
        if ending.is_cut_short {
            let advice = "to get the rest, end the command with `wait`";
            self.console.say(format_args!("{label}: a background process still holds the output; {advice}"));
        }
        self.endings.push(ending.clone());
    }
}

fn status(outcome: &HostOutcome) -> u8 {
    match *outcome {
        HostOutcome::Ended(CommandEnd::Exited(code)) => code.try_into().unwrap_or(COULD_NOT_RUN),
        HostOutcome::Ended(CommandEnd::Signalled(signal)) => (128 + signal).try_into().unwrap_or(COULD_NOT_RUN),
        HostOutcome::TimedOut | HostOutcome::Interrupted | HostOutcome::Cancelled => TIMED_OUT,
        _ => COULD_NOT_RUN,
    }
}
