//! Where each host of a running job stands, shared between its workers, its sink and whoever handles signals.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::Sender;

use super::{Ending, Event, HostOutcome, Limits};
use crate::os::pipe::Pipe;
use crate::os::{interrupt, lock};

/// A host is not read while this much of its output waits for the sink.
const BACKLOG_BYTES: usize = 256 * 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    Waiting,
    Connecting,
    Running,
    Done,
    Failed,
    Cancelled,
}

pub struct Board {
    phases: Mutex<Vec<Phase>>,
    flows: Vec<Flow>,
    failed_fast: AtomicBool,
}

#[derive(Default)]
struct Flow {
    backlog: AtomicUsize,
    dropped: AtomicBool,
}

impl Board {
    pub fn new(hosts: usize) -> Self {
        let flows = std::iter::repeat_with(Flow::default).take(hosts).collect();
        Self { phases: vec![Phase::Waiting; hosts].into(), flows, failed_fast: false.into() }
    }

    pub fn hosts(&self) -> usize {
        self.flows.len()
    }

    pub fn phases(&self) -> Vec<Phase> {
        lock(&self.phases).clone()
    }

    /// Keeps the hosts that have not started from starting, and returns how many they are.
    pub fn cancel_waiting(&self) -> usize {
        lock(&self.phases)
            .iter_mut()
            .filter(|phase| **phase == Phase::Waiting)
            .map(|phase| *phase = Phase::Cancelled)
            .count()
    }

    /// Whether the job was stopped by one host's failure.
    pub fn failed_fast(&self) -> bool {
        self.failed_fast.load(Relaxed)
    }

    /// Whether the host may start.
    pub(super) fn begin(&self, host: usize) -> bool {
        let phase = &mut lock(&self.phases)[host];
        let may_start = *phase == Phase::Waiting && !interrupt::requested();
        *phase = if may_start { Phase::Connecting } else { Phase::Cancelled };
        may_start
    }

    pub(super) fn started(&self, host: usize) {
        lock(&self.phases)[host] = Phase::Running;
    }

    pub(super) fn finish(&self, events: &Sender<Event>, host: usize, ending: Ending, limits: Limits) {
        let outcome = &ending.outcome;
        lock(&self.phases)[host] = match outcome {
            HostOutcome::Cancelled => Phase::Cancelled,
            _ if outcome.succeeded() => Phase::Done,
            _ => Phase::Failed,
        };
        if outcome.failed() {
            self.note_failure(limits);
        }
        let _ = events.send(Event::Finished(host, ending));
    }

    pub(super) fn note_failure(&self, limits: Limits) {
        if limits.fail_fast && !interrupt::requested() {
            self.failed_fast.store(true, Relaxed);
            interrupt::request(libc::SIGTERM);
        }
    }

    pub(super) fn drop_host(&self, host: usize) {
        self.flows[host].dropped.store(true, Relaxed);
    }

    pub(super) fn must_stop(&self, host: usize) -> bool {
        interrupt::requested() || self.flows[host].dropped.load(Relaxed)
    }

    pub(super) fn pass_on(&self, events: &Sender<Event>, host: usize, pipe: Pipe, bytes: Vec<u8>) {
        if !bytes.is_empty() {
            self.flows[host].backlog.fetch_add(bytes.len(), Relaxed);
            let _ = events.send(Event::Output(host, pipe, bytes));
        }
    }

    pub(super) fn delivered(&self, host: usize, bytes: usize) {
        self.flows[host].backlog.fetch_sub(bytes, Relaxed);
    }

    pub(super) fn is_backed_up(&self, host: usize) -> bool {
        self.flows[host].backlog.load(Relaxed) >= BACKLOG_BYTES
    }
}
