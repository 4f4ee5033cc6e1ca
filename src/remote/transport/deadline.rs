//! Waits that end on time, or when the user interrupts.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::{Failure, Stage};
use crate::os::interrupt;

/// The time allowed for one stage of a connection.
#[derive(Clone, Copy)]
pub struct Deadline {
    started: Instant,
    allowed: Duration,
    interruptible: bool,
}

impl Deadline {
    pub fn after(allowed: Duration) -> Self {
        Self { started: Instant::now(), allowed, interruptible: true }
    }

    /// For cleaning up, which has to go on after Ctrl-C.
    pub fn uninterruptible(self) -> Self {
        Self { interruptible: false, ..self }
    }

    /// The same allowance `times` over, from now.
    pub fn renewed(self, times: u32) -> Self {
        Self { started: Instant::now(), allowed: self.allowed.saturating_mul(times), ..self }
    }

    /// Makes a call whose time does not count.
    pub fn excusing<T>(&mut self, call: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let value = call();
        self.started += began.elapsed();
        value
    }

    pub fn allowed(self) -> Duration {
        self.allowed
    }

    pub fn left(self) -> Duration {
        self.allowed.saturating_sub(self.started.elapsed())
    }

    /// How long to block before asking again.
    pub fn slice(self, stage: Stage) -> Result<Duration, Failure> {
        if self.interruptible && interrupt::requested() {
            return Err(Failure::interrupted());
        }
        match self.left() {
            Duration::ZERO => Err(Failure::new(stage, format!("timed out after {:?}", self.allowed))),
            left => Ok(left.min(interrupt::CHECK_EVERY)),
        }
    }

    /// Runs a call that has no timeout of its own on a thread, which is abandoned if it overruns.
    pub fn bound<T: Send + 'static>(
        self,
        stage: Stage,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new().spawn(move || sender.send(call())).map_err(|e| Failure::from_io(Stage::Local, &e))?;
        loop {
            match receiver.recv_timeout(self.slice(stage)?) {
                Ok(value) => return Ok(value),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(Failure::new(Stage::Local, "a thread panicked")),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excused_call_moves_the_start_by_its_length() {
        let mut deadline = Deadline::after(Duration::from_secs(1));
        let started = deadline.started;
        deadline.excusing(|| thread::sleep(Duration::from_millis(5)));
        assert!(deadline.started >= started + Duration::from_millis(5));
    }
}
