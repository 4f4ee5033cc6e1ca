//! The files in examples/. tests/launch runs the batch script under Slurm, and tests/nightly checks the alert rules.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::desk::Desk;
use crate::pages::{ROOT, read};
use crate::support::{self, BINARY, Lab, Run};

/// Runs a line at a desk whose nightly plan fails, and gives what it wrote to these files.
fn written_by<const N: usize>(line: &str, files: [&str; N]) -> [String; N] {
    let folder = tempfile::tempdir().unwrap();
    let desk = Desk::furnish(folder.path());
    let mut env = support::isolated("env");
    env.env("HOME", folder.path());
    desk.run(env, line).expect_code(1);
    files.map(|file| std::fs::read_to_string(folder.path().join(file)).unwrap())
}

#[test]
fn the_systemd_service_writes_a_page_and_metrics() {
    let unit = read("examples/shakedown-nightly.service").replace("\\\n", " ");
    let start = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
    let files = ["root/var/lib/shakedown/nightly.html", "root/var/lib/prometheus/node-exporter/shakedown.prom"];
    let [page, metrics] = written_by(&start[start.find("shakedown ").unwrap()..], files);
    assert!(page.contains("node017") && metrics.contains("shakedown_node_failed"), "{metrics}");
}

#[test]
fn the_gitlab_job_writes_the_artifacts_that_it_names() {
    let job = &serde_yaml::from_str::<serde_json::Value>(&read("examples/gitlab-ci.yml")).unwrap()["fabric"];
    let files = [&job["artifacts"]["paths"][0], &job["artifacts"]["reports"]["junit"]];
    let [page, junit] = written_by(job["script"][0].as_str().unwrap(), files.map(|file| file.as_str().unwrap()));
    assert!(page.contains("node017") && junit.contains("<failure"), "{junit}");
}

fn drain() -> Option<PathBuf> {
    let built = Some(Path::new(BINARY).with_file_name("examples/drain")).filter(|path| path.exists());
    if built.is_none() {
        support::skip("needs examples/drain, which a plain `cargo test` builds");
    }
    built
}

fn commands(printed: &str) -> Vec<&str> {
    printed.lines().filter(|line| !line.starts_with('#')).collect()
}

#[test]
fn drain_prints_a_command_for_each_culprit_of_the_demo() {
    let Some(drain) = drain() else { return };
    let printed = support::isolated(drain).arg(format!("{ROOT}/testplans/demo.yaml")).finish().expect_code(1).stdout;
    let expected = [("node11", "link-state"), ("node03", "pcie"), ("node06", "bandwidth")]
        .map(|(node, check)| format!("scontrol update nodename={node} state=drain reason=shakedown:{check}"));
    assert_eq!(commands(&printed), expected);
    assert!(printed.starts_with("# SIMULATED\n") && printed.contains("# fabric-link: "), "{printed}");
}

#[test]
fn drain_is_its_own_agent_on_the_nodes_and_spares_a_waived_one() {
    let Some(drain) = drain() else { return };
    let Some(lab) = Lab::mock(json!({"nodes": 2})) else { return };
    let waiver = "{nodes: node001, check: pcie, reason: on order, expires: 2999-01-01}";
    let plan = format!("nodes: node[001-002]\nexpect: {{pcie: gen5 x16}}\ntests: {{}}\nwaivers: [{waiver}]");
    let outcome = lab.head(drain).arg(lab.write("plan.yaml", plan)).finish().expect_code(1);
    assert_eq!(commands(&outcome.stdout), ["scontrol update nodename=node002 state=drain reason=shakedown:pcie"]);
}
