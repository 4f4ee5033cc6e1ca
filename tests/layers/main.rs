//! Holds the source to the rules in docs/architecture.md.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

const EVERYWHERE: &[&str] = &[""];
const WINGS: [&str; 3] = ["shell/", "mpi/", "acceptance/"];
const ENTRY_POINTS: [&str; 5] = ["cli/", "api.rs", "internals.rs", "lib.rs", "main.rs"];
const PURE: &[&str] =
    &["acceptance/plan/", "acceptance/model/", "acceptance/record/", "acceptance/schedule/", "acceptance/judge/"];

/// Each file's path under src, and its code without comments and unit tests.
fn sources() -> Vec<(String, String)> {
    let src = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src"));
    let files = glob::glob(&format!("{}/**/*.rs", glob::Pattern::escape(src.to_str().unwrap()))).unwrap();
    let not_code = Regex::new(r"(?m)^ *//.*|^#\[cfg\(test\)\]\n(pub )?mod tests \{(?s:.*)").unwrap();
    let read = |file: PathBuf| {
        let path = file.strip_prefix(src).unwrap().to_str().unwrap().to_owned();
        (path, not_code.replace_all(&fs::read_to_string(file).unwrap(), "").into_owned())
    };
    let is_test = |path: &str| path.ends_with("tests.rs") || path.contains("/tests/");
    files.map(|file| read(file.unwrap())).filter(|(path, _)| !is_test(path)).collect()
}

/// Fails if `pattern` is found under one of `places`, other than under one of `exceptions`.
#[track_caller]
fn forbid(pattern: &str, places: &[&str], exceptions: &[&str]) {
    let (pattern, sources) = (Regex::new(pattern).unwrap(), sources());
    for place in places.iter().chain(exceptions) {
        assert!(sources.iter().any(|(path, _)| path.starts_with(place)), "there is no src/{place}");
    }
    let is_under = |path: &str, places: &[&str]| places.iter().any(|place| path.starts_with(place));
    let held = sources.iter().filter(|(path, _)| is_under(path, places) && !is_under(path, exceptions));
    let found = held.filter_map(|(path, code)| Some(format!("{path}: {}", pattern.find(code)?.as_str())));
    assert_eq!(found.collect::<Vec<_>>(), [""; 0]);
}

/// A path through one of `modules`, which are joined by `|`.
fn use_of(modules: &str) -> String {
    format!(r"\b(crate|acceptance)::(\{{([^;]*[ ,{{])?)?({modules})\b")
}

#[test]
fn shared_folders_use_no_wing() {
    forbid(&use_of("shell|mpi|acceptance"), EVERYWHERE, &[&WINGS[..], &ENTRY_POINTS].concat());
}

#[test]
fn wings_do_not_use_each_other_except_to_run_a_plans_jobs() {
    forbid(&use_of("shell"), &["mpi/", "acceptance/"], &[]);
    forbid(&use_of("acceptance"), &["shell/", "mpi/"], &[]);
    forbid(&use_of("mpi"), &["shell/", "acceptance/"], &["acceptance/plan/jobs.rs", "acceptance/run/job.rs"]);
}

#[test]
fn nothing_depends_on_an_entry_point() {
    forbid(&use_of("cli|api|internals"), EVERYWHERE, &ENTRY_POINTS);
}

#[test]
fn the_pure_folders_do_no_io() {
    let system = r"\b(fs|File|process|thread)::|\benv::(var|args|current|temp)|\b(Tcp|Udp|Unix)(Stream|Socket|Listener)|\bio::std";
    let disk = r"\.(exists|is_dir|is_file|metadata|canonicalize|read_dir)\(\)";
    let clock = r"\b(Instant|Timestamp|SystemTime|Zoned)::now";
    forbid(&[system, disk, clock].join("|"), PURE, &[]);
    forbid(&use_of("os|remote|output|collect|traffic|run|store|simulate|report"), PURE, &[]);
}

#[test]
fn only_the_judge_makes_a_finding() {
    // The builders are private to it, which leaves the struct literal.
    forbid(r"\bFinding \{(\s*\w+[:,][^;]*\.\.[\w*(]|\s*\.\.\w)|\bFinding::of\b", EVERYWHERE, &["acceptance/judge/"]);
    forbid(&use_of("judge"), &["acceptance/model/", "acceptance/collect/", "acceptance/traffic/"], &[]);
}

#[test]
fn unsafe_is_only_at_the_boundary_with_c() {
    let boundary = [
        "os/",
        "remote/transport/raw_channel.rs",
        "mpi/pmix/",
        "acceptance/traffic/verbs/",
        "acceptance/traffic/gpu/driver/",
    ];
    forbid(r"\bunsafe\b", EVERYWHERE, &boundary);
}

#[test]
fn only_the_edge_prints() {
    let edge = ["cli/", "output/", "shell/pdsh/", "shell/signals.rs", "mpi/command/"];
    forbid(r"\b(e?print(ln)?|dbg)!|\bcomplain\(", EVERYWHERE, &edge);
    // An agent's standard output carries its frames.
    forbid(r"\bio::std(out|err)\(", EVERYWHERE, &[&edge[..], &["remote/agent/"]].concat());
}

#[test]
fn measuring_depends_on_no_tests_name_and_not_on_being_simulated() {
    let measuring = ["acceptance/schedule/", "acceptance/run/", "acceptance/traffic/", "acceptance/judge/traffic/"];
    forbid(r"\bTestName::[A-Z{*]", &measuring, &[]);
    // These find the nodes, choose the fleet, and keep simulated runs apart from real ones in a history.
    let starting = [
        "acceptance/run/setup.rs",
        "acceptance/run/allocation.rs",
        "acceptance/run/session.rs",
        "acceptance/run/prepared.rs",
    ];
    forbid(r"(?i)simulat|\bscenario\b", &measuring, &starting);
}
