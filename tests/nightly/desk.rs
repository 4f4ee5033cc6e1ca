//! A directory to run simulated plans in.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::support::{self, Outcome, Run};

pub const SLOWER: &str = "{nodes: n5, rate: 186 Gb/s}";

pub struct Desk(tempfile::TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::write(self.path(name), text).unwrap();
    }

    /// Writes plan.yaml, for twelve simulated nodes.
    pub fn plan(&self, faults: &str, more: &str) -> &Self {
        self.write("plan.yaml", format!("nodes: n[1-12]\nsimulate: {{noise: 0.5%, faults: [{faults}]}}\n{more}"));
        self
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = support::shakedown();
        command.args(arguments.split(' ')).current_dir(self.0.path()).env("XDG_STATE_HOME", self.path("state"));
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        self.command(arguments).finish()
    }

    pub fn with_three_good_nights() -> Self {
        let desk = Self::new();
        for _ in 0..3 {
            assert_eq!(desk.plan("", "").run("run plan.yaml --history h --quiet").expect_code(0).stdout, "");
        }
        desk
    }

    pub fn ids(&self) -> Vec<String> {
        let listing = self.run("history --history h --json -").expect_code(0).json();
        list(&listing["runs"]).map(|run| text(&run["id"]).to_owned()).collect()
    }
}

pub fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Each failure's check and culprits.
pub fn failures(record: &Value) -> Vec<String> {
    let failed = list(&record["findings"]).filter(|finding| finding["status"] == "fail");
    failed
        .map(|f| format!("{} {}", text(&f["check"]), list(&f["nodes"]).map(text).collect::<Vec<_>>().join(",")))
        .collect()
}

/// Each failure's code and parts.
pub fn blamed(record: &Value) -> Vec<String> {
    let failed = list(&record["findings"]).filter(|finding| finding["status"] == "fail");
    let with_parts =
        |f: &Value| list(&f["parts"]).fold(text(&f["code"]).to_owned(), |all, part| all + " " + text(&part["id"]));
    failed.map(with_parts).collect()
}
