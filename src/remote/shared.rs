//! How many agents share the one stream of a Slurm step.
//!
//! `srun` copies its stdin to every task, so frames going down carry addresses. It merges the tasks' output by lines
//! of at most 1,024 bytes, so what comes up is short lines of text, which `srun --label` marks with the task.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use serde::{Deserialize, Serialize};

/// What fits a line once in base64, with room for the label.
const BYTES_PER_LINE: usize = 720;
const BYTES: char = '=';
const STARVED: &str = "shakedown-starved";
const ENDED: &str = "shakedown-ended ";

/// The payload of a frame from the controller to every relay.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Down {
    Frame { tasks: Vec<u32>, payload: Vec<u8> },
    Dismiss { task: u32 },
}

/// A line from a relay.
#[derive(Debug, PartialEq)]
pub enum Up {
    /// The next part of the agent's stdout.
    Bytes(Vec<u8>),
    /// How the agent ended.
    Ended(String),
    /// Not even heartbeats have come down for some seconds.
    Starved,
}

impl Up {
    pub fn lines(&self) -> String {
        match self {
            Self::Bytes(bytes) => bytes.chunks(BYTES_PER_LINE).fold(String::new(), |mut lines, piece| {
                lines.push(BYTES);
                BASE64.encode_string(piece, &mut lines);
                lines + "\n"
            }),
            Self::Ended(how) => format!("{ENDED}{how}\n"),
            Self::Starved => format!("{STARVED}\n"),
        }
    }

    pub fn parse(line: &str) -> Option<Self> {
        match line.strip_prefix(BYTES) {
            Some(text) => BASE64.decode(text).ok().map(Self::Bytes),
            None if line == STARVED => Some(Self::Starved),
            None => line.strip_prefix(ENDED).map(|how| Self::Ended(how.to_owned())),
        }
    }
}

/// Splits a line of `srun --label` into the task and its text.
pub fn unlabel(line: &str) -> Option<(u32, &str)> {
    let (task, text) = line.split_once(": ")?;
    Some((task.trim_start().parse().ok()?, text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_come_back_from_labelled_lines_that_slurm_does_not_split() {
        let sent: Vec<u8> = (0..5000u32).map(|n| n as u8).collect();
        let mut received = Vec::new();
        for line in Up::Bytes(sent.clone()).lines().lines().map(|line| format!("  12: {line}")) {
            assert!(line.len() < 1024);
            let Some((12, Some(Up::Bytes(bytes)))) = unlabel(&line).map(|(task, text)| (task, Up::parse(text))) else {
                panic!("{line}");
            };
            received.extend(bytes);
        }
        assert_eq!(received, sent);
    }
}
