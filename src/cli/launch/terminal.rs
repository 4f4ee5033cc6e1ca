//! Ties a job to this process's stdin, stdout, stderr and signals.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use signal_hook::iterator::Signals;

use super::printer::{Printer, Style};
use crate::launch::{Console, Output};
use crate::sys::fd::wait_readable;
use crate::sys::interrupt;

/// Output that may wait for a slow reader before ranks are held back.
const BACKLOG: usize = 4 * 1024 * 1024;
const INPUT_PIECE: usize = 64 * 1024;

/// Printing has a thread of its own, so that a blocked stdout stops neither heartbeats nor the time limit.
pub struct Terminal {
    queue: mpsc::Sender<Output>,
    queued: Arc<AtomicUsize>,
    printer: JoinHandle<io::Result<()>>,
    /// Disconnects when the printer ends.
    printing: mpsc::Receiver<()>,
    printer_failed: bool,
    user_signals: Option<Signals>,
    reads_stdin: bool,
}

impl Terminal {
    pub fn open(style: Style, ranks: u32, reads_stdin: bool) -> Self {
        interrupt::install();
        let ((queue, outputs), (alive, printing)) = (mpsc::channel(), mpsc::channel());
        let queued = Arc::new(AtomicUsize::new(0));
        let backlog = Arc::clone(&queued);
        let printer = thread::spawn(move || {
            let _alive: mpsc::Sender<()> = alive;
            print_all(Printer::new(style, ranks), &outputs, &backlog)
        });
        let user_signals = Signals::new([libc::SIGUSR1, libc::SIGUSR2]).ok();
        Self { queue, queued, printer, printing, printer_failed: false, user_signals, reads_stdin }
    }

    /// Waits until everything is printed, or the user gives up on that.
    pub fn close(self) -> io::Result<()> {
        drop(self.queue);
        while self.printing.recv_timeout(interrupt::CHECK_EVERY) == Err(mpsc::RecvTimeoutError::Timeout) {
            if interrupt::take().is_some() {
                return Err(io::ErrorKind::Interrupted.into());
            }
        }
        self.printer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn print_all(mut printer: Printer, outputs: &mpsc::Receiver<Output>, backlog: &AtomicUsize) -> io::Result<()> {
    loop {
        match outputs.recv_timeout(interrupt::CHECK_EVERY) {
            Ok(output) => {
                backlog.fetch_sub(output.bytes.len(), Ordering::Relaxed);
                printer.print(output)?;
            }
            Err(mpsc::RecvTimeoutError::Timeout) => printer.print_prompts()?,
            Err(mpsc::RecvTimeoutError::Disconnected) => return printer.finish(),
        }
    }
}

impl Console for Terminal {
    fn emit(&mut self, output: Output) {
        self.queued.fetch_add(output.bytes.len(), Ordering::Relaxed);
        let _ = self.queue.send(output);
    }

    fn is_backed_up(&self) -> bool {
        self.queued.load(Ordering::Relaxed) > BACKLOG
    }

    fn input(&mut self) -> Option<Vec<u8>> {
        let stdin = io::stdin();
        if !self.reads_stdin {
            return Some(Vec::new());
        }
        // Reading a terminal from the background would stop this process.
        let in_background =
            || rustix::termios::tcgetpgrp(&stdin).is_ok_and(|group| group != rustix::process::getpgrp());
        if !wait_readable(stdin.as_fd(), Duration::ZERO) || stdin.is_terminal() && in_background() {
            return None;
        }
        let mut bytes = vec![0; INPUT_PIECE];
        match rustix::io::read(&stdin, &mut bytes) {
            Err(rustix::io::Errno::INTR | rustix::io::Errno::AGAIN) => return None,
            read => bytes.truncate(read.unwrap_or(0)),
        }
        Some(bytes)
    }

    fn signal(&mut self) -> Option<i32> {
        if !self.printer_failed && self.printer.is_finished() {
            self.printer_failed = true;
            return Some(libc::SIGTERM);
        }
        interrupt::take().or_else(|| self.user_signals.as_mut()?.pending().next())
    }
}
