//! What a run tells its caller while it is under way.

use std::time::Duration;

use crate::acceptance::record::evidence::TestName;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event<'a> {
    /// One more of `nodes` has an agent, or has failed to get one.
    Connected {
        nodes: usize,
    },
    /// A step that has no count, such as "probing".
    Doing(&'a str),
    Rounds(Rounds),
    /// Switch ports are being read in band.
    SwitchPorts {
        done: usize,
        left: usize,
    },
}

/// How far the current test has got.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rounds {
    pub test: TestName,
    pub done: usize,
    /// Reruns are planned only as they are needed, so this can grow.
    pub left: usize,
    pub took: Duration,
}

impl Rounds {
    pub fn time_left(self) -> Option<Duration> {
        Some(self.took.checked_div(self.done as u32)? * self.left as u32)
    }
}

/// Called from any thread.
pub type Listener<'a> = &'a (dyn Fn(Event<'_>) + Sync);
