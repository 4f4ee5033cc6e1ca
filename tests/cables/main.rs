//! Cable health, on simulated clusters and on a stand-in for mlxlink.

mod in_lab;
mod simulated;
#[path = "../support/mod.rs"]
mod support;

use serde_json::Value;

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Each finding that needs attention, as "fail signal.raw n2/sim_0:1".
fn troubles(report: &Value) -> Vec<String> {
    let troubles = list(&report["findings"]).filter(|finding| !["pass", "skip"].contains(&text(&finding["status"])));
    let line = |f: &Value| format!("{} {} {}", text(&f["status"]), text(&f["code"]), text(&f["parts"][0]["id"]));
    troubles.map(|finding| line(finding).trim().to_owned()).collect()
}

/// Fails unless the message or the advice of a finding with this code has all of `words`.
#[track_caller]
fn expect_words(report: &Value, code: &str, words: &[&str]) {
    let found = list(&report["findings"]).filter(|finding| finding["code"] == code);
    let said: Vec<_> = found.map(|f| format!("{} | {}", text(&f["message"]), text(&f["advice"]))).collect();
    assert!(said.iter().any(|said| words.iter().all(|word| said.contains(word))), "{code}: {said:#?}");
}

fn not_tested(report: &Value) -> Vec<&str> {
    list(&report["not_tested"]).map(text).filter(|what| what.starts_with("bit error rates")).collect()
}
