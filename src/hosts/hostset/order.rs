//! The order in which people expect names: `n2` before `n10`.

use std::cmp::Ordering;

/// Compares runs of digits by value and the rest by byte. Only identical names are equal.
pub fn natural_cmp(a: &str, b: &str) -> Ordering {
    pieces(a).cmp(pieces(b)).then_with(|| a.cmp(b))
}

/// In natural order, each name once.
pub fn sorted_set(mut names: Vec<String>) -> Vec<String> {
    names.sort_by(|a, b| natural_cmp(a, b));
    names.dedup();
    names
}

/// A number is keyed by its count of significant digits, then by those digits, so any length compares rightly.
fn pieces(name: &str) -> impl Iterator<Item = (bool, usize, &[u8])> {
    name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(|run| {
        if run[0].is_ascii_digit() {
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            (false, digits.len(), digits)
        } else {
            (true, 0, run)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_sort_by_value() {
        let sorted = ["7", "login", "n01", "n1", "n2", "n10", "n99999999999999999999999", "r2n10", "r10n2"];
        let mut names = sorted;
        names.reverse();
        names.sort_by(|a, b| natural_cmp(a, b));
        assert_eq!(names, sorted);
    }
}
