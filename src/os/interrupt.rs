//! One flag for Ctrl-C, SIGTERM and SIGHUP, which every long wait checks.

use std::sync::Once;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;
use std::{mem, ptr};

/// The longest that a wait may go without looking at the flag. A signal wakes only one thread.
pub const CHECK_EVERY: Duration = Duration::from_millis(100);

static SIGNAL: AtomicI32 = AtomicI32::new(0);

/// The signals that interrupt. Under nohup, a lost terminal is not one.
pub fn signals() -> impl Iterator<Item = i32> {
    [libc::SIGINT, libc::SIGTERM].into_iter().chain((!is_ignored(libc::SIGHUP)).then_some(libc::SIGHUP))
}

/// From now on these signals set the flag and do not end the process.
pub fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for signal in signals() {
            // SAFETY: the handler only stores to an atomic, which is async-signal-safe.
            let _ = unsafe { signal_hook::low_level::register(signal, move || request(signal)) };
        }
    });
}

/// Sets the flag as `signal` would, for callers that handle signals themselves.
pub fn request(signal: i32) {
    SIGNAL.store(signal, Ordering::Relaxed);
}

pub fn requested() -> bool {
    SIGNAL.load(Ordering::Relaxed) != 0
}

/// The latest signal. The flag is cleared, so that work can go on.
pub fn take() -> Option<i32> {
    Some(SIGNAL.swap(0, Ordering::Relaxed)).filter(|&signal| signal != 0)
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and a null new action only reads the current one.
    unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}
