//! Writes the ranks' output, as it is, labelled or folded.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use super::name_ranks;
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
    style: Style,
    ranks: u32,
    lines: Lines,
    held: BTreeMap<Rank, Vec<u8>>,
    held_bytes: usize,
}

impl Printer {
    pub fn new(style: Style, ranks: u32) -> Self {
        Self { style, ranks, lines: Lines::default(), held: BTreeMap::new(), held_bytes: 0 }
    }

    pub fn print(&mut self, output: Output) -> io::Result<()> {
        match (self.style, output.pipe) {
            (Style::Folded, Pipe::Stdout) => {
                self.held_bytes += output.bytes.len();
                self.held.entry(output.rank).or_default().extend(output.bytes);
                if self.held_bytes > MOST_HELD { self.print_folded() } else { Ok(()) }
            }
            (Style::Plain, _) if self.ranks == 1 => write(output.pipe, &output.bytes),
            _ => {
                let whole = self.lines.complete(output);
                self.print_lines(&whole)
            }
        }
    }

    pub fn print_prompts(&mut self) -> io::Result<()> {
        if self.style == Style::Plain { self.print_unfinished(PROMPT_AFTER) } else { Ok(()) }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.print_unfinished(Duration::ZERO)?;
        self.print_folded()
    }

    fn print_unfinished(&mut self, idle: Duration) -> io::Result<()> {
        self.lines.take_idle(idle).iter().try_for_each(|output| self.print_lines(output))
    }

    fn print_lines(&self, Output { rank, pipe, bytes }: &Output) -> io::Result<()> {
        let label = match (self.style, pipe) {
            (Style::Plain, _) => return write(*pipe, bytes),
            (Style::Labelled | Style::Folded, _) => format!("[{rank}] "),
            (Style::Tagged, Pipe::Stdout) => format!("[1,{rank}]<stdout>:"),
            (Style::Tagged, Pipe::Stderr) => format!("[1,{rank}]<stderr>:"),
        };
        let lines = bytes.split_inclusive(|&byte| byte == b'\n');
        let parts: Vec<_> = lines.flat_map(|line| [label.as_bytes(), line, missing_newline(line)]).collect();
        write(*pipe, &parts.concat())
    }

    /// Ranks that printed nothing get no block.
    fn print_folded(&mut self) -> io::Result<()> {
        self.held_bytes = 0;
        let held = std::mem::take(&mut self.held);
        let mut blocks = Vec::from_iter(grouped(held.iter().map(|(&rank, text)| (text, rank))));
        blocks.sort_by_key(|(_, ranks)| ranks[0]);
        for (text, ranks) in blocks {
            let heading = format!("{rule}\n{}\n{rule}\n", name_ranks(&ranks), rule = "-".repeat(16));
            [heading.as_bytes(), text, missing_newline(text)].iter().try_for_each(|part| write(Pipe::Stdout, part))?;
        }
        Ok(())
    }
}

fn missing_newline(text: &[u8]) -> &'static [u8] {
    if text.ends_with(b"\n") { b"" } else { b"\n" }
}

fn write(pipe: Pipe, bytes: &[u8]) -> io::Result<()> {
    match pipe {
        Pipe::Stdout => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
        Pipe::Stderr => io::stderr().write_all(bytes),
    }
}
