//! Sets up one end of an RDMA transfer: its buffer, its queues and its payload.

use std::ops::Range;
use std::sync::Arc;

use super::audit::Auditor;
use super::gpu::Gpu;
use super::spares::{Need, QueueSet, Spares};
use super::worker::{Control, Cpus, End};
use super::{payload, ping_pong, stream};
use crate::acceptance::model::Label;
use crate::acceptance::protocol::{Endpoint, Pattern, Progress, RdmaPath, Side};
use crate::acceptance::record::evidence::{Fault, FaultKind, Operation, Reading, Role};
use crate::acceptance::traffic::verbs::{
    Capacity, Context, MemoryRegion, Ordering, QueuePair, ReceiveList, Remote, VerbsError,
};

/// Over all of an end's queue pairs. At 64 KiB this is 0.3 ms of an 800 Gb/s link, and eight rails of such queues fit
/// in 8 MiB of locked memory where pages are 4 KiB.
const STREAM_SENDS: u32 = 512;
const STREAM_RECEIVES: u32 = 1024;
const PING_PONG_DEPTH: u32 = 64;
/// What most adapters can inline.
const INLINE_BYTES: u64 = 220;
/// An adapter keeps this much registered between transfers. Anything larger goes with its transfer.
const POOL_BYTES: usize = 512 << 10;
const CACHE_LINE: usize = 64;
pub const PSN_VALUES: u32 = 1 << 24;

/// An open device and the memory registered with it.
pub struct Adapter {
    pub context: Arc<Context>,
    pub cpus: Cpus,
    /// Whose memory it lends, unless it is the host's.
    pub gpu: Option<Arc<Gpu>>,
    regions: Vec<Arc<MemoryRegion>>,
}

impl Adapter {
    pub fn new(context: Arc<Context>, cpus: Cpus) -> Self {
        Self { context, cpus, gpu: None, regions: Vec::new() }
    }

    pub fn lend(&mut self, length: usize, ordering: Ordering) -> Result<Arc<MemoryRegion>, VerbsError> {
        let is_idle = |region: &Arc<MemoryRegion>| Arc::strong_count(region) == 1;
        let fitting = self.regions.iter().filter(|r| is_idle(r) && r.ordering == ordering && r.capacity() >= length);
        if let Some(region) = fitting.min_by_key(|region| region.capacity()) {
            return Ok(region.clone());
        }
        let has_room = |regions: &[Arc<MemoryRegion>]| {
            regions.iter().map(|region| region.capacity()).sum::<usize>() + length <= POOL_BYTES
        };
        if !has_room(&self.regions) {
            self.regions.retain(|region| !is_idle(region));
        }
        let region = match &self.gpu {
            Some(gpu) => MemoryRegion::register_on_gpu(&self.context, gpu, length, ordering)?.0,
            None => MemoryRegion::register(&self.context, length, ordering)?,
        };
        if has_room(&self.regions) {
            self.regions.push(region.clone());
        }
        Ok(region)
    }
}

pub struct RdmaEnd {
    pub queues: QueueSet,
    /// Where its queues go afterwards, unless requests may be left in them.
    spares: Option<Spares>,
    pub region: Arc<MemoryRegion>,
    pub capacity: Capacity,
    pub side: Side,
    path: RdmaPath,
    own: Endpoint,
    peer: Endpoint,
    /// A message was wrong, and has been overwritten since.
    was_corrupt: bool,
}

/// Where messages lie in an end's buffer. Both ends work it out alike.
#[derive(Clone, Copy)]
pub struct Slots {
    size: usize,
    count: usize,
}

impl Slots {
    fn of(side: &Side, role: Role) -> Self {
        let size = side.traffic.size.0 as usize;
        let count = match (side.traffic.pattern, role) {
            (Pattern::PingPong { .. }, _) => 2,
            // Two queue pairs' payloads are verified apart, as long as that takes little locked memory.
            (Pattern::Stream { .. }, Role::Sink) if size <= POOL_BYTES / 4 => side.traffic.lanes.min(2) as usize,
            (Pattern::Stream { .. }, _) => 1,
        };
        Self { size, count }
    }

    pub fn get(self, index: usize) -> Range<usize> {
        let start = index % self.count * self.size.next_multiple_of(CACHE_LINE);
        start..start + self.size
    }
}

impl RdmaEnd {
    pub fn open(adapter: &mut Adapter, spares: &Spares, path: RdmaPath, side: Side) -> Result<(Self, Endpoint), Fault> {
        let end = Self::create(adapter, spares, path, side).map_err(|error| {
            let kind = if error.is_memlock() { FaultKind::Memlock } else { FaultKind::Setup };
            Fault::new(if matches!(error, VerbsError::Gpu(_)) { FaultKind::Gpu } else { kind }, error)
        })?;
        let endpoint = end.own.clone();
        Ok((end, endpoint))
    }

    fn create(adapter: &mut Adapter, spares: &Spares, path: RdmaPath, side: Side) -> Result<Self, VerbsError> {
        let slots = Slots::of(&side, side.role);
        let ordering = if side.traffic.relaxed_ordering { Ordering::Relaxed } else { Ordering::Strict };
        let region = adapter.lend(slots.get(slots.count - 1).end, ordering)?;
        match (side.traffic.pattern, side.role) {
            (Pattern::Stream { .. }, Role::Source) => region.write(0, &payload(&side)),
            // A write's arrival is seen by its last byte changing.
            (Pattern::PingPong { .. }, _) => region.write(slots.get(0).end - 1, &[0]),
            (Pattern::Stream { .. }, Role::Sink) => {}
        }

        let (capacity, lanes) = (capacity(&side), side.traffic.lanes);
        let queues = spares.take(Need { region: &region, path: &path, capacity, lanes }, side.is_routine)?;
        if capacity.receives > 0 {
            for (lane, pair) in queues.pairs.iter().enumerate() {
                let bytes = slots.get(lane);
                ReceiveList::new(pair, bytes, lane as u64, capacity.receives).post(capacity.receives)?;
            }
        }

        let own = Endpoint {
            numbers: queues.pairs.iter().map(QueuePair::number).collect(),
            first_psn: fastrand::u32(..PSN_VALUES),
            buffer: region.address(),
            rkey: region.rkey(),
            reads: adapter.context.reads,
            enhancements: queues.enhancements,
        };
        Ok(Self {
            queues,
            spares: Some(spares.clone()).filter(|_| side.is_routine),
            region,
            capacity,
            side,
            path,
            own,
            peer: Endpoint::default(),
            was_corrupt: false,
        })
    }

    fn audit(&mut self, control: &Control) {
        let Some(duty) = self.side.audit.filter(|_| self.side.role == Role::Sink) else { return };
        let (expected, slots) = (payload(&self.side), self.slots());
        let starts = (0..slots.count).map(|slot| slots.get(slot).start);
        let mut auditor = Auditor::new(&expected, starts, |offset, into| self.region.read(offset, into));
        if let Some(audit) = auditor.run(duty, || control.is_closed()) {
            control.report(Progress::Audited(audit));
        }
        self.was_corrupt = auditor.has_seen_corruption;
    }

    fn is_corrupt(&self) -> bool {
        if self.side.role == Role::Source || matches!(self.side.traffic.pattern, Pattern::PingPong { .. }) {
            return false;
        }
        let (expected, slots) = (payload(&self.side), self.slots());
        let mut found = vec![0; expected.len()];
        self.was_corrupt
            || (0..slots.count).any(|slot| {
                self.region.read(slots.get(slot).start, &mut found);
                found != expected
            })
    }

    pub fn label(&self, lane: usize) -> Option<Label> {
        self.path.label.map(|first| first.nth(lane))
    }

    pub fn slots(&self) -> Slots {
        Slots::of(&self.side, self.side.role)
    }

    pub fn peer_slot(&self, index: usize) -> Remote {
        let offset = Slots::of(&self.side, self.side.role.other()).get(index).start;
        Remote { address: self.peer.buffer + offset as u64, rkey: self.peer.rkey }
    }
}

fn capacity(side: &Side) -> Capacity {
    let is_timer = side.is_timer();
    let is_send = side.traffic.operation == Operation::Send;
    let per_lane = |is_needed: bool, total: u32| if is_needed { total / side.traffic.lanes } else { 0 };
    match side.traffic.pattern {
        Pattern::Stream { .. } => Capacity {
            sends: per_lane(is_timer, STREAM_SENDS),
            receives: per_lane(is_send && !is_timer, STREAM_RECEIVES),
            inline_bytes: 0,
        },
        Pattern::PingPong { .. } => Capacity {
            sends: PING_PONG_DEPTH,
            receives: per_lane(is_send, PING_PONG_DEPTH),
            inline_bytes: if side.traffic.size.0 <= INLINE_BYTES { side.traffic.size.0 as u32 } else { 0 },
        },
    }
}

impl From<VerbsError> for Fault {
    /// Once both ends are set up, a failure may lie with either or between them.
    fn from(error: VerbsError) -> Self {
        Self::new(FaultKind::Unreachable, error)
    }
}

impl End for RdmaEnd {
    fn connect(&mut self, peer: Endpoint) -> Result<(), Fault> {
        for (lane, (pair, &number)) in self.queues.pairs.iter().zip(&peer.numbers).enumerate() {
            pair.connect(&self.path, [&self.own, &peer], number, self.label(lane))?;
        }
        self.peer = peer;
        Ok(())
    }

    fn side(&self) -> &Side {
        &self.side
    }

    fn run(&mut self, control: &Control) -> Result<Option<Reading>, Fault> {
        let (traffic, spares) = (self.side.traffic, self.spares.take());
        let outcome = match (traffic.pattern, self.side.is_timer()) {
            (Pattern::Stream { window, in_step }, true) => stream::drive(self, window, in_step, control),
            (Pattern::Stream { .. }, false) if traffic.operation == Operation::Send => stream::receive(self, control),
            (Pattern::PingPong { iterations }, true) => ping_pong::time(self, iterations, control),
            (Pattern::PingPong { .. }, false) if traffic.operation != Operation::Read => ping_pong::echo(self, control),
            // The adapter does the rest by itself.
            (_, false) => {
                self.audit(control);
                Ok(None)
            }
        };
        // A stream that gave a reading has emptied its queues.
        let is_stream = matches!(traffic.pattern, Pattern::Stream { .. });
        self.spares = spares.filter(|_| is_stream && matches!(outcome, Ok(Some(_))));
        outcome
    }

    fn close(self) -> bool {
        let is_corrupt = self.is_corrupt();
        if let Some(spares) = self.spares {
            spares.keep(self.queues);
        }
        is_corrupt
    }
}
