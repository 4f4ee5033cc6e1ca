//! The log that `-v` and `-vv` write to stderr.
//!
//! An event may name its `node`. With `waiting = true` it also says what that node is being waited for, which is
//! repeated every few seconds until the node's next event of the same level.

use std::collections::HashMap;
use std::fmt::{Debug, Display};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::hosts::hostset;
use crate::os::lock;
use crate::output::complain;
use crate::stats::grouped;

const REMIND_EVERY: Duration = Duration::from_secs(5);

/// `verbosity` is how often `-v` was given.
pub fn start(verbosity: u8) {
    let level = match verbosity {
        0 => return,
        1 => LevelFilter::INFO,
        _ => LevelFilter::DEBUG,
    };
    let log = Arc::new(Log { level, began: Instant::now(), waits: Mutex::default() });
    let _ = tracing::subscriber::set_global_default(Arc::clone(&log));
    thread::spawn(move || {
        loop {
            thread::sleep(REMIND_EVERY);
            log.remind();
        }
    });
}

struct Log {
    level: LevelFilter,
    began: Instant,
    /// By node, what it is waited for and since when.
    waits: Mutex<HashMap<String, (String, Instant)>>,
}

impl Log {
    fn print(&self, message: impl Display) {
        complain("shakedown", format_args!("[{:8.3}] {message}", self.began.elapsed().as_secs_f64()));
    }

    fn remind(&self) {
        let waits = lock(&self.waits).clone();
        let long = waits.iter().filter(|(_, (_, since))| since.elapsed() >= Duration::from_secs(1));
        for (what, nodes) in grouped(long.map(|(node, (what, _))| (what, node))) {
            self.print(format_args!("still waiting for {}: {what}", hostset::fold(nodes)));
        }
    }
}

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        !metadata.is_span() && self.level >= *metadata.level()
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level)
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = Line::default();
        event.record(&mut line);
        let Some(node) = line.node else { return self.print(line.text) };
        self.print(format_args!("{node}: {}", line.text));
        if line.is_wait {
            lock(&self.waits).insert(node, (line.text, Instant::now()));
        } else if *event.metadata().level() <= Level::INFO {
            lock(&self.waits).remove(&node);
        }
    }

    // No span is ever enabled.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[derive(Default)]
struct Line {
    node: Option<String>,
    is_wait: bool,
    text: String,
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        let value = format!("{value:?}");
        match field.name() {
            "node" => self.node = Some(value),
            "waiting" => self.is_wait = value == "true",
            "message" => self.text.insert_str(0, &value),
            name => self.text += &format!(" {name}={value}"),
        }
    }
}
