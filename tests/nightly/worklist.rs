use std::collections::HashMap;

use serde_json::json;

use crate::desk::Desk;
use crate::formats::hostile_record;

type Row = HashMap<String, String>;

fn rows(csv: &str) -> Vec<Row> {
    csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect()
}

/// The named columns of each row, joined by spaces.
fn columns(rows: &[Row], names: &str) -> Vec<String> {
    let shown = |row: &Row| names.split(' ').map(|name| row[name].as_str()).collect::<Vec<_>>().join(" ");
    rows.iter().map(|row| shown(row).trim().to_owned()).collect()
}

/// Sixteen nodes on four leaves.
fn with_switches(faults: &str, more: &str) -> Desk {
    let desk = Desk::new();
    let fabric = format!("{{nodes_per_leaf: 4, spines: 4, faults: [{faults}]}}");
    desk.write("plan.yaml", format!("nodes: n[01-16]\nsimulate: {fabric}\n{more}"));
    desk
}

#[test]
fn each_part_has_one_row_with_both_ends_and_what_to_do() {
    let faults = "{cable: leaf2~spine3, link: 4xEDR}, {nodes: n14, rate: 120 Gb/s}";
    let desk = with_switches(faults, "fabric: true\ntests: {bandwidth: , read: }");
    let record = desk.run("run plan.yaml --json - --worklist list.csv").expect_code(1).json();
    let rows = rows(&desk.read("list.csv"));
    assert_eq!(
        columns(&rows, "kind part name device port pci_address far_name far_port nodes_hurt"),
        ["cable leaf2:35~spine3:2 leaf2  35  spine3 2 4", "port n14/sim_0:1 n14 sim_0 1 0000:01:00.0 leaf4 2 1"]
    );
    assert!(rows[0]["action"].starts_with("pull the cable from leaf2 port 35 to spine3 port 2;"));
    assert!(rows[1]["action"].starts_with("pull the cable from n14 sim_0 port 1 to leaf4 port 2;"));
    assert!(rows[1]["problem"].contains("120.0 Gb/s"));
    let leaf4 = &record["fabric"]["wiring"][3];
    assert_eq!([&leaf4["adapters"][1]["guid"], &leaf4["guid"]], [&rows[1]["guid"], &rows[1]["far_guid"]]);
}

#[test]
fn suspects_and_waived_parts_are_marked_and_each_kind_counts_its_nodes() {
    let desk = with_switches("", "");
    let mut record = desk.run("run plan.yaml --json -").expect_code(0).json();
    let part = |kind: &str, id: &str| json!({"kind": kind, "id": id});
    let cables = [part("cable", "leaf1:33~spine1:1"), part("cable", "leaf2:33~spine1:2")];
    record["findings"] = json!([
        {"check": "path", "status": "fail", "nodes": [], "message": "slow", "parts": cables, "one_of": true},
        {"check": "path", "status": "fail", "nodes": [], "message": "dead", "parts": [part("switch", "spine4")]},
        {"check": "uplink", "status": "fail", "nodes": [], "message": "slow", "parts": [part("uplink", "n[01-03]")]},
        {"check": "pcie", "status": "warn", "nodes": ["n05"], "message": "x8", "waived": true,
            "parts": [part("pcie", "n05/0000:01:00.0")]},
        {"check": "firmware", "status": "warn", "nodes": ["n06"], "message": "odd", "parts": [part("node", "n06")]},
    ]);
    desk.write("run.json", record.to_string());
    assert_eq!(
        columns(&rows(&desk.run("report run.json --worklist -").stdout), "part status nodes_hurt or_else"),
        [
            "leaf1:33~spine1:1 fail 4 cable leaf2:33~spine1:2",
            "leaf2:33~spine1:2 fail 4 cable leaf1:33~spine1:1",
            "n[01-03] fail 3",
            "spine4 fail 16",
            "n05/0000:01:00.0 waived 1",
        ]
    );
}

#[test]
fn hostile_text_stays_text() {
    let desk = Desk::new();
    hostile_record(&desk);
    desk.write("hostile.json", desk.read("hostile.json").replace("node03", "a|b`[x](http://y)*"));
    let cells = rows(&desk.run("report hostile.json --worklist -").stdout).into_iter().flat_map(Row::into_values);
    let cells: Vec<_> = cells.collect();
    assert!(cells.iter().any(|cell| cell.starts_with("'=1+1")));
    assert!(cells.iter().all(|cell| !cell.starts_with('=') && !cell.contains('\u{1b}')), "{cells:?}");

    desk.run("report hostile.json --worklist list.MD").expect_code(1);
    let markdown = desk.read("list.MD");
    let unescaped = regex::Regex::new(r"\\.|`[^`|<\\]*`").unwrap().replace_all(&markdown, "");
    let table: Vec<_> = unescaped.lines().filter(|line| line.starts_with('|')).collect();
    assert!(table.len() > 4 && table.iter().all(|line| line.matches('|').count() == 7), "{markdown}");
    assert!(!unescaped.contains(['<', '[', '*', '`', '\u{1b}']), "{markdown}");
}
