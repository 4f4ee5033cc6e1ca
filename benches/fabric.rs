//! Usage: cargo bench --bench fabric [-- SHAKEDOWN]
//!
//! Times the binary on a generated three-tier fat tree of 10,000 hosts, each step beside a peer in the same run.

#[path = "../tests/fabric/fat_tree.rs"]
mod fat_tree;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use fat_tree::FatTree;

const TURNS: usize = 3;
/// What an operator would otherwise type to see which speeds a capture has.
const SPEED_TALLY: &str = "grep -oE '[0-9]+x[A-Z]+[0-9]*$' capture.txt | sort | uniq -c";

fn main() {
    let named = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let binary = fs::canonicalize(named.as_deref().unwrap_or(env!("CARGO_BIN_EXE_shakedown"))).unwrap();
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fabric-bench");
    fs::create_dir_all(&dir).unwrap();

    let tree = FatTree::three_tier(25, 20, 20).numbered_from(1);
    let cluster = "nodes: node[001-10000]\nsimulate: {}\n";
    let fabric = "fabric: {capture: capture.txt, routes: routes.txt}\n";
    let files = [
        ("capture.txt", tree.capture()),
        ("routes.txt", tree.tables()),
        ("cover.yaml", format!("{cluster}{fabric}tests: {{bandwidth: {{pairs: cover}}}}\n")),
        ("ring.yaml", format!("{cluster}tests: {{bandwidth: {{pairs: ring}}}}\n")),
    ];
    files.iter().for_each(|(name, text)| fs::write(dir.join(name), text).unwrap());

    let seconds = |script: &str| {
        let mut command = Command::new("sh");
        command.args(["-c", script]).arg(&binary).current_dir(&dir).env("HOME", &dir).stdout(Stdio::null());
        let started = Instant::now();
        assert!(command.status().unwrap().success(), "{script}");
        started.elapsed().as_secs_f64()
    };
    let contests = [
        ("read and judge", r#""$0" fabric --file capture.txt"#, "a tally of speeds with grep", SPEED_TALLY),
        ("simulated cover run", r#""$0" run cover.yaml"#, "a ring with no fabric", r#""$0" run ring.yaml"#),
    ];
    for (name, script, peer_name, peer) in contests {
        let turns = (0..TURNS).map(|_| (seconds(script), seconds(peer)));
        let (ours, theirs) = turns.reduce(|best, turn| (best.0.min(turn.0), best.1.min(turn.1))).unwrap();
        println!("{name}: {ours:.2} s, {:.1} times {peer_name} ({theirs:.2} s)", ours / theirs);
    }
    fs::remove_dir_all(dir).unwrap();
}
