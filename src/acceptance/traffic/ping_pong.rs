//! The latency loop: one message at a time, timed on one end's clock.

use std::thread;
use std::time::{Duration, Instant};

use super::rdma::RdmaEnd;
use super::window::check_silence;
use super::worker::Control;
use crate::acceptance::protocol::{LONGEST_PING_PONG, Progress};
use crate::acceptance::record::evidence::{Delay, Fault, Operation, Reading};
use crate::acceptance::traffic::verbs::{CompletionQueue, MemoryRegion, ReceiveList, SendList};
use crate::os::process::times_displaced;
use crate::units::Percent;

/// Not timed: they wait for the other end's thread to start, and fill the caches.
const WARM_UP_EXCHANGES: u32 = 10;
/// Polls before the clock is read and the CPU offered to others. No healthy exchange takes as long.
const SPINS_PER_YIELD: u32 = 1024;
/// Receives complete with their lane's number, and there is one lane.
const RECEIVED: u64 = 0;
const SENT: u64 = 1;

struct Player<'end> {
    operation: Operation,
    send: SendList<'end>,
    receive: ReceiveList<'end>,
    completions: &'end mut CompletionQueue,
    region: &'end MemoryRegion,
    control: &'end Control,
    /// The last bytes of the incoming and the outgoing message, which count the exchanges of a write test.
    flags: (usize, usize),
    depth: u32,
    sent: u32,
    acknowledged: u32,
    received: u32,
    displaced_before: u64,
}

impl<'end> Player<'end> {
    fn new(end: &'end mut RdmaEnd, control: &'end Control) -> Self {
        let (operation, incoming, outgoing) = (end.side.traffic.operation, end.slots().get(0), end.slots().get(1));
        Self {
            operation,
            flags: (incoming.end - 1, outgoing.end - 1),
            send: SendList::new(&end.queues.pairs[0], operation, outgoing, end.peer_slot(0), 1),
            receive: ReceiveList::new(&end.queues.pairs[0], incoming, RECEIVED, 1),
            completions: &mut end.queues.completions,
            region: &end.region,
            control,
            depth: end.capacity.sends,
            sent: 0,
            acknowledged: 0,
            received: 0,
            displaced_before: times_displaced(),
        }
    }

    fn send(&mut self) -> Result<(), Fault> {
        self.sent += 1;
        self.region.write(self.flags.1, &[self.sent as u8]);
        self.send.post(1, SENT)?;
        // Put back while the message is on its way, where it costs nothing.
        if self.operation == Operation::Send && self.received > 0 {
            self.receive.post(1)?;
        }
        Ok(())
    }

    fn has_message(&self, number: u32) -> bool {
        let has_room = self.sent - self.acknowledged < self.depth;
        has_room
            && match self.operation {
                Operation::Send => self.received >= number,
                Operation::Read => self.acknowledged >= number,
                Operation::Write => self.region.watch(self.flags.0) == number as u8,
            }
    }

    /// Tells the controller if even the median exchange may have waited for a CPU, at this end or the other.
    fn report_contention(&self) {
        let share = (times_displaced() - self.displaced_before) as f64 / f64::from(self.sent.max(1));
        if share >= 0.25 {
            self.control.report(Progress::Missed(Percent(100.0 * share.min(1.0))));
        }
    }

    /// False if the transfer was closed first.
    fn wait_for(&mut self, number: u32) -> Result<bool, Fault> {
        let mut waiting_since = None;
        loop {
            for _ in 0..SPINS_PER_YIELD {
                for id in self.completions.poll()? {
                    *if id? == SENT { &mut self.acknowledged } else { &mut self.received } += 1;
                }
                if self.has_message(number) {
                    return Ok(true);
                }
                if self.control.is_closed() {
                    return Ok(false);
                }
            }
            check_silence(waiting_since.get_or_insert_with(Instant::now).elapsed())?;
            thread::yield_now();
        }
    }
}

pub fn time(end: &mut RdmaEnd, iterations: u32, control: &Control) -> Result<Option<Reading>, Fault> {
    let legs = if end.side.traffic.operation == Operation::Read { 1 } else { 2 };
    let mut player = Player::new(end, control);
    let mut samples: Vec<Duration> = Vec::with_capacity(iterations as usize);
    let start = Instant::now();
    let mut previous = start;
    for number in 1..=WARM_UP_EXCHANGES + iterations {
        player.send()?;
        if !player.wait_for(number)? {
            return Ok(None);
        }
        let now = Instant::now();
        if number > WARM_UP_EXCHANGES || now - start > LONGEST_PING_PONG {
            samples.push((now - previous) / legs);
        }
        if now - start > LONGEST_PING_PONG {
            break;
        }
        previous = now;
    }
    player.report_contention();
    Ok(Delay::of(&mut samples).map(Reading::Delay))
}

pub fn echo(end: &mut RdmaEnd, control: &Control) -> Result<Option<Reading>, Fault> {
    let mut player = Player::new(end, control);
    while player.wait_for(player.sent + 1)? {
        player.send()?;
    }
    player.report_contention();
    Ok(None)
}
