//! The queues of a transfer's end, and those that ended transfers have left. Making queues pins memory and takes the
//! card's firmware, so a round resets those of an earlier one where it can.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::verbs::{Capacity, CompletionQueue, MemoryRegion, QueuePair, ResetPair, VerbsError};
use crate::acceptance::protocol::{Enhancements, RdmaPath};
use crate::hosts::node::LocalPort;
use crate::os::lock;

pub struct QueueSet<Pair = QueuePair> {
    pub pairs: Vec<Pair>,
    pub completions: CompletionQueue,
    /// As offered when they were new. After a connection a card may show only what was agreed.
    pub enhancements: Option<Enhancements>,
    capacity: Capacity,
    port: LocalPort,
}

/// What an end needs of its queues.
#[derive(Clone, Copy)]
pub struct Need<'a> {
    pub region: &'a Arc<MemoryRegion>,
    pub path: &'a RdmaPath,
    pub capacity: Capacity,
    pub lanes: u32,
}

impl QueueSet {
    fn new(Need { region, path, capacity, lanes }: Need<'_>) -> Result<Self, VerbsError> {
        let completions = CompletionQueue::new(region.context(), (capacity.sends + capacity.receives).max(1) * lanes)?;
        let create = |capacity| QueuePair::new(&completions, region, capacity, path);
        let without_inline = |_| create(Capacity { inline_bytes: 0, ..capacity });
        let pairs: Vec<_> = (0..lanes).map(|_| create(capacity).or_else(without_inline)).collect::<Result<_, _>>()?;
        let enhancements = pairs.first().and_then(|pair| pair.enhancements(path));
        Ok(Self { pairs, completions, enhancements, capacity, port: path.port.clone() })
    }
}

impl<Pair> QueueSet<Pair> {
    fn change<Next>(self, change: impl Fn(Pair) -> Result<Next, VerbsError>) -> Option<QueueSet<Next>> {
        let Self { pairs, completions, enhancements, capacity, port } = self;
        let pairs = pairs.into_iter().map(change).collect::<Result<_, _>>().ok()?;
        Some(QueueSet { pairs, completions, enhancements, capacity, port })
    }

    fn meets(&self, Need { path, capacity, lanes, .. }: Need<'_>) -> bool {
        let has_room = self.capacity.sends >= capacity.sends && capacity.receives == 0;
        has_room && self.port == path.port && self.pairs.len() == lanes as usize
    }
}

/// One for all of a node's cards, the oldest first.
#[derive(Clone, Default)]
pub struct Spares(Arc<Mutex<VecDeque<QueueSet<ResetPair>>>>);

impl Spares {
    /// New queues take the place of a spare, so that a node never has more than it once used at the same time.
    pub fn take(&self, need: Need<'_>, may_be_used: bool) -> Result<QueueSet, VerbsError> {
        let mut spares = lock(&self.0);
        let fitting = spares.iter().position(|spare| may_be_used && spare.meets(need));
        let spare = spares.remove(fitting.unwrap_or(0)).filter(|_| fitting.is_some());
        let used = spare.and_then(|spare| spare.change(|pair| pair.initialise(need.region, need.path)));
        used.map_or_else(|| QueueSet::new(need), Ok)
    }

    /// None of its requests may be left. Receives always are, so queues that take any are not kept.
    pub fn keep(&self, set: QueueSet) {
        if set.capacity.receives == 0 {
            lock(&self.0).extend(set.change(QueuePair::reset));
        }
    }
}
