//! The first line is a query and the rest a database. Queries obey the laws of sets, and the order of lines is free.
#![no_main]

use std::path::Path;

use libfuzzer_sys::fuzz_target;
use shakedown::internals::Genders;
use shakedown::internals::hostset::{self, HostlistError, Steps};

fuzz_target!(|input: &str| {
    let Some((query, text)) = input.split_once('\n') else { return };
    if text.split(['\n', '#']).any(is_slow_to_expand) {
        return;
    }
    let parse = |text: &str| Genders::parse(text, Path::new("only named in errors"));
    let Ok(genders) = parse(text) else { return };
    let nodes: Vec<&str> = genders.nodes().collect();
    assert!(nodes.is_sorted_by(|a, b| hostset::natural_cmp(a, b).is_lt()));
    let backwards = parse(&text.lines().rev().collect::<Vec<_>>().join("\r\n")).unwrap();
    assert!(backwards.nodes().eq(genders.nodes()));

    let Ok(matching) = genders.query(query) else { return };
    // The laws nest the query deeper, which may take it past the limit.
    if query.matches(['(', '~']).count() < 60 {
        let ask = |law: &str| genders.query(&law.replace('Q', &format!("({query})"))).unwrap();
        assert_eq!(ask("~~Q"), matching);
        assert_eq!(ask("Q&&Q"), matching);
        assert_eq!(ask("Q || ~Q"), nodes);
        assert!(ask("Q--Q").is_empty());
    }
});

fn is_slow_to_expand(list: &str) -> bool {
    hostset::expand_with(list, Steps::Allowed, 50) == Err(HostlistError::TooMany)
}
