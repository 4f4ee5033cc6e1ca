//! Output files on a disk with no room left.

use crate::desk::Desk;
use crate::support::{has_programs, is_root};

const PLAN: &str = "nodes: n[1-2]\nsimulate: {}\n";

/// What a line prints with `full/old` on a disk that is out of blocks, or also of inodes.
fn on_full_disk(desk: &Desk, options: &str, line: &str) -> String {
    let script = format!(
        "mkdir -p full; mount -t tmpfs -o size=8k{options} none full; echo precious > full/old
        ln -sf full/old link; touch mounted; mount --bind full/old mounted; cat /dev/zero > full/filler
        {line}; echo $?; cat full/old; ls -A full"
    );
    desk.write("script", script).stdout("unshare --mount bash script")
}

#[test]
fn the_old_file_stays_and_the_exit_code_is_not_that_of_a_wrong_plan() {
    if !is_root() || !has_programs(&["unshare", "mount"]) {
        return;
    }
    let desk = Desk::new();
    desk.write("plan.yaml", PLAN);
    for (options, line, code) in [
        ("", "shakedown run plan.yaml --json link > table", 3),
        (",nr_inodes=3", "shakedown run plan.yaml --quiet --html full/old > table", 3),
        ("", "shakedown run plan.yaml --json mounted > table", 3),
        ("", "shakedown run plan.yaml --history full --json kept.json > table", 3),
        (",nr_inodes=3", "shakedown run plan.yaml --history full/new", 3),
        (",nr_inodes=3", "shakedown run plan.yaml --json full/new", 3),
        ("", "shakedown demo --csv full/old > table", 1),
        ("", "shakedown demo > /dev/full", 1),
        ("", "echo old: new | shakedown gather --outdir full", 1),
    ] {
        assert_eq!(on_full_disk(&desk, options, line), format!("{code}\nprecious\nfiller\nold\n"), "{line}");
        assert!(!desk.read("table").is_empty(), "{line}");
    }
    desk.stdout("shakedown report kept.json");
}

#[test]
fn a_report_goes_through_a_symlink_and_to_dev_stdout() {
    let desk = Desk::new();
    desk.write("plan.yaml", PLAN).write("runs/real.json", "old").write("log", "earlier\n");
    desk.stdout("ln -s runs/real.json link; shakedown run plan.yaml -q --json link --csv /dev/stdout >> log");
    desk.stdout("test -L link && shakedown report runs/real.json");
    assert!(desk.read("log").starts_with("earlier\nstarted,"));
}
