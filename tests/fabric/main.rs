//! `shakedown fabric`, and the switches in `shakedown run`.

#[path = "../support/mod.rs"]
mod support;

mod adaptive;
mod by_default;
mod captures;
mod fat_tree;
mod ibsim;
mod live;
mod runs;

use serde_json::Value;

/// The findings with this status, each as `code kind id`.
fn parts(report: &Value, status: &str) -> Vec<String> {
    let chosen = report["findings"].as_array().unwrap().iter().filter(|finding| finding["status"] == status);
    let line = |finding: &Value| {
        let parts = finding["parts"].as_array().unwrap().iter().flat_map(|part| [&part["kind"], &part["id"]]);
        let words: Vec<_> = [&finding["code"]].into_iter().chain(parts).map(|word| word.as_str().unwrap()).collect();
        words.join(" ")
    };
    chosen.map(line).collect()
}

/// The findings with this status, each as `check [nodes] message`.
fn findings(report: &Value, status: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let chosen = report["findings"].as_array().unwrap().iter().filter(|finding| finding["status"] == status);
    let line = |finding: &Value| {
        let nodes: Vec<_> = finding["nodes"].as_array().unwrap().iter().map(text).collect();
        format!("{} [{}] {}", text(&finding["check"]), nodes.join(","), text(&finding["message"]))
    };
    chosen.map(line).collect()
}
