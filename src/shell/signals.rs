//! Signals while a job runs. They have a thread of their own, since the printing one may be stuck on a full pipe.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, process, thread};

use signal_hook::consts::{SIGINT, SIGTSTP};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::os::{interrupt, lock};
use crate::output::complain;
use crate::shell::exec::{Board, Phase};

/// How soon after a first Ctrl-C a second key counts.
const SECOND_KEY: Duration = Duration::from_secs(1);
/// How long the last output may take once every host has been stopped.
const LAST_OUTPUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub enum CtrlC {
    Stops,
    /// As in pdsh, the first lists the busy hosts, or all of them if `verbose`.
    ListsHosts {
        speaker: String,
        labels: Vec<String>,
        verbose: bool,
    },
}

struct Watch {
    board: Arc<Board>,
    ctrl_c: CtrlC,
    /// The exit status if the job is stopped and its output cannot be written.
    status_if_stuck: u8,
    listed_at: Option<Instant>,
}

static WATCH: Mutex<Option<Watch>> = Mutex::new(None);

/// Runs a job with signals handled. Returns the signal that stopped it, if one did.
pub fn supervise(
    board: &Arc<Board>,
    ctrl_c: CtrlC,
    status_if_stuck: u8,
    job: impl FnOnce() -> io::Result<()>,
) -> io::Result<Option<i32>> {
    listen_once()?;
    *lock(&WATCH) = Some(Watch { board: Arc::clone(board), ctrl_c, status_if_stuck, listed_at: None });
    let outcome = job();
    *lock(&WATCH) = None;
    outcome.map(|()| interrupt::take().filter(|_| !board.failed_fast()))
}

fn listen_once() -> io::Result<()> {
    static LISTENING: Mutex<bool> = Mutex::new(false);
    if std::mem::replace(&mut *lock(&LISTENING), true) {
        return Ok(());
    }
    let mut signals = Signals::new(interrupt::signals().chain([SIGTSTP]))?;
    thread::Builder::new().spawn(move || signals.forever().for_each(handle)).map(drop)
}

fn handle(signal: i32) {
    let mut guard = lock(&WATCH);
    let Some(watch) = guard.as_mut() else { return drop(emulate_default_handler(signal)) };
    let is_second_key = watch.listed_at.take().is_some_and(|at| at.elapsed() <= SECOND_KEY);
    let (board, ctrl_c, status) = (Arc::clone(&watch.board), watch.ctrl_c.clone(), watch.status_if_stuck);
    if signal == SIGINT && !is_second_key {
        watch.listed_at = Some(Instant::now());
    }
    drop(guard);
    // Messages go from other threads, because stderr may be a full pipe too.
    match (signal, ctrl_c) {
        (SIGINT, CtrlC::ListsHosts { speaker, labels, verbose }) if !is_second_key => {
            in_background(move || list_hosts(&speaker, &labels, &board, verbose));
        }
        (SIGTSTP, CtrlC::ListsHosts { speaker, .. }) if is_second_key => {
            let cancelled = board.cancel_waiting();
            in_background(move || complain(&speaker, format_args!("Canceled {cancelled} pending threads.")));
        }
        (SIGTSTP, _) => drop(emulate_default_handler(signal)),
        _ => {
            interrupt::request(signal);
            in_background(move || exit_if_stuck(&board, status));
        }
    }
}

fn in_background(task: impl FnOnce() + Send + 'static) {
    let _ = thread::Builder::new().spawn(task);
}

fn list_hosts(speaker: &str, labels: &[String], board: &Board, verbose: bool) {
    complain(speaker, "interrupt (one more within 1 sec to abort)");
    complain(speaker, " (^Z within 1 sec to cancel pending threads)");
    for (label, phase) in labels.iter().zip(board.phases()) {
        let state = match phase {
            Phase::Connecting => "connecting",
            Phase::Running => "command in progress",
            _ if !verbose => continue,
            Phase::Waiting => "[new]",
            Phase::Done => "[done]",
            Phase::Failed => "[failed]",
            Phase::Cancelled => "[canceled]",
        };
        complain(speaker, format_args!("{label}: {state}"));
    }
}

/// Stopping a host has its own deadline, so the first wait ends.
fn exit_if_stuck(board: &Arc<Board>, status: u8) {
    while board.phases().iter().any(|phase| matches!(phase, Phase::Connecting | Phase::Running)) {
        thread::sleep(interrupt::CHECK_EVERY);
    }
    thread::sleep(LAST_OUTPUT);
    if lock(&WATCH).as_ref().is_some_and(|watch| Arc::ptr_eq(&watch.board, board)) {
        process::exit(status.into());
    }
}
