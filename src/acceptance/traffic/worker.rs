//! Runs one end of a transfer on a thread of its own, so that the agent can connect the next round meanwhile.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::Connection;
use super::timetable::{self, Answers};
use crate::acceptance::protocol::{Cue, Endpoint, Progress, Reply, Side, Slot, TransferId};
use crate::acceptance::record::evidence::{Fault, FaultKind, Reading};
use crate::os::lock;

pub type Report = Arc<dyn Fn(Reply) + Send + Sync>;

/// The blocking work of one end.
pub trait End: Send + 'static {
    fn connect(&mut self, peer: Endpoint) -> Result<(), Fault>;

    fn side(&self) -> &Side;

    /// The timing end gives a reading. The other serves until it is closed, or has nothing to do.
    fn run(&mut self, control: &Control) -> Result<Option<Reading>, Fault>;

    /// Tells whether what arrived differs from what was sent.
    fn close(self) -> bool;
}

/// A running end's line to the controller.
pub struct Control {
    id: TransferId,
    report: Report,
    latest_cue: AtomicU8,
    closed: AtomicBool,
    /// Set once it is told when to start. `None` is at once.
    slot: OnceLock<Option<Slot>>,
    answers: Mutex<Option<Arc<Answers>>>,
}

impl Control {
    pub fn has_had(&self, cue: Cue) -> bool {
        self.latest_cue.load(Ordering::Relaxed) >= cue as u8
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    pub fn report(&self, progress: Progress) {
        match &*lock(&self.answers) {
            Some(answers) => answers.hold(self.id, progress, &self.report),
            None => (self.report)(Reply::Transfer(self.id, progress)),
        }
    }

    /// Of its slot, if it has one.
    pub fn time_left(&self) -> Option<Duration> {
        self.slot.get()?.map(|slot| slot.until.saturating_sub(timetable::now()))
    }

    /// False if it is closed first.
    fn wait_for_start(&self) -> bool {
        while !self.is_closed() {
            match self.slot.get().map(|slot| slot.and_then(|slot| slot.from.checked_sub(timetable::now()))) {
                None => thread::park(),
                Some(Some(early_by)) => thread::park_timeout(early_by),
                Some(None) => return true,
            }
        }
        false
    }
}

/// The CPUs beside a card. From the far socket a fast link reads a fraction of its rate.
#[derive(Clone, Copy)]
pub struct Cpus(Option<CpuSet>);

impl Cpus {
    /// Those of `local` that this process may use. With none, threads run anywhere.
    pub fn among(local: &[u32]) -> Self {
        let allowed = sched_getaffinity(None).unwrap_or_default();
        let mut chosen = CpuSet::new();
        let usable = local.iter().map(|&cpu| cpu as usize).filter(|&cpu| cpu < CpuSet::MAX_CPU && allowed.is_set(cpu));
        usable.for_each(|cpu| chosen.set(cpu));
        Self(Some(chosen).filter(|chosen| chosen.count() > 0 && chosen.count() < allowed.count()))
    }

    /// Does `work` on these CPUs, so that the memory it touches and the threads it starts are there too.
    pub fn visit<T>(self, work: impl FnOnce() -> T) -> T {
        let home =
            self.0.and_then(|cpus| sched_getaffinity(None).ok().filter(|_| sched_setaffinity(None, &cpus).is_ok()));
        let result = work();
        if let Some(home) = home {
            sched_setaffinity(None, &home).ok();
        }
        result
    }
}

pub struct Worker<E> {
    waiting: Option<E>,
    running: Option<JoinHandle<E>>,
    control: Arc<Control>,
    cpus: Cpus,
}

impl<E: End> Worker<E> {
    pub fn new(end: E, id: TransferId, cpus: Cpus, report: Report) -> Self {
        let control = Control {
            id,
            report,
            latest_cue: AtomicU8::new(Cue::Start as u8),
            closed: AtomicBool::new(false),
            slot: OnceLock::new(),
            answers: Mutex::default(),
        };
        Self { waiting: Some(end), running: None, control: Arc::new(control), cpus }
    }

    fn wake(&self) {
        self.running.iter().for_each(|running| running.thread().unpark());
    }
}

impl<E: End> Connection for Worker<E> {
    /// Its thread is made now, while the round before still runs.
    fn connect(&mut self, peer: Endpoint) -> Result<(), Fault> {
        self.waiting.as_mut().map_or(Ok(()), |end| end.connect(peer))?;
        let Some(mut end) = self.waiting.take_if(|end| end.side().is_cued()) else { return Ok(()) };
        let control = self.control.clone();
        let work = move || {
            match control.wait_for_start().then(|| end.run(&control)) {
                Some(Ok(Some(reading))) => control.report(Progress::Done(reading)),
                Some(Ok(None)) | None => {}
                Some(Err(fault)) => control.report(Progress::Failed(fault)),
            }
            lock(&control.answers).take();
            end
        };
        let failed = |error| Fault::new(FaultKind::Setup, format!("could not start a thread: {error}"));
        self.running = Some(self.cpus.visit(|| thread::Builder::new().spawn(work)).map_err(failed)?);
        Ok(())
    }

    fn cue(&mut self, cue: Cue) {
        self.control.latest_cue.store(cue as u8, Ordering::Relaxed);
        self.control.slot.get_or_init(|| None);
        self.wake();
    }

    fn book(&mut self, slot: Slot, answers: &Arc<Answers>) {
        *lock(&self.control.answers) = Some(answers.clone());
        self.control.slot.get_or_init(|| Some(slot));
        self.wake();
    }

    fn close(self: Box<Self>) -> bool {
        self.control.closed.store(true, Ordering::Relaxed);
        self.wake();
        // A panic there verified nothing, so it ends the agent rather than pass for a clean payload.
        let joined = |thread: JoinHandle<E>| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.running.map(joined).or(self.waiting).is_some_and(End::close)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_and_its_threads_stay_on_the_cpus_beside_the_card() {
        let home = sched_getaffinity(None).unwrap();
        let near = (0..CpuSet::MAX_CPU).rfind(|&cpu| home.is_set(cpu)).unwrap();
        let in_new_thread = || thread::spawn(|| sched_getaffinity(None).unwrap()).join().unwrap();
        let there = Cpus::among(&[near as u32, 100_000]).visit(in_new_thread);
        assert!(there.count() == 1 && there.is_set(near));
        assert_eq!(sched_getaffinity(None).unwrap(), home);
        // A job's cpuset may hold none of the card's CPUs.
        assert_eq!(Cpus::among(&[100_000]).visit(in_new_thread), home);
    }
}
