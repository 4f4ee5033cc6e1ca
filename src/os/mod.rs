//! Small services of the operating system.

pub mod account;
pub mod clock;
pub mod ethtool;
pub mod fd;
pub mod files;
pub mod interrupt;
pub mod netlink;
pub mod pipe;
pub mod probe;
pub mod process;
pub mod replacement;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex even after another thread's panic, since cleaning up still has to be done.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives the kernel back the freed pages in the middle of the heap, which large lists would never use.
pub fn return_freed_memory() {
    // SAFETY: it has no preconditions.
    unsafe { libc::malloc_trim(0) };
}
