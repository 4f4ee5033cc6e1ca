//! Writes the ranks' output, as it is, labelled or folded.

use std::collections::BTreeMap;
use std::time::Duration;

use super::name_ranks;
use crate::cli::shell::{Console, heading};
use crate::launch::Output;
use crate::launch::lines::Lines;
use crate::pipe::Pipe;
use crate::placement::Rank;
use crate::tally::grouped;

/// An unfinished line that has stood this long is taken for a prompt or a progress bar.
const PROMPT_AFTER: Duration = Duration::from_millis(500);
/// When this much is held for folding, it is folded and printed, and holding starts again.
const MOST_HELD: usize = 256 * 1024 * 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Style {
    #[default]
    Plain,
    /// `[0] text`, as Hydra has it.
    Labelled,
    /// `[1,0]<stdout>:text`, as Open MPI has it.
    Tagged,
    /// Stdout in one block for each different text, and stderr labelled.
    Folded,
}

pub struct Printer {
    console: Console,
    style: Style,
    ranks: u32,
    lines: Lines,
    held: BTreeMap<Rank, Vec<u8>>,
    held_bytes: usize,
}

impl Printer {
    pub fn new(console: Console, style: Style, ranks: u32) -> Self {
        Self { console, style, ranks, lines: Lines::default(), held: BTreeMap::new(), held_bytes: 0 }
    }

    pub fn print(&mut self, output: Output) {
        match (self.style, output.pipe) {
            (Style::Folded, Pipe::Stdout) => {
                self.held_bytes += output.bytes.len();
                self.held.entry(output.rank).or_default().extend(output.bytes);
                if self.held_bytes > MOST_HELD {
                    self.print_folded();
                }
            }
            (Style::Plain, _) if self.ranks == 1 => self.print_lines(&output),
            _ => {
                let whole = self.lines.complete(output);
                self.print_lines(&whole);
            }
        }
    }

    pub fn print_prompts(&mut self) {
        if self.style == Style::Plain {
            self.print_unfinished(PROMPT_AFTER);
        }
    }

    /// Returns the exit status if output was lost.
    pub fn finish(mut self) -> Option<u8> {
        self.print_unfinished(Duration::ZERO);
        self.print_folded();
        self.console.loss()
    }

    fn print_unfinished(&mut self, idle: Duration) {
        self.lines.take_idle(idle).iter().for_each(|output| self.print_lines(output));
    }

    fn print_lines(&mut self, Output { rank, pipe, bytes }: &Output) {
        let label = match (self.style, pipe) {
            (Style::Plain, _) => return self.console.print(*pipe, [&bytes[..]]),
            (Style::Labelled | Style::Folded, _) => format!("[{rank}] "),
            (Style::Tagged, Pipe::Stdout) => format!("[1,{rank}]<stdout>:"),
            (Style::Tagged, Pipe::Stderr) => format!("[1,{rank}]<stderr>:"),
        };
        let lines = bytes.split_inclusive(|&byte| byte == b'\n');
        self.console.print(*pipe, lines.flat_map(|line| [label.as_bytes(), line, missing_newline(line)]));
    }

    /// Ranks that printed nothing get no block.
    fn print_folded(&mut self) {
        self.held_bytes = 0;
        let held = std::mem::take(&mut self.held);
        let mut blocks = Vec::from_iter(grouped(held.iter().map(|(&rank, text)| (text, rank))));
        blocks.sort_by_key(|(_, ranks)| ranks[0]);
        for (text, ranks) in blocks {
            self.console.print(Pipe::Stdout, [heading(&name_ranks(&ranks)).as_bytes(), text, missing_newline(text)]);
        }
    }
}

fn missing_newline(text: &[u8]) -> &'static [u8] {
    if text.ends_with(b"\n") { b"" } else { b"\n" }
}
