//! The `jobs` test of a plan.

use super::*;

const PLAN: &str = r#"
nodes: node[001-003]
ssh: {timeout: 120s}
expect: {ports: 0}
tests:
  jobs:
    - name: good
      run: ./world-mpich
      ranks: 4
      figure: {pattern: 'sum (\d+)', unit: apples, at_least: 10}
    - name: slow
      run: sh -c 'echo took $((RANK * STEP)) >&2'
      env: {STEP: 4}
      figure: {pattern: '^took (\S+)', unit: us, at_most: 5}
    - {name: mute, run: 'true', figure: {pattern: '(\d+)', at_least: 1}}
    - {name: crash, run: "sh -c '[ $RANK != 1 ] || { echo no licence >&2; exit 4; }'"}
    - {name: patchy, run: /tmp/patchy}
    - {name: absent, run: /tmp/absent}
    - {name: endless, run: sleep 1000, timeout: 100ms}
"#;

#[test]
fn jobs_are_judged_and_blame_only_nodes_that_are_at_fault() {
    let Some(lab) = plain_lab(3) else { return };
    let Some(_) = build_world("mpich", &lab.share()) else { return };
    for node in ["node001", "node002"] {
        std::os::unix::fs::symlink("/bin/true", lab.dir().join(node).join("tmp/patchy")).unwrap();
    }
    let plan = lab.write("plan.yaml", PLAN);
    let outcome = lab.shakedown().arg("run").arg(plan).args(["--json", "-"]).current_dir("/").finish().expect_code(1);
    let report = outcome.json();

    for (start, status, nodes) in [
        ("good: 10 apples with 4 ranks on 3 nodes", "pass", json!([])),
        ("slow: 8 us with 3 ranks on 3 nodes; the plan expects at most 5 us", "fail", json!([])),
        ("mute: no line of output matches", "inconclusive", json!([])),
        ("crash: rank 1 on node002 exited with code 4; the last line on stderr was: no licence", "fail", json!([])),
        ("patchy: cannot start on node003", "fail", json!(["node003"])),
        ("absent: cannot start on node[001-003]", "fail", json!([])),
        ("endless: the job reached its time limit", "fail", json!([])),
    ] {
        let mut findings = report["findings"].as_array().unwrap().iter();
        let finding = findings.find(|finding| finding["message"].as_str().unwrap().starts_with(start));
        let finding = finding.unwrap_or_else(|| panic!("no finding starts with {start:?}: {:#}", report["findings"]));
        assert_eq!(json!([finding["check"], finding["status"], finding["nodes"]]), json!(["command", status, nodes]));
    }
    assert_eq!(report["jobs"][0], json!({"name": "good", "ranks": 4, "nodes": 3, "figure": 10.0, "unit": "apples"}));
    lab.expect_nothing_left();
}
