//! A Slurm task that gives one agent a stream of its own out of the step's shared one.
//!
//! It is a process apart from the agent, because a stopped agent that left its stdin unread would stall every node.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::os::fd::wait_readable;
use crate::remote::deploy;
use crate::remote::frame::{self, Decoder, Frame, HEARTBEAT_EVERY};
use crate::remote::shared::{Down, Up};
use crate::remote::transport::{Output, Stream, wait_any};

/// An agent whose stdin has closed ends itself sooner than this, unless it is stopped.
const TIME_TO_LEAVE: Duration = Duration::from_secs(3);
const STARVED_AFTER: Duration = Duration::from_secs(4);

pub fn serve(role: &str) -> io::Result<()> {
    let task = std::env::var("SLURM_PROCID").ok().and_then(|id| id.parse().ok());
    let task = task.ok_or_else(|| io::Error::other("a relay runs only as a Slurm task"))?;
    let agent = Stream::local(&mut deploy::local_command(role)?)?;
    let mut relay = Relay {
        task,
        agent,
        decoder: Decoder::default(),
        buffer: vec![0; 64 * 1024],
        dismissed: None,
        next_complaint: Instant::now() + STARVED_AFTER,
    };
    let stdin = io::stdin();
    loop {
        let open = relay.pass_down()?;
        if !relay.pass_up()? || relay.dismissed.is_some_and(|when| when.elapsed() > TIME_TO_LEAVE) {
            return Ok(());
        }
        wait_any([&relay.agent], open.then(|| stdin.as_fd()).as_slice(), HEARTBEAT_EVERY);
    }
}

struct Relay {
    task: u32,
    agent: Stream,
    decoder: Decoder,
    buffer: Vec<u8>,
    dismissed: Option<Instant>,
    next_complaint: Instant,
}

impl Relay {
    /// Whether the shared stream is still open.
    fn pass_down(&mut self) -> io::Result<bool> {
        // Stdin stays blocking, because the shell that started this reads it next.
        if !wait_readable(io::stdin().as_fd(), Duration::ZERO) {
            return self.complain_if_starved().map(|()| true);
        }
        let Ok(count @ 1..) = rustix::io::read(io::stdin(), &mut self.buffer[..]) else {
            self.dismiss();
            return Ok(false);
        };
        self.decoder.push(&self.buffer[..count]);
        self.next_complaint = Instant::now() + STARVED_AFTER;
        while let Some(frame) = self.decoder.next_frame().map_err(io::Error::other)? {
            match frame {
                Frame::Heartbeat(patience) => self.agent.send(&frame::heartbeat(patience)),
                Frame::Data(addressed) => match frame::decode(&addressed).map_err(io::Error::other)? {
                    Down::Frame { tasks, payload } if tasks.contains(&self.task) => {
                        self.agent.send(&frame::data(&payload))
                    }
                    Down::Dismiss { task } if task == self.task => self.dismiss(),
                    _ => {}
                },
            }
        }
        Ok(true)
    }

    /// Whether the agent is still there.
    fn pass_up(&mut self) -> io::Result<bool> {
        let mut output = Output::default();
        let end = self.agent.pump(&mut output);
        io::stderr().write_all(&output.stderr)?;
        io::stdout().write_all(Up::Bytes(output.stdout).lines().as_bytes())?;
        if let Some(end) = &end {
            io::stdout().write_all(Up::Ended(end.to_string()).lines().as_bytes())?;
        }
        Ok(end.is_none())
    }

    fn complain_if_starved(&mut self) -> io::Result<()> {
        if Instant::now() < self.next_complaint {
            return Ok(());
        }
        self.next_complaint = Instant::now() + HEARTBEAT_EVERY / 2;
        io::stdout().write_all(Up::Starved.lines().as_bytes())
    }

    fn dismiss(&mut self) {
        self.agent.close_input();
        // A stopped agent has to run again to end its children.
        self.agent.signal(Signal::CONT);
        self.dismissed.get_or_insert_with(Instant::now);
    }
}
