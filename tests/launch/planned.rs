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
    - {name: homeless, run: 'true', directory: /none}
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
        ("homeless: cannot start on node[001-003]: cannot enter the working directory /none", "fail", json!([])),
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

#[test]
fn nothing_that_a_run_writes_holds_the_value_of_a_variable() {
    const SECRET: &str = "made-up-456";
    let Some(lab) = plain_lab(2) else { return };
    let job = json!({"run": "sh -c 'echo bad key $LICENSE_KEY >&2; exit 1'", "env": {"LICENSE_KEY": SECRET}});
    let plan = json!({"nodes": "node[001-002]", "expect": {"ports": 0}, "tests": {"jobs": [job]}});
    lab.write("plan.yaml", plan.to_string());
    let shakedown = |line: &str, code| {
        let outcome = lab.shakedown().args(line.split(' ')).finish().expect_code(code);
        assert!(!outcome.to_string().contains(SECRET), "{outcome}");
        outcome
    };
    let read = |name| std::fs::read_to_string(lab.share().join(name)).unwrap();

    shakedown("run plan.yaml --dry-run", 0);
    shakedown("run plan.yaml --history runs --json new.json --html new.html", 1);
    assert!(read("new.json").contains("bad key $LICENSE_KEY") && read("new.html").contains("LICENSE_KEY: "));
    shakedown("run --retest new.json", 2).expect_stderr("do not hold the value of LICENSE_KEY, so name the plan");
    shakedown("run plan.yaml --retest new.json --dry-run", 0);

    // Earlier versions stored the values.
    lab.write("old.json", read("new.json").replace("(withheld)", SECRET).replace("$LICENSE_KEY\"", "made-up-456\""));
    shakedown("run --retest old.json --dry-run", 0);
    shakedown("report old.json --json again.json --html again.html", 1);
    let mut grep = Command::new("grep");
    let holders = grep.args(["-rl", SECRET, "."]).current_dir(lab.share()).finish();
    assert_eq!(holders.sorted_lines(), ["./old.json", "./plan.yaml"]);
}
