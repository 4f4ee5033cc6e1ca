//! Agents that each have a stream of their own.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use itertools::Itertools;
use rayon::prelude::*;

use super::live::Links;
use super::peers::Peers;
use crate::hosts::node::NodeId;
use crate::remote::frame;
use crate::remote::transport::{CommandEnd, Output, Stream, wait_any};

/// An agent whose stdin has closed ends itself sooner than this, unless it is stopped or cut off.
const TIME_TO_LEAVE: Duration = Duration::from_secs(3);
const MOST_KILLS_AT_ONCE: usize = 256;

pub struct Direct {
    streams: Vec<Option<Stream>>,
    retiring: Vec<JoinHandle<()>>,
    output: Output,
}

impl Direct {
    pub fn new(count: usize) -> Self {
        Self { streams: (0..count).map(|_| None).collect(), retiring: Vec::new(), output: Output::default() }
    }

    pub fn add(&mut self, node: NodeId, stream: Stream) {
        self.streams[node.index()] = Some(stream);
    }

    pub fn remove(&mut self, node: NodeId) -> Option<Stream> {
        self.streams[node.index()].take()
    }

    /// Waits up to `wait`, and takes a bounded piece from each stream that has any. Returns those that have ended.
    pub fn pump(&mut self, wait: Duration, peers: &mut Peers) -> Vec<(NodeId, CommandEnd)> {
        let open = self.streams.iter().positions(Option::is_some).collect_vec();
        let mut ended = Vec::new();
        for position in wait_any(self.streams.iter().flatten(), &[], wait) {
            let node = NodeId::at(open[position]);
            let end = self.streams[node.index()].as_mut().and_then(|stream| stream.pump(&mut self.output));
            peers.stderr(node, &self.output.stderr);
            peers.stdout(node, &self.output.stdout);
            self.output.stdout.clear();
            self.output.stderr.clear();
            ended.extend(end.map(|end| (node, end)));
        }
        ended
    }
}

impl Links for Direct {
    fn send(&mut self, node: NodeId, payload: &[u8]) {
        if let Some(stream) = &mut self.streams[node.index()] {
            stream.send(&frame::data(payload));
            stream.flush();
        }
    }

    fn broadcast(&mut self, frame: &[u8]) {
        for stream in self.streams.iter_mut().flatten() {
            stream.send(frame);
            stream.flush();
        }
    }

    fn exchange(&mut self, wait: Duration, peers: &mut Peers) {
        for (node, end) in self.pump(wait, peers) {
            peers.lose(node, &format!("the agent {end}"));
        }
    }

    fn retire(&mut self, node: NodeId) {
        let stream = self.remove(node);
        self.retiring.retain(|thread| !thread.is_finished());
        self.retiring.extend(thread::Builder::new().spawn(move || end_all(stream.into_iter().collect())));
    }

    fn close(&mut self) {
        end_all(self.streams.drain(..).flatten().collect());
        for thread in self.retiring.drain(..) {
            let _ = thread.join();
        }
    }
}

/// Closes each agent's stdin, and kills those that do not take the hint.
fn end_all(mut streams: Vec<Stream>) {
    streams.iter_mut().for_each(Stream::close_input);
    // Connections are closed last, so that the work which that makes for sshd holds up no agent.
    let (mut stragglers, mut left) = (Vec::new(), Vec::new());
    // While agents keep leaving, the slow ones are most likely waiting for this machine.
    let mut last_left = Instant::now();
    while !streams.is_empty() && last_left.elapsed() < TIME_TO_LEAVE {
        for position in wait_any(&streams, &[], TIME_TO_LEAVE.saturating_sub(last_left.elapsed())).into_iter().rev() {
            let Some(end) = streams[position].pump(&mut Output::default()) else { continue };
            let group = if matches!(end, CommandEnd::Broken(_)) { &mut stragglers } else { &mut left };
            group.push(streams.swap_remove(position));
            last_left = Instant::now();
        }
    }
    stragglers.append(&mut streams);
    if stragglers.is_empty() {
        return;
    }
    let kill = |stream: &mut Stream| _ = stream.kill();
    match rayon::ThreadPoolBuilder::new().num_threads(stragglers.len().min(MOST_KILLS_AT_ONCE)).build() {
        Ok(pool) => pool.install(|| stragglers.par_iter_mut().with_max_len(1).for_each(kill)),
        Err(_) => stragglers.iter_mut().for_each(kill),
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::process::Command;

    use super::*;
    use crate::remote::fleet::live::{Live, Patience};
    use crate::remote::fleet::{Arrival, Fleet};

    #[test]
    fn agents_that_read_nothing_or_never_stop_talking_hold_up_no_other() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let deaf_relay = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let sh = |script| Stream::local(Command::new("sh").args(["-c", script])).unwrap();
        let streams =
            [Stream::relayed(listener.accept().unwrap().0).unwrap(), sh("sleep 600"), sh("yes >&2"), sh("cat")];
        let (mut links, mut peers) = (Direct::new(4), Peers::new(&["a", "b", "c", "d"].map(String::from)));
        for (node, stream) in (0..).map(NodeId).zip(streams) {
            links.add(node, stream);
            peers.add(node);
        }
        let long = Duration::from_secs(600);
        let mut fleet = Live::new(links, peers, Patience { of_controller: long, of_agents: long });
        (0..3).for_each(|node| fleet.send(NodeId(node), &vec![0; 8 << 20]));
        for round in 0..100 {
            fleet.send(NodeId(3), &[round]);
            assert_eq!(fleet.poll(Duration::from_secs(60)), [Arrival::Frame(NodeId(3), vec![round])]);
        }
        drop(deaf_relay);
        assert!(matches!(fleet.poll(Duration::from_secs(60))[..], [Arrival::Lost(NodeId(0), _)]));
        fleet.with(|links, _| links.streams.fill_with(|| None));
    }
}
