//! The bandwidth loop: keeps every queue pair full, and allocates nothing while it runs.

use std::time::{Duration, Instant};
use std::{mem, thread};

use itertools::Itertools;

use super::rdma::RdmaEnd;
use super::window::{Window, check_silence};
use super::worker::Control;
use crate::acceptance::protocol::Progress;
use crate::acceptance::record::evidence::{Fault, FaultKind, Reading};
use crate::acceptance::traffic::meter::{Meter, Point};
use crate::acceptance::traffic::verbs::{CompletionQueue, ReceiveList, SendList, VerbsError};

/// One doorbell and one completion serve this much data, or `LARGEST_BATCH` small messages.
const BATCH_BYTES: u64 = 512 << 10;
const LARGEST_BATCH: u32 = 32;
/// The queues grow until they hold this much of the link's time. Deeper, a slow link would take long to drain.
const QUEUED_TIME: Duration = Duration::from_millis(1);
const FIRST_DEPTH: u32 = 2;
/// Fits one packet at any MTU.
const GREETING_BYTES: usize = 8;
const SMALLEST_MTU: u64 = 256;
/// Without an empty poll for this long, the CPU is the limit and the count is taken as it stands.
const LONGEST_BUSY_SPELL: Duration = Duration::from_millis(5);
/// A longer turn of the loop was spent off the CPU.
const LONGEST_TURN: Duration = Duration::from_micros(200);

struct Lane<'pair> {
    list: SendList<'pair>,
    /// Its greeting included, which also takes a place in the queue.
    in_flight: u32,
    is_greeted: bool,
    completed: u64,
}

/// The send queues of all lanes, and how deep they are kept.
struct Queues<'pair> {
    lanes: Vec<Lane<'pair>>,
    depth: u32,
    deepest: u32,
    batch: u32,
    completed: u64,
    /// When the current `QUEUED_TIME` began, and the count then.
    epoch: Point,
}

impl Queues<'_> {
    fn fill(&mut self) -> Result<(), VerbsError> {
        let batch = self.batch.min(self.depth / 2).max(1);
        loop {
            // Lanes take turns, so that none starts late.
            let mut posted = false;
            for (index, lane) in self.lanes.iter_mut().enumerate() {
                if lane.in_flight + batch <= self.depth {
                    lane.list.post(batch, (index as u64) << 32 | u64::from(batch))?;
                    lane.in_flight += batch;
                    posted = true;
                }
            }
            if !posted {
                return Ok(());
            }
        }
    }

    /// Whether anything had completed.
    fn reap(&mut self, completions: &mut CompletionQueue) -> Result<bool, VerbsError> {
        let finished = completions.poll()?;
        let any = finished.len() > 0;
        for id in finished {
            let (lane, count) = id.map(|id| ((id >> 32) as usize, id as u32))?;
            let lane = &mut self.lanes[lane];
            // A greeting counts as no message.
            lane.in_flight -= count.max(1);
            (lane.is_greeted, lane.completed) = (true, lane.completed + u64::from(count));
            self.completed += u64::from(count);
        }
        Ok(any)
    }

    /// When full.
    fn in_flight(&self) -> u32 {
        self.depth * self.lanes.len() as u32
    }

    fn is_empty(&self) -> bool {
        self.lanes.iter().all(|lane| lane.in_flight == 0)
    }

    /// Like TCP's slow start: the link's real rate is not known until it has been tried.
    fn deepen(&mut self, now: Duration) {
        if self.depth == self.deepest {
            return;
        }
        if now - self.epoch.at > QUEUED_TIME {
            self.epoch = Point { at: now, messages: self.completed };
        }
        let kept_busy = FIRST_DEPTH + (self.completed - self.epoch.messages) as u32 / self.lanes.len() as u32;
        let ran_dry = if self.is_empty() { self.depth * 2 } else { self.depth };
        self.depth = kept_busy.max(ran_dry).min(self.deepest);
    }
}

pub fn drive(
    end: &mut RdmaEnd,
    length: Option<Duration>,
    in_step: bool,
    control: &Control,
) -> Result<Option<Reading>, Fault> {
    let (traffic, slots) = (end.side.traffic, end.slots());
    let batch = (BATCH_BYTES / traffic.size.0).clamp(1, LARGEST_BATCH.into()) as u32;
    let lane = |(index, pair)| {
        let (bytes, remote) = (slots.get(index), end.peer_slot(index));
        // A small message goes first. If only it arrives, the path's MTU is smaller than the ports think.
        let greeting = bytes.start..bytes.end.min(bytes.start + GREETING_BYTES);
        SendList::new(pair, traffic.operation, greeting, remote, 1).post(1, (index as u64) << 32)?;
        let list = SendList::new(pair, traffic.operation, bytes, remote, batch);
        Ok(Lane { list, in_flight: 1, is_greeted: false, completed: 0 })
    };
    let lanes = end.queues.pairs.iter().enumerate().map(lane).collect::<Result<_, VerbsError>>()?;

    let (depth, deepest) = (FIRST_DEPTH, end.capacity.sends);
    let mut queues = Queues { lanes, depth, deepest, batch, completed: 0, epoch: Point::default() };
    let window = Window::new(Meter::new(traffic.size, length, !in_step), in_step);
    pump(&mut queues, &mut end.queues.completions, window, control).map_err(|fault| explain(fault, &queues.lanes, end))
}

/// Each queue pair may have a path of its own, so one can fail while the others run.
fn explain(mut fault: Fault, lanes: &[Lane<'_>], end: &RdmaEnd) -> Fault {
    let stuck = lanes.iter().enumerate().filter(|(_, lane)| lane.completed == 0).collect_vec();
    if !stuck.is_empty() && stuck.iter().all(|(_, lane)| lane.is_greeted) && end.side.traffic.size.0 > SMALLEST_MTU {
        fault.kind = FaultKind::LargeMessages;
    }
    let ports = stuck.iter().filter_map(|&(index, _)| Some(end.label(index)?.udp_port())).join(" and ");
    if !ports.is_empty() && stuck.len() < lanes.len() {
        fault.text += &format!(" from UDP port {ports}, while other ports work");
    }
    fault
}

fn pump(
    queues: &mut Queues<'_>,
    completions: &mut CompletionQueue,
    mut window: Window,
    control: &Control,
) -> Result<Option<Reading>, Fault> {
    let start = Instant::now();
    window.meter.deadline = control.time_left();
    let (mut last_turn, mut last_progress, mut busy_for) = (Duration::ZERO, Duration::ZERO, Duration::ZERO);
    let (mut marked, mut had_run_low, mut has_rested) = (0, false, false);
    let (mut reading, mut draining) = (None, None);
    queues.fill()?;
    while !control.is_closed() {
        // Read before polling: if the poll then finds nothing, the count was exact at this moment, even if the thread
        // lost the CPU in between.
        let now = start.elapsed();
        let turn = now - mem::replace(&mut last_turn, now);
        let point = Point { at: now, messages: queues.completed };
        let progressed = queues.reap(completions)?;

        // A long turn shows in the poll after it, or in its own. One spent waiting for a silent link is the link's.
        let has_run_low = queues.completed - point.messages >= u64::from(queues.in_flight() / 2);
        if (mem::replace(&mut had_run_low, has_run_low) || has_run_low) && !has_rested {
            window.meter.pause(turn);
        }
        has_rested = !progressed && rest(now - last_progress)?;

        if progressed {
            (last_progress, busy_for) = (now, busy_for + turn.min(LONGEST_TURN));
            if reading.is_none() {
                queues.deepen(now);
                queues.fill()?;
            } else if queues.is_empty() {
                let reading = draining.and_then(|point| window.add_drain(point)).or(reading);
                window.meter.cut_short().into_iter().for_each(|share| control.report(Progress::Missed(share)));
                return Ok(reading);
            }
        }
        if point.messages > marked && (!progressed || busy_for > LONGEST_BUSY_SPELL) {
            (marked, busy_for) = (point.messages, Duration::ZERO);
            if reading.is_none() {
                reading = window.advance(point, queues.in_flight(), control);
            } else if !progressed && queues.lanes.iter().all(|lane| lane.in_flight > 0) {
                draining = Some(point);
            }
        }
    }
    Ok(None)
}

/// Spins on a fast link. On a slow one it leaves the CPU to a software device, at little cost in precision, and says so.
fn rest(silence: Duration) -> Result<bool, Fault> {
    let is_slow = silence > QUEUED_TIME;
    if is_slow {
        thread::sleep((silence / 8).min(QUEUED_TIME));
    }
    check_silence(silence).map(|()| is_slow)
}

/// The receiving end of a send test: puts back each receive that was used.
pub fn receive(end: &mut RdmaEnd, control: &Control) -> Result<Option<Reading>, Fault> {
    let (slots, depth) = (end.slots(), end.capacity.receives);
    let lists = end
        .queues
        .pairs
        .iter()
        .enumerate()
        .map(|(lane, pair)| ReceiveList::new(pair, slots.get(lane), lane as u64, depth));
    let mut lanes: Vec<(ReceiveList<'_>, u32)> = lists.map(|list| (list, 0)).collect();
    let mut last_progress = Instant::now();
    loop {
        let is_closed = control.is_closed();
        let arrived = end.queues.completions.poll()?;
        match arrived.len() {
            0 if is_closed => return Ok(None),
            0 => _ = rest(last_progress.elapsed())?,
            _ => last_progress = Instant::now(),
        }
        for lane in arrived {
            lanes[lane? as usize].1 += 1;
        }
        for (list, used) in lanes.iter_mut().filter(|(_, used)| *used >= LARGEST_BATCH.min(depth / 2)) {
            list.post(mem::take(used))?;
        }
    }
}
