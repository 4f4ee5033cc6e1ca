//! Puts each rank's output back into whole lines, so that ranks never write into the middle of each other's.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Output;
use crate::pipe::Pipe;
use crate::placement::Rank;

/// A line longer than this is passed on in parts.
const LONGEST_LINE: usize = 1024 * 1024;

#[derive(Default)]
pub struct Lines {
    /// Each with the time of its latest bytes.
    unfinished: BTreeMap<(Rank, Pipe), (Vec<u8>, Instant)>,
}

impl Lines {
    /// The lines that `output` completes, which may be none.
    pub fn complete(&mut self, output: Output) -> Output {
        let Output { rank, pipe, bytes: fresh } = output;
        let mut bytes = self.unfinished.remove(&(rank, pipe)).map(|(bytes, _)| bytes).unwrap_or_default();
        let whole = fresh.iter().rposition(|&byte| byte == b'\n').map(|newline| bytes.len() + newline + 1);
        bytes.extend(fresh);
        let rest = match whole {
            Some(length) => bytes.split_off(length),
            None if bytes.len() > LONGEST_LINE => Vec::new(),
            None => std::mem::take(&mut bytes),
        };
        if !rest.is_empty() {
            self.unfinished.insert((rank, pipe), (rest, Instant::now()));
        }
        Output { rank, pipe, bytes }
    }

    /// Gives up the unfinished lines that have not grown for `idle`, such as prompts.
    pub fn take_idle(&mut self, idle: Duration) -> Vec<Output> {
        let (stale, fresh) =
            std::mem::take(&mut self.unfinished).into_iter().partition(|(_, (_, at))| at.elapsed() >= idle);
        self.unfinished = fresh;
        BTreeMap::into_iter(stale).map(|((rank, pipe), (bytes, _))| Output { rank, pipe, bytes }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_come_out_whole_and_no_byte_is_lost() {
        let mut lines = Lines::default();
        let mut feed = |rank, text: &str| lines.complete(Output { rank, pipe: Pipe::Stdout, bytes: text.into() }).bytes;
        assert_eq!(feed(0, "one\ntw"), b"one\n");
        assert_eq!(feed(1, "other"), b"");
        assert_eq!(feed(0, "o\n"), b"two\n");
        assert_eq!(feed(2, &"x".repeat(LONGEST_LINE + 1)).len(), LONGEST_LINE + 1);
        assert!(lines.take_idle(Duration::MAX).is_empty());
        assert_eq!(lines.take_idle(Duration::ZERO).pop().unwrap().bytes, b"other");
    }
}
