//! From a hostlist to its names, in the order written.

use itertools::Itertools;

use super::MAX_NAME_BYTES;
use crate::text::printable;

pub const MAX_NAMES: usize = 1_000_000;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum HostlistError {
    #[error("bad hostlist \"{item}\": {reason}")]
    Malformed { item: String, reason: String },
    #[error("the hostlist has more than {MAX_NAMES} names")]
    TooMany,
    #[error("\"{name}\" is not a host name: {reason}")]
    BadName { name: String, reason: &'static str },
}

/// Whether `[1-9/2]` means every second number. pdsh refuses it.
#[derive(Clone, Copy, PartialEq)]
pub enum Steps {
    Allowed,
    Refused,
}

/// Expands a hostlist, keeping order and repeats. Commas and white space outside brackets separate items.
pub fn expand(list: &str) -> Result<Vec<String>, HostlistError> {
    expand_with(list, Steps::Allowed, MAX_NAMES)
}

/// Like [`expand`], for a list that may take only the `room` that earlier lists left of [`MAX_NAMES`].
pub fn expand_with(list: &str, steps: Steps, room: usize) -> Result<Vec<String>, HostlistError> {
    let mut patterns = Vec::new();
    let mut total = 0usize;
    for item in items(list) {
        let pattern = Pattern::parse(item, steps).map_err(|reason| HostlistError::Malformed {
            item: printable(&item.chars().take(80).collect::<String>()).into_owned(),
            reason,
        })?;
        total = total.saturating_add(pattern.count());
        if total > room {
            return Err(HostlistError::TooMany);
        }
        patterns.push(pattern);
    }
    Ok(patterns.iter().flat_map(Pattern::names).collect())
}

/// The items of a hostlist, not yet expanded.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(outside_brackets(|c| c == ',' || c.is_whitespace())).filter(|item| !item.is_empty())
}

/// A pattern for searching a hostlist forwards, which matches nothing inside brackets.
pub fn outside_brackets(mut matches: impl FnMut(char) -> bool) -> impl FnMut(char) -> bool {
    let mut in_brackets = false;
    move |c| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        matches(c) && !in_brackets
    }
}

/// A prefix, then brackets, each with the text that follows it.
struct Pattern<'a> {
    prefix: &'a str,
    brackets: Vec<(Vec<Range>, &'a str)>,
}

impl<'a> Pattern<'a> {
    fn parse(item: &'a str, steps: Steps) -> Result<Self, String> {
        let mut parts = item.split('[');
        let prefix = literal(parts.next().unwrap_or_default())?;
        let mut longest = prefix.len();
        let mut brackets = Vec::new();
        for part in parts {
            let (inside, after) = part.split_once(']').ok_or("a [ is never closed")?;
            let ranges: Vec<Range> = inside.split(',').map(|range| Range::parse(range, steps)).try_collect()?;
            longest += after.len() + ranges.iter().map(Range::widest).max().unwrap_or(0);
            brackets.push((ranges, literal(after)?));
        }
        if longest > MAX_NAME_BYTES {
            return Err(format!("a name is longer than {MAX_NAME_BYTES} bytes"));
        }
        Ok(Self { prefix, brackets })
    }

    fn count(&self) -> usize {
        let count = |ranges: &[Range]| ranges.iter().map(Range::count).fold(0, usize::saturating_add);
        self.brackets.iter().map(|(ranges, _)| count(ranges)).fold(1, usize::saturating_mul)
    }

    fn names(&self) -> Vec<String> {
        self.brackets.iter().fold(vec![self.prefix.to_owned()], |stems, (ranges, after)| {
            let numbers: Vec<String> = ranges.iter().flat_map(Range::numbers).collect();
            stems.iter().cartesian_product(&numbers).map(|(stem, number)| [stem, number, *after].concat()).collect()
        })
    }
}

fn literal(text: &str) -> Result<&str, &'static str> {
    if text.contains(']') { Err("a ] has no [ before it") } else { Ok(text) }
}

struct Range {
    low: u64,
    high: u64,
    step: u64,
    /// Numbers are padded to the width of the low end.
    width: usize,
}

impl Range {
    fn parse(text: &str, steps: Steps) -> Result<Self, String> {
        let (span, step) = match text.split_once('/') {
            Some((span, step)) if steps == Steps::Allowed => (span, number(step)?),
            _ => (text, 1),
        };
        let (low, high) = span.split_once('-').unwrap_or((span, span));
        let range = Self { low: number(low)?, high: number(high)?, step, width: low.trim().len() };
        if range.high < range.low {
            return Err(format!("the range {}-{} runs backwards", range.low, range.high));
        }
        if step == 0 {
            return Err("a step cannot be 0".into());
        }
        Ok(range)
    }

    fn count(&self) -> usize {
        usize::try_from((self.high - self.low) / self.step).unwrap_or(usize::MAX).saturating_add(1)
    }

    fn widest(&self) -> usize {
        self.width.max(self.high.max(1).ilog10() as usize + 1)
    }

    fn numbers(&self) -> impl Iterator<Item = String> {
        (0..self.count() as u64).map(|nth| format!("{:01$}", self.low + nth * self.step, self.width))
    }
}

fn number(text: &str) -> Result<u64, String> {
    match text.trim() {
        "" => Err("a number is missing between the brackets".into()),
        digits if digits.bytes().all(|byte| byte.is_ascii_digit()) => {
            digits.parse().map_err(|_| "a number is too large".into())
        }
        _ => Err("brackets take only numbers and ranges, as in [1-4,7]".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_in_the_order_written() {
        for (list, names) in [
            ("n[3,1-2]-ib,,b a,a", "n3-ib n1-ib n2-ib b a a"),
            ("n[08-11]", "n08 n09 n10 n11"),
            ("[8-011]", "8 9 10 11"),
            ("r[1-2]n[1-2]c[0]", "r1n1c0 r1n2c0 r2n1c0 r2n2c0"),
            ("n[1, 3]\r\n", "n1 n3"),
            ("n[01-06/2]", "n01 n03 n05"),
            ("", ""),
        ] {
            assert_eq!(expand(list).unwrap().join(" "), names, "{list}");
        }
    }

    #[test]
    fn malformed_lists_are_refused() {
        for list in ["n[3-1]", "n[]", "n[1,,3]", "n[a-c]", "n[1-", "n[1-]", "n1]", "n[[1]]", "n[1-4/0]", "n[+1]"] {
            assert!(matches!(expand(list), Err(HostlistError::Malformed { .. })), "{list}");
        }
        assert!(expand(&"n".repeat(256)).is_err());
        assert!(expand_with("n[1-5/2]", Steps::Refused, MAX_NAMES).is_err());
    }

    #[test]
    fn lists_past_the_limit_are_refused_before_expanding() {
        for list in ["n[0-1000000]", "n[0-18446744073709551615]", "a[1-99999]b[1-99999]c[1-99999]", "a[1-1000000],b"] {
            assert_eq!(expand(list), Err(HostlistError::TooMany), "{list}");
        }
    }
}
