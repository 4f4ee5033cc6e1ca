//! A safe face for the part of libibverbs that reliable connections need.
//!
//! Each object holds its parents, so ownership sets the order of teardown.

mod completion;
mod context;
mod gpu_memory;
mod library;
mod memory;
mod queue_pair;
mod work;

use std::io;

pub use completion::CompletionQueue;
pub use context::Context;
pub use memory::{MemoryRegion, Ordering};
pub use queue_pair::{Capacity, QueuePair, ResetPair};
pub use work::{ReceiveList, Remote, SendList};

#[derive(Debug, thiserror::Error)]
pub enum VerbsError {
    #[error("libibverbs could not be loaded: {0}")]
    Library(String),
    #[error("libibverbs has no driver for {0}")]
    NoDevice(String),
    #[error("could not {action}: {source}")]
    Call { action: &'static str, source: io::Error },
    #[error("{0}")]
    Completion(&'static str),
    #[error("{0}")]
    Gpu(String),
}

impl VerbsError {
    /// For calls that return null and set errno.
    fn last(action: &'static str) -> Self {
        Self::Call { action, source: io::Error::last_os_error() }
    }

    /// For calls that return 0 or an errno.
    fn check(action: &'static str, code: i32) -> Result<(), Self> {
        match code {
            0 => Ok(()),
            // Some providers return -1 and set errno instead.
            ..0 => Err(Self::last(action)),
            _ => Err(Self::Call { action, source: io::Error::from_raw_os_error(code) }),
        }
    }

    /// The kernel answers EPERM when the limit is zero, and ENOMEM when it is passed.
    pub fn is_memlock(&self) -> bool {
        matches!(self, Self::Call { source, .. } if matches!(source.raw_os_error(), Some(libc::ENOMEM | libc::EPERM)))
    }
}
