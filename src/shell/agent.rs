//! The `exec` role: runs one shell command for a controller that has no SSH to this node.

use std::os::fd::AsFd;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, io};

use crate::os::interrupt::CHECK_EVERY;
use crate::remote::agent::channel::{Channel, Closed};
use crate::remote::agent::reaper;
use crate::remote::frame::{decode, encode};
use crate::remote::transport::{CommandEnd, Output, Stream, wait_any};
use crate::shell::protocol::{News, Order};

/// How much output is sent before asking whether the controller wants more.
const WINDOW_BYTES: usize = 256 * 1024;
/// How long a stopped command has before it is killed.
const GRACE: Duration = Duration::from_secs(1);

pub fn serve() -> io::Result<()> {
    let channel = Channel::open()?;
    let _closed = run(&channel);
    Ok(())
}

/// Returns only once the controller has gone, since leaving first could lose the last news.
fn run(channel: &Channel) -> Result<(), Closed> {
    loop {
        let Some(Order::Start(command)) = next_order(channel, CHECK_EVERY)? else { continue };
        let shell = env::var_os("SHELL").unwrap_or("/bin/sh".into());
        let last = match Stream::detached(Command::new(&shell).args(["-c", &command])) {
            Ok((mut stream, pid)) => {
                stream.linger(Duration::MAX);
                Running { channel, stream, pid, unanswered: 0, fed: false, stopped: None }.finish()?
            }
            Err(error) => News::Failed(format!("cannot run {}: {error}", shell.display())),
        };
        channel.sender().send(&encode(&last));
    }
}

fn next_order(channel: &Channel, wait: Duration) -> Result<Option<Order>, Closed> {
    channel.recv(wait)?.map(|frame| decode(&frame).map_err(|_| Closed)).transpose()
}

struct Running<'a> {
    channel: &'a Channel,
    stream: Stream,
    pid: u32,
    /// Bytes of output sent since the last [`Order::Resume`].
    unanswered: usize,
    fed: bool,
    stopped: Option<Instant>,
}

impl Running<'_> {
    fn finish(mut self) -> Result<News, Closed> {
        loop {
            while let Some(order) = next_order(self.channel, Duration::ZERO).inspect_err(|_| _ = self.stream.kill())? {
                self.obey(order);
            }
            if self.stopped.is_some_and(|when| when.elapsed() > GRACE) {
                return Ok(News::Signalled(libc::SIGKILL));
            }
            reaper::collect_orphans(self.pid);
            let is_paused = self.unanswered >= WINDOW_BYTES;
            match if is_paused { None } else { self.pass_on() } {
                Some(CommandEnd::Exited(code)) => return Ok(News::Exited(code)),
                Some(CommandEnd::Signalled(signal)) => return Ok(News::Signalled(signal)),
                Some(CommandEnd::Broken(reason)) => return Ok(News::Failed(reason)),
                None => wait_any((!is_paused).then_some(&self.stream), &[self.channel.as_fd()], CHECK_EVERY),
            };
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Start(_) => {}
            Order::Input(bytes) => {
                self.stream.send(&bytes);
                self.fed = true;
            }
            Order::CloseInput => self.stream.close_input(),
            Order::Resume => self.unanswered = 0,
            Order::Stop => {
                self.stream.kill();
                self.stopped = Some(Instant::now());
            }
        }
    }

    fn pass_on(&mut self) -> Option<CommandEnd> {
        let mut output = Output::default();
        let end = self.stream.pump(&mut output);
        self.unanswered += output.size();
        let is_hungry = self.fed && self.stream.queued() == 0;
        self.fed &= !is_hungry;
        let news = [
            (!output.stdout.is_empty()).then_some(News::Stdout(output.stdout)),
            (!output.stderr.is_empty()).then_some(News::Stderr(output.stderr)),
            is_hungry.then_some(News::Hungry),
            (self.unanswered >= WINDOW_BYTES).then_some(News::Paused),
        ];
        news.iter().flatten().for_each(|news| self.channel.sender().send(&encode(news)));
        end
    }
}
