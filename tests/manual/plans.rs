//! The plans that ship, and every YAML block of the manual.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::pages::{files, manual};
use crate::support::{self, Run};

/// Prints each plan's first error, or null. YAML 1.2, which editors read, has no dates.
const VALIDATE: &str = "
import json, sys, jsonschema, yaml
schema, plans = json.load(sys.stdin)
jsonschema.Draft7Validator.check_schema(schema)
plans = (json.loads(json.dumps(yaml.safe_load(plan), default=str)) for plan in plans)
errors = (next(jsonschema.Draft7Validator(schema).iter_errors(plan), None) for plan in plans)
json.dump([error and error.message for error in errors], sys.stdout)
";

fn plans() -> Vec<String> {
    let shipped = files("testplans", "yaml").into_iter().map(|path| fs::read_to_string(path).unwrap());
    let blocks = manual().into_iter().flat_map(|page| page.blocks).filter(|block| block.language == "yaml");
    let plans: Vec<_> = shipped.chain(blocks.map(|block| block.text)).collect();
    assert!(plans.len() >= 12);
    plans
}

fn schema() -> Value {
    support::shakedown().arg("schema").finish().expect_code(0).json()
}

#[test]
fn every_plan_and_fragment_passes_a_dry_run() {
    for plan in plans() {
        let nodes = if plan.lines().any(|line| line.starts_with("nodes:")) { "" } else { "nodes: node[001-064]\n" };
        let outcome = support::shakedown().args(["run", "/dev/stdin", "--dry-run"]).feed(format!("{nodes}{plan}"));
        assert!(outcome.status.success(), "{plan}{outcome}");
    }
}

#[test]
fn another_validator_finds_that_they_fit_the_schema_and_that_mistakes_do_not() {
    let python = || Command::new("/usr/bin/python3");
    if !python().args(["-c", "import jsonschema, yaml"]).output().is_ok_and(|output| output.status.success()) {
        return support::skip("needs python3-jsonschema and python3-yaml, which scripts/test installs");
    }
    let wrong = [
        "node: a",
        "expect: {bandwith: 90%}",
        "expect: {bandwidth: 90}",
        "expect: {link: }",
        "groups: [{nodes: a, expect: {mtu: 9000}}]",
        "tests: {latency: {pair: ring}}",
        "tests: {bandwidth: {pairs: {seed: 1}}}",
        "tests: {commands: [{run: a, expect: {lack: b}}]}",
        "waivers: [{nodes: a, check: pci, reason: b, expires: 2027-01-15}]",
    ];
    let plans = [wrong.map(String::from).to_vec(), plans()].concat();
    let errors = python().args(["-c", VALIDATE]).feed(json!([schema(), plans]).to_string()).expect_code(0).json();
    for (index, plan) in plans.iter().enumerate() {
        assert_eq!(errors[index].is_string(), index < wrong.len(), "{plan}\n{}", errors[index]);
    }
}
