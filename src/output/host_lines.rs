//! Prints hosts' output as it comes, each line after its host's name.

use std::io;

use super::Console;
use crate::os::pipe::Pipe;
use crate::output::lines::Lines;

pub struct HostLines {
    labels: Vec<String>,
    lines: Lines,
}

impl HostLines {
    pub fn new(hosts: &[String], labelled: bool) -> Self {
        let labels = hosts.iter().map(|host| if labelled { format!("{host}: ") } else { String::new() });
        Self { labels: labels.collect(), lines: Lines::spilling_to_disk() }
    }

    pub fn print(&mut self, console: &mut Console, host: usize, pipe: Pipe, bytes: &[u8]) -> io::Result<()> {
        let label = &self.labels[host];
        if self.lines.write((host, pipe), label, bytes, console.pipe(pipe))? && !label.is_empty() {
            console.say(format_args!("{label}a line longer than {} goes on in the next one", self.lines.longest));
        }
        console.flush();
        Ok(())
    }

    /// Prints what the host left without a newline.
    pub fn close(&mut self, console: &mut Console, host: usize) -> io::Result<()> {
        for pipe in Pipe::BOTH {
            self.lines.end((host, pipe), &self.labels[host], console.pipe(pipe))?;
            console.flush();
        }
        Ok(())
    }
}
