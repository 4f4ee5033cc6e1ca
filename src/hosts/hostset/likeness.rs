//! Names that differ only in how they are written, such as `node1`, `Node01` and `node-001.cluster`.

use std::collections::HashMap;
use std::net::Ipv6Addr;

use itertools::Itertools;

/// The first of `names` that one of `others` seems to mean, with that other.
pub fn find_alike<'a>(
    names: impl IntoIterator<Item = &'a str>,
    others: impl IntoIterator<Item = &'a str>,
) -> Option<(&'a str, &'a str)> {
    let (mut whole, mut shortened) = (HashMap::new(), HashMap::new());
    for other in others {
        whole.entry(plain_spelling(other)).or_insert(other);
        for stem in stems(other) {
            shortened.entry(plain_spelling(stem)).or_insert(other);
        }
    }
    if whole.is_empty() {
        return None;
    }
    names.into_iter().find_map(|name| {
        let spelling = plain_spelling(name);
        let by_stem = || stems(name).find_map(|stem| whole.get(&plain_spelling(stem)));
        Some((name, *whole.get(&spelling).or(shortened.get(&spelling)).or_else(by_stem)?))
    })
}

/// Its words in lower case and its numbers without padding, whatever parted them.
fn plain_spelling(name: &str) -> String {
    if let Ok(address) = name.parse::<Ipv6Addr>() {
        return address.to_string();
    }
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let parts = runs.map(|run| {
        let kept = run.iter().filter(|byte| byte.is_ascii_alphanumeric()).skip_while(|&&byte| byte == b'0');
        let part: String = kept.map(|byte| char::from(byte.to_ascii_lowercase())).collect();
        if part.is_empty() && run[0] == b'0' { "0".into() } else { part }
    });
    parts.filter(|part| !part.is_empty()).join(" ")
}

/// The name without more and more of its domain, without a port, and without an interface as in `node1-ib`.
fn stems(name: &str) -> impl Iterator<Item = &str> {
    let has_port = name.matches(':').count() == 1;
    let cuts = name.match_indices(['.', ':', '-', '_']).filter(move |&(at, sign)| match sign {
        "." => true,
        ":" => has_port,
        _ => name[..at].ends_with(|c: char| c.is_ascii_digit()) && name[at + 1..].starts_with(char::is_alphabetic),
    });
    cuts.map(|(at, _)| &name[..at])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spelling_does_not_set_names_apart() {
        for (a, b) in [
            ("node001", "node1"),
            ("r01n00", "r1n0"),
            ("node1", "NODE1"),
            ("node1", "node01.cluster.example."),
            ("node1.cluster", "node1.cluster.example"),
            ("gpu-node_1", "gpunode1"),
            ("node1", "node1-ib0"),
            ("node1", "node1:22"),
            ("10.0.0.1", "10.0.0.001"),
            ("fe80::1", "FE80:0::01"),
        ] {
            assert_eq!([find_alike([a], [b]), find_alike([b], [a])], [Some((a, b)), Some((b, a))]);
        }
    }

    #[test]
    fn other_numbers_words_and_domains_do() {
        for (a, b) in [
            ("node1", "node10"),
            ("node0", "node"),
            ("r1-1", "r11"),
            ("r1", "r1-2"),
            ("node1", "gpu1"),
            ("n1.east", "n1.west"),
            ("r1-n1", "r1-n2"),
            ("10.0.0.1", "10.0.0.10"),
            ("fe80::1", "fe80::1:2"),
        ] {
            assert_eq!([find_alike([a], [b]), find_alike([b], [a])], [None, None]);
        }
    }
}
