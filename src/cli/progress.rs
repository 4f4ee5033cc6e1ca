//! A progress bar on stderr, where that is a terminal and no log goes there.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::acceptance::report::run::rough;
use crate::acceptance::run::event::{Event, Listener, Rounds};
use crate::os::interrupt;
use crate::text::printable;

/// Shows the events of `work` while it runs, and leaves nothing on the screen. Ctrl-C then ends the work, and not
/// the process, so that what was measured can be reported.
pub fn watch<T>(work: impl FnOnce(Listener<'_>) -> T) -> T {
    interrupt::install();
    let style = ProgressStyle::with_template("{spinner} {prefix} [{bar:30}] {msg}").expect("the template is valid");
    let bar = ProgressBar::new(1).with_style(style.progress_chars("=> ")).with_prefix("connecting");
    if bar.is_hidden() || tracing::enabled!(tracing::Level::INFO) {
        return work(&|_| {});
    }
    bar.enable_steady_tick(Duration::from_millis(100));
    let result = work(&|event| show(&bar, event));
    bar.finish_and_clear();
    result
}

fn show(bar: &ProgressBar, event: Event<'_>) {
    match event {
        Event::Connected { nodes } => {
            bar.set_length(nodes as u64);
            bar.inc(1);
            bar.set_message(format!("{}/{nodes} nodes", bar.position()));
        }
        Event::Doing(what) => {
            bar.set_prefix(printable(what).into_owned());
            bar.set_message("");
        }
        Event::SwitchPorts { done, left } => {
            bar.set_prefix("reading the cables");
            bar.set_length((done + left) as u64);
            bar.set_position(done as u64);
            bar.set_message(format!("{done}/{} switch ports", done + left));
        }
        Event::Rounds(rounds @ Rounds { test, done, left, .. }) => {
            bar.set_prefix(test.to_string());
            bar.set_length((done + left) as u64);
            bar.set_position(done as u64);
            let estimate = rounds.time_left().map(|time| format!(", {} left", rough(time))).unwrap_or_default();
            bar.set_message(format!("{done}/{} rounds{estimate}", done + left));
        }
    }
}
