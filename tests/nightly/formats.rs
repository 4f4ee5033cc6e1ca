use std::path::Path;
use std::process::Command;

use regex::Regex;
use serde_json::{Value, json};

use crate::desk::{Desk, text};
use crate::support::{Run, has_programs, skip};

pub const HOSTILE: &str = "=1+1\"\\</script><img src=x onerror=console.error(1)>]]>&\n\u{1b}[2J\u{ffff}{{7*7}}";

/// The demo's record as hostile.json, with a culprit and every card renamed.
pub fn hostile_record(desk: &Desk) {
    let (record, quoted) = (desk.run("demo --json -").stdout, serde_json::to_string(HOSTILE).unwrap());
    let inside = &quoted[1..quoted.len() - 1];
    desk.write("hostile.json", record.replace("node06", inside).replace("sim_0", inside));
}

#[test]
fn every_format_of_a_simulated_run_says_so_and_comes_from_the_record_alone() {
    let desk = Desk::new();
    let table = desk
        .run("demo --json json --html html --junit junit --csv csv --prometheus prometheus --worklist worklist")
        .expect_code(1);
    assert_eq!(desk.run("report json").stdout, table.stdout);
    for format in ["html", "junit", "csv", "prometheus", "worklist"] {
        assert!(desk.read(format).contains("SIMULATED"), "{format}");
        assert!(desk.run(&format!("report json --{format} -")).expect_code(1).stdout == desk.read(format), "{format}");
    }
}

#[test]
fn a_pair_that_carried_nothing_is_the_worst() {
    let table = Desk::new().plan("{nodes: n3, to: n8}", "").run("run plan.yaml").expect_code(1).stdout;
    let row = table.lines().find(|line| line.starts_with("bandwidth")).unwrap();
    assert_eq!(row.split_whitespace().nth(2), Some("nothing"), "{table}");
}

#[test]
fn no_node_passes_a_test_that_was_left_open_while_another_failed() {
    let desk = Desk::new();
    let mut record = desk.plan("{nodes: n3, symptom: link-down}", "").run("run plan.yaml --json -").json();
    let open = json!({"check": "latency", "status": "inconclusive", "nodes": [], "message": "had no pairs"});
    record["findings"].as_array_mut().unwrap().push(open);
    desk.write("run.json", record.to_string());
    let metrics = desk.run("report run.json --prometheus -").expect_code(1).stdout;
    let judged: Vec<_> = metrics.lines().filter(|line| line.starts_with("shakedown_node_failed")).collect();
    assert_eq!(judged, [r#"shakedown_node_failed{node="n3",source="SIMULATED"} 1"#]);
}

#[test]
fn an_output_that_cannot_be_written_is_refused_before_the_run() {
    let desk = Desk::new();
    desk.plan("", "");
    for flags in [
        "--html no/a",
        "--csv .",
        "--junit a --csv ./a",
        "--json - --csv -",
        "--html plan.yaml",
        "--history plan.yaml/h",
    ] {
        assert_eq!(desk.run(&format!("run plan.yaml {flags}")).expect_code(2).stdout, "", "{flags}");
    }
    assert!(desk.read("plan.yaml").starts_with("nodes"));
}

#[test]
fn hostile_text_stays_text_in_csv_and_on_the_terminal() {
    let desk = Desk::new();
    hostile_record(&desk);
    assert!(!desk.run("report hostile.json --csv out").expect_code(1).stdout.contains('\u{1b}'));
    let rows: Vec<_> = csv::Reader::from_path(desk.path("out")).unwrap().records().map(Result::unwrap).collect();
    let rows: Vec<_> = rows.into_iter().filter(|row| &row[2] == "bandwidth").collect();
    assert_eq!(rows.len(), 15 * 14);
    assert!(rows.iter().all(|row| row[4].starts_with("'=1+1\"\\<") && row[9].parse::<f64>().is_ok()));
}

#[test]
fn promtool_accepts_the_metrics_and_the_example_rules() {
    if !has_programs(&["promtool"]) {
        return;
    }
    let desk = Desk::new();
    hostile_record(&desk);
    let metrics = desk.run("report hostile.json --prometheus -").stdout;
    assert!(metrics.contains("shakedown_node_failed{node=\"node03\",source=\"SIMULATED\"} 1\n"));
    assert!(metrics.contains("shakedown_node_failed{node=\"node01\",source=\"SIMULATED\"} 0\n"));
    Command::new("promtool").args(["check", "metrics"]).feed(metrics).expect_code(0);
    let rules = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/alerts.yml");
    Command::new("promtool").args(["check", "rules", rules]).finish().expect_code(0);
}

#[test]
fn junitparser_reads_the_xml() {
    if !Path::new("/usr/lib/python3/dist-packages/junitparser").exists() {
        return skip("needs python3-junitparser, which scripts/test installs");
    }
    let desk = Desk::new();
    hostile_record(&desk);
    desk.run("report hostile.json --junit out.xml").expect_code(1);
    let script = "import sys, junitparser\n\
                  for case in list(junitparser.JUnitXml.fromfile(sys.argv[1]))[1]:\n \
                  if case.result: print(case.name[:8], type(case.result[0]).__name__)";
    let read = Command::new("/usr/bin/python3").args(["-c", script]).arg(desk.path("out.xml")).finish();
    assert_eq!(read.expect_code(0).stdout, "node03 Failure\n=1+1\"\\</ Failure\nnode11 Failure\n");
}

#[test]
fn the_headline_counts_parts_and_like_findings_share_a_row() {
    let desk = Desk::new();
    let mut record = desk.plan("{nodes: 'n[3,4]', symptom: link-down}", "").run("run plan.yaml --json -").json();
    let cable = json!({"check": "fabric-link", "status": "fail", "nodes": [], "message": "slow",
        "parts": [{"kind": "cable", "id": "leaf2:35~spine3:2"}]});
    record["findings"].as_array_mut().unwrap().push(cable);
    desk.write("run.json", record.to_string());
    let table = desk.run("report run.json").expect_code(1).stdout;
    let gist = "FAIL  3 parts to pull: cable leaf2:35~spine3:2, port n[3-4]/sim_0:1; 2 of 12 nodes failed: n[3-4]; ";
    assert!(table.contains(gist), "{table}");
    let rows: Vec<_> = table.lines().filter_map(|line| line.strip_prefix("FAIL")?.trim().split("  ").next()).collect();
    assert_eq!(rows, ["port n[3-4]/sim_0:1", "cable leaf2:35~spine3:2"], "{table}");

    // As the first release stored them.
    for finding in record["findings"].as_array_mut().unwrap() {
        finding.as_object_mut().unwrap().retain(|key, _| !["code", "parts", "test"].contains(&key.as_str()));
    }
    desk.write("old.json", record.to_string());
    let table = desk.run("report old.json").expect_code(1).stdout;
    assert!(table.contains("2 parts to pull: port n[3-4]/sim_0:1; 1 failure with no part named; 2 of 12"), "{table}");
}

#[test]
fn the_page_to_sign_names_the_order_and_every_format_says_when_a_run_is_judged_again() {
    let desk = Desk::new();
    desk.plan("{nodes: n3, symptom: link-down}", "title: Hall <2>\ncustomer: A & B\norder: 0045.10");
    let mut record = desk.run("run plan.yaml --json -").json();
    let again = json!({"simulated": false, "id": "run-7", "digest": "d1ge57", "judged_again": "2031-02-03T04:05:06Z"});
    record.as_object_mut().unwrap().extend(again.as_object().unwrap().clone());
    desk.write("run.json", record.to_string());
    let flags = "--html html --junit junit --csv csv --prometheus prometheus --worklist list.md";
    let table = desk.run(&format!("report run.json {flags}")).expect_code(1).stdout;
    let page = desk.read("html");
    let signed = page.split_once("<h2>Sign-off").unwrap().1;
    for shown in ["Hall &lt;2&gt;", "A &amp; B", "<dd>0045.10", "<dd>run-7", "<dd>d1ge57"] {
        assert!(signed.contains(shown), "{shown} in {signed}");
    }
    assert!(table.contains("; judged again; ") && table.ends_with("Run: run-7\n"), "{table}");
    for report in [table, page, desk.read("junit"), desk.read("list.md")] {
        assert!(report.contains("on 2031-02-03 04:05 UTC, from the record of run run-7"), "{report}");
    }
    for report in [desk.read("csv"), desk.run("report run.json --worklist -").stdout] {
        assert!(report.contains(",run-7,2031-02-03T04:05:06Z"), "{report}");
    }
    assert!(desk.read("prometheus").contains("judged_again_timestamp_seconds{run=\"run-7\"} 1927857906\n"));
}

#[test]
fn a_retest_and_its_second_judgement_say_what_was_mended_and_when_each_port_was_measured() {
    let desk = Desk::new();
    let plan = "title: Hall 2\ncustomer: Acme\norder: PO-7\ntests: {bandwidth: {pairs: ring}}";
    desk.plan("{nodes: n3, rate: 120 Gb/s}", plan).run("run plan.yaml --record first").expect_code(1);
    let retest = "run plan.yaml --retest first --record second --json retest.json --html retest.html";
    let retest = desk.plan("", plan).run(retest).expect_code(0).stdout;
    let again = desk.run("judge second --html again.html").expect_code(0).stdout;
    let record: Value = serde_json::from_str(&desk.read("retest.json")).unwrap();

    let ports = Regex::new(r"UTC(, in this retest)?(?:: |<td>)port (n\S+)/sim_0:1\n").unwrap();
    let pages = ["retest.html", "again.html"].map(|name| desk.read(name).replace("&#x2f;", "/"));
    for (report, is_judged_again) in [(&retest, false), (&pages[0], false), (&again, true), (&pages[1], true)] {
        for shown in ["Hall 2", "Acme", "PO-7", text(&record["digest"]), "1 part mended", "port n3/sim_0:1"] {
            assert!(report.contains(shown), "{shown} in {report}");
        }
        assert_eq!(report.contains("Judged again"), is_judged_again, "{report}");
        let measured = ports.captures_iter(report.split_once("Last measured").unwrap().1);
        let measured: Vec<_> = measured.map(|line| (line.get(1).is_some(), line[2].to_owned())).collect();
        assert_eq!(measured, [(true, "n[1-12]".to_owned())], "{report}");
    }
}
