//! Keeps docs/codes.md the same as the table of codes.

use std::{env, fs};

use itertools::Itertools;

use super::code::{CODES, Row};

const HEAD: &str = "\
# Codes

Every finding has one of these codes. Scripts and [waivers](nightly.md#living-with-faults) can rely on them, and
[Checks](checks.md) has the rules behind them. A finding gives more exact advice where its case allows.

<!-- Made from src/acceptance/judge/finding/code.rs by `UPDATE_DOCS=1 cargo test --lib manual`. -->

| Code | Check | Meaning | What to try |
|---|---|---|---|
";

#[test]
fn the_manual_lists_every_code() {
    let line = |Row { code, check, meaning, advice }: &Row| {
        let [meaning, advice] = [meaning, advice].map(|text| text.replace('|', r"\|"));
        format!("| `{code}` | `{check}` | {meaning} | {advice} |\n")
    };
    let page = HEAD.to_owned() + &CODES.iter().sorted_by_key(|row| row.check).map(line).join("");
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/codes.md");
    if env::var_os("UPDATE_DOCS").is_some_and(|value| value == "1") {
        fs::write(path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "docs/codes.md is stale: run this test with UPDATE_DOCS=1");
}

#[test]
fn no_two_codes_share_a_name() {
    assert_eq!(CODES.iter().map(|row| row.code.to_string()).duplicates().collect_vec(), [""; 0]);
}
