//! Keeps the values of a job's variables out of what a record quotes from the job.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::OsString;

use itertools::Itertools;
use regex::{Captures, Regex};

/// Shorter values, such as `1`, are also the job's ordinary words and numbers.
const SHORTEST_PLANNED: usize = 4;
/// A login has many variables that are ordinary words, such as `xterm`.
const SHORTEST_INHERITED: usize = 8;

pub struct Mask {
    /// What to write in place of each text.
    replacements: BTreeMap<String, String>,
}

impl Mask {
    pub fn new(planned: &[(OsString, OsString)], inherited: &[(OsString, OsString)]) -> Self {
        let mut replacements = BTreeMap::new();
        for (variables, shortest) in [(inherited, SHORTEST_INHERITED), (planned, SHORTEST_PLANNED)] {
            for (name, value) in variables {
                let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
                // Output is quoted a line at a time.
                for line in value.lines().map(str::trim).filter(|line| line.len() >= shortest) {
                    replacements.insert(line.to_owned(), format!("${name}"));
                }
            }
        }
        Self { replacements }
    }

    /// `text`, with `$NAME` in place of each value.
    pub fn apply(&self, text: &str) -> String {
        let present = self.replacements.keys().filter(|value| text.contains(*value));
        let longest_first = present.sorted_by_key(|value| Reverse(value.len())).map(|value| regex::escape(value));
        match longest_first.reduce(|either, or| format!("{either}|{or}")).map(|pattern| Regex::new(&pattern)) {
            None => text.to_owned(),
            Some(Ok(values)) => values.replace_all(text, |found: &Captures<'_>| &self.replacements[&found[0]]).into(),
            Some(Err(_)) => "(withheld)".to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_give_way_to_their_names() {
        let variables =
            |pairs: &[(&str, &str)]| pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect_vec();
        let planned = variables(&[("KEY", "k.1+2"), ("LONGER", "k.1+2-3"), ("N", "4"), ("PEM", "first\nsecond\n")]);
        let mask = Mask::new(&planned, &variables(&[("TERM", "xterm"), ("TOKEN", "0123456789")]));
        assert_eq!(mask.apply("k.1+2-3 k.1+2 second 0123456789"), "$LONGER $KEY $PEM $TOKEN");
        assert_eq!(mask.apply("error 4 in xterm"), "error 4 in xterm");
    }
}
