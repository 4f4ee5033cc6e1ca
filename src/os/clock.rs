//! Time as a run sees it. Waiting is the fleet's part.

use std::time::{Duration, Instant};

pub trait Clock {
    /// Since the clock was made.
    fn now(&self) -> Duration;
}

impl Clock for Instant {
    fn now(&self) -> Duration {
        self.elapsed()
    }
}
