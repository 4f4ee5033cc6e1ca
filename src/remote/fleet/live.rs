//! A fleet of real processes: heartbeats and deadlines, above whatever carries the bytes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use super::peers::Peers;
use super::{Arrival, Departure, Fleet};
use crate::hosts::node::NodeId;
use crate::os::interrupt;
use crate::remote::frame::{self, HEARTBEAT_EVERY};

const LONGEST_SUSPENSION: Duration = Duration::from_secs(24 * 3600);

/// Carries bytes to and from agents. Nothing but `exchange` and `close` blocks.
pub trait Links: Send + 'static {
    fn send(&mut self, node: NodeId, payload: &[u8]);

    /// Sends a whole frame to every agent.
    fn broadcast(&mut self, frame: &[u8]);

    /// Waits up to `wait` for anything to do, and does it.
    fn exchange(&mut self, wait: Duration, peers: &mut Peers);

    /// Sees to it that one agent ends.
    fn retire(&mut self, node: NodeId);

    /// Returns once every agent has ended, or cannot be reached.
    fn close(&mut self);
}

/// How long each end waits in silence before it gives the other up.
#[derive(Clone, Copy)]
pub struct Patience {
    pub of_controller: Duration,
    pub of_agents: Duration,
}

pub struct Live<L: Links>(Arc<Mutex<State<L>>>);

struct State<L> {
    links: L,
    peers: Peers,
    patience: Patience,
    last_beat: Instant,
    last_count: Instant,
    /// Set with the interrupt flag, which the caller must get to see before the losses that follow.
    overslept: bool,
}

impl<L: Links> Live<L> {
    pub fn new(links: L, peers: Peers, patience: Patience) -> Self {
        let now = Instant::now();
        let state =
            Arc::new(Mutex::new(State { links, peers, patience, last_beat: now, last_count: now, overslept: false }));
        let weak = Arc::downgrade(&state);
        thread::spawn(move || keep_beating(&weak));
        Self(state)
    }

    /// For adding agents while others are still being started.
    pub fn with(&self, change: impl FnOnce(&mut L, &mut Peers)) {
        let state = &mut *self.state();
        change(&mut state.links, &mut state.peers);
    }

    fn state(&self) -> MutexGuard<'_, State<L>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Keeps agents alive while the controller is busy with something other than polling.
fn keep_beating<L: Links>(state: &Weak<Mutex<State<L>>>) {
    loop {
        thread::sleep(HEARTBEAT_EVERY / 2);
        let Some(state) = state.upgrade() else { return };
        state.lock().unwrap_or_else(PoisonError::into_inner).beat_if_due();
    }
}

impl<L: Links> State<L> {
    fn beat_if_due(&mut self) {
        let since = self.last_beat.elapsed();
        if since + HEARTBEAT_EVERY >= self.patience.of_agents {
            self.peers.lose_all(&format!("shakedown was suspended for {} s, so its agents left", since.as_secs()));
            self.overslept = true;
            interrupt::request(libc::SIGHUP);
        }
        if since >= HEARTBEAT_EVERY {
            self.last_beat = Instant::now();
            self.links.broadcast(&frame::heartbeat(self.patience.of_agents));
        }
    }

    fn retire_abandoned(&mut self) {
        for node in self.peers.abandoned.drain(..) {
            self.links.retire(node);
        }
    }
}

impl<L: Links> Fleet for Live<L> {
    fn send(&mut self, node: NodeId, frame: &[u8]) {
        let mut state = self.state();
        if state.peers.is_live(node) {
            state.links.send(node, frame);
        }
    }

    fn poll(&mut self, wait: Duration) -> Vec<Arrival> {
        let (started, was_interrupted) = (Instant::now(), interrupt::requested());
        let state = &mut *self.state();
        loop {
            let left =
                if state.peers.arrivals.is_empty() { wait.saturating_sub(started.elapsed()) } else { Duration::ZERO };
            state.links.exchange(left.min(interrupt::CHECK_EVERY), &mut state.peers);
            state.beat_if_due();
            if state.last_count.elapsed() >= HEARTBEAT_EVERY {
                state.last_count = Instant::now();
                state.peers.count_silence(state.patience.of_controller);
            }
            state.retire_abandoned();
            let interrupted = interrupt::requested();
            if std::mem::take(&mut state.overslept) || (interrupted && !was_interrupted) {
                return Vec::new();
            }
            if interrupted || !state.peers.arrivals.is_empty() || started.elapsed() >= wait {
                return std::mem::take(&mut state.peers.arrivals);
            }
        }
    }

    fn dismiss(&mut self, node: NodeId) {
        let mut state = self.state();
        state.peers.forget(node);
        state.retire_abandoned();
    }

    fn suspend(&mut self, stop: fn()) {
        let state = &mut *self.state();
        let usual = std::mem::replace(&mut state.patience.of_agents, LONGEST_SUSPENSION);
        state.links.broadcast(&frame::heartbeat(LONGEST_SUSPENSION));
        stop();
        state.beat_if_due();
        state.patience.of_agents = usual;
    }

    fn lost_blamelessly(&self, node: NodeId) -> bool {
        self.state().peers.blameless.contains(&node)
    }

    fn leave(self: Box<Self>) -> Departure {
        Departure(thread::Builder::new().spawn(move || drop(self)).ok())
    }
}

impl<L: Links> Drop for Live<L> {
    fn drop(&mut self) {
        let mut state = self.state();
        state.links.close();
        state.patience.of_agents = Duration::MAX;
    }
}
