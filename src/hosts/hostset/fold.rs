//! From names to a short hostlist.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::{MAX_NAME_BYTES, natural_cmp, sorted_set};

/// Folds names in every dimension, as in `r[1-2]n[1-8]`: sorted naturally, each name once.
pub fn fold(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names: Vec<_> = names.into_iter().collect();
    let mut shapes: HashMap<Vec<&str>, Vec<Vec<Number>>> = HashMap::new();
    for name in &names {
        let (texts, numbers) = split(name.as_ref());
        shapes.entry(texts).or_default().push(numbers);
    }
    let mut blocks = Vec::new();
    for (texts, mut points) in shapes {
        points.sort_unstable();
        points.dedup();
        blocks.extend(fold_from(0, &texts, &points));
    }
    blocks.sort_by(|a, b| natural_cmp(&a.first, &b.first));
    blocks.iter().map(|block| &block.pattern).join(",")
}

/// Folds only each name's last number, as dshbak does: `r1n[1-2],r2n[1-2]`.
pub fn fold_last_number(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names: Vec<_> = names.into_iter().collect();
    let mut groups: BTreeMap<(&str, &str, bool), Vec<Number>> = BTreeMap::new();
    for name in &names {
        let (prefix, number, suffix) = split_last(name.as_ref());
        groups.entry((suffix, prefix, number.is_some())).or_default().extend(number);
    }
    let written = groups.into_iter().map(|((suffix, prefix, _), mut numbers)| {
        numbers.sort_unstable();
        numbers.dedup();
        let ranges = numbers.chunk_by(|a, b| a.precedes(*b)).sorted_by_key(|range| range[0].value);
        let numbers = ranges.flatten().copied().collect_vec();
        [prefix, &bracket(&numbers), suffix].concat()
    });
    written.collect_vec().join(",")
}

/// Folds the trailing numbers of adjacent names, keeping order and repeats: `b[2,1],a[1-4]`.
pub fn fold_neighbours(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names: Vec<_> = names.into_iter().collect();
    let parts = names.iter().map(|name| match split_last(name.as_ref()) {
        (prefix, number, "") => (prefix, number),
        _ => (name.as_ref(), None),
    });
    parts
        .collect_vec()
        .chunk_by(|a, b| a.0 == b.0 && a.1.is_some() && b.1.is_some())
        .map(|run| [run[0].0, &bracket(&run.iter().filter_map(|part| part.1).collect_vec())].concat())
        .join(",")
}

/// Folds only numbers that end a name, since Slurm 22.05 refuses text after a bracket, as in `n[3-4]-ib`.
pub fn fold_for_slurm(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    fold_neighbours(sorted_set(names.into_iter().map(|name| name.as_ref().to_owned()).collect()))
}

/// A run of digits. `1` and `01` differ, and sorting by width first keeps each padding's ranges whole.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Number {
    width: usize,
    value: u64,
}

impl Number {
    fn parse(digits: &str) -> Option<Self> {
        Some(Self { width: digits.len(), value: digits.parse().ok()? })
    }

    /// Whether a range that holds `self` would go on to `next`.
    fn precedes(self, next: Self) -> bool {
        self.value.checked_add(1) == Some(next.value) && next.width == self.width.max(next.value.ilog10() as usize + 1)
    }

    fn written(self) -> String {
        format!("{:01$}", self.value, self.width)
    }
}

/// The numbers in a name, and the texts before, between and after them.
fn split(name: &str) -> (Vec<&str>, Vec<Number>) {
    let (mut texts, mut numbers) = (Vec::new(), Vec::new());
    let mut rest = name;
    while let (prefix, Some(number), suffix) = split_last(rest) {
        texts.push(suffix);
        numbers.push(number);
        rest = prefix;
    }
    texts.push(rest);
    texts.reverse();
    numbers.reverse();
    (texts, numbers)
}

/// Splits around the last number. A name with none that a hostlist could hold is all prefix.
fn split_last(name: &str) -> (&str, Option<Number>, &str) {
    let through_digits = name.trim_end_matches(|c: char| !c.is_ascii_digit());
    let prefix = through_digits.trim_end_matches(|c: char| c.is_ascii_digit());
    match Number::parse(&through_digits[prefix.len()..]) {
        Some(number) if name.len() <= MAX_NAME_BYTES => (prefix, Some(number), &name[through_digits.len()..]),
        _ => (name, None, ""),
    }
}

/// A product of ranges, with the first name that it stands for.
struct Block {
    pattern: String,
    first: String,
}

/// Folds sorted points that agree before `axis`. Numbers on this axis merge when their tails fold alike.
fn fold_from(axis: usize, texts: &[&str], points: &[Vec<Number>]) -> Vec<Block> {
    let text = texts[axis];
    if axis + 1 == texts.len() {
        return vec![Block { pattern: text.to_owned(), first: text.to_owned() }];
    }
    let mut tails: HashMap<String, (String, Vec<Number>)> = HashMap::new();
    for slice in points.chunk_by(|a, b| a[axis] == b[axis]) {
        for tail in fold_from(axis + 1, texts, slice) {
            tails.entry(tail.pattern).or_insert((tail.first, Vec::new())).1.push(slice[0][axis]);
        }
    }
    let block = |(pattern, (first, numbers)): (String, (String, Vec<Number>))| Block {
        pattern: [text, &bracket(&numbers), &pattern].concat(),
        first: [text, &numbers[0].written(), &first].concat(),
    };
    tails.into_iter().map(block).collect()
}

fn bracket(numbers: &[Number]) -> String {
    let mut ranges = numbers.chunk_by(|a, b| a.precedes(*b)).map(|run| match run {
        [low, .., high] => format!("{}-{}", low.written(), high.written()),
        _ => run[0].written(),
    });
    if numbers.len() > 1 { format!("[{}]", ranges.join(",")) } else { ranges.join("") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hosts::hostset::expand;

    #[test]
    fn folds_in_every_dimension() {
        for (list, folded) in [
            ("n3,n1,n2,n5,n1,login", "login,n[1-3,5]"),
            ("r[1-2]n[1-8]", "r[1-2]n[1-8]"),
            ("r10n[1-2],r2n[1-3],r1n[1-2]", "r[1,10]n[1-2],r2n[1-3]"),
            ("n[1-2].dc1", "n[1-2].dc1"),
            ("n[08-11],n[098-100]", "n[08-11,098-100]"),
            ("n9,n10,n010", "n[9-10,010]"),
            ("10.0.0.[1-4]", "10.0.0.[1-4]"),
            ("n99999999999999999999999", "n99999999999999999999999"),
            ("r[1-100]n[1-1000]", "r[1-100]n[1-1000]"),
            ("", ""),
        ] {
            assert_eq!(fold(expand(list).unwrap()), folded);
        }
    }

    #[test]
    fn dshbak_folds_the_last_number_only() {
        assert_eq!(fold_last_number(expand("r[2,1]n[1-2]").unwrap()), "r1n[1-2],r2n[1-2]");
        assert_eq!(fold_last_number(["n1.dc1", "n2.dc1"]), "n1.dc1,n2.dc1");
    }

    #[test]
    fn slurm_gets_no_text_after_a_bracket() {
        assert_eq!(fold_for_slurm(expand("r[2,1]n[2,1,2],n[3-4]-ib").unwrap()), "n3-ib,n4-ib,r1n[1-2],r2n[1-2]");
    }

    #[test]
    fn neighbours_fold_without_sorting() {
        assert_eq!(fold_neighbours(expand("b2,b1,a[1-4],x[1-2]-ib").unwrap()), "b[2,1],a[1-4],x1-ib,x2-ib");
    }
}
