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
        let open = self.streams.iter().positions(Option::is_some).collect_vec();
        for position in wait_any(self.streams.iter().flatten(), &[], wait) {
            let node = NodeId::at(open[position]);
            let end = self.streams[node.index()].as_mut().and_then(|stream| stream.pump(&mut self.output));
            peers.stderr(node, &self.output.stderr);
            peers.stdout(node, &self.output.stdout);
            self.output.stdout.clear();
            self.output.stderr.clear();
            if let Some(end) = end {
                peers.lose(node, &format!("the agent {end}"));
            }
        }
    }

    fn retire(&mut self, node: NodeId) {
        let stream = self.streams[node.index()].take();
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
    let mut stragglers = Vec::new();
    // While agents keep leaving, the slow ones are most likely waiting for this machine.
    let mut last_left = Instant::now();
    while !streams.is_empty() && last_left.elapsed() < TIME_TO_LEAVE {
        for position in wait_any(&streams, &[], TIME_TO_LEAVE.saturating_sub(last_left.elapsed())).into_iter().rev() {
            let Some(end) = streams[position].pump(&mut Output::default()) else { continue };
            let stream = streams.swap_remove(position);
            stragglers.extend(matches!(end, CommandEnd::Broken(_)).then_some(stream));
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
