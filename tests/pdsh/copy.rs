//! Copies to and from mock nodes.

use std::path::Path;

use rustix::process::Signal;
use serde_json::json;

use crate::desk::{Cluster, Desk};
use crate::support::{PATIENCE, Run, eventually, has_programs, is_root, skip};

const COPY: &str = "shakedown copy --connect-timeout 120s -w 'node[001-002]'";
/// Debian's.
const ORIGINAL_PDCP: &str = "/usr/bin/pdcp";

const MAKE_TREE: &str = r#"mkdir -p tree/empty 'tree/a dir' && cd tree && head -c 2500000 /dev/urandom > big && : > .none &&
    echo '$(touch pwned)' > 'a dir/it'\''s $x; *' && echo x > ./-rf && chmod 750 big 'a dir' && ln -s big link &&
    touch -d @1000000000 big 'a dir' && cd .."#;

/// Names, types, modes and contents, with symlinks followed.
fn describe(cluster: &Cluster, directory: &str) -> String {
    cluster.stdout(&format!(
        "cd {directory} && (find -L . -printf '%p %y %m\\n' && find -L . -type f -exec cksum {{}} +) | sort"
    ))
}

fn cluster_with_tree() -> Option<Cluster> {
    Cluster::up(json!({"nodes": 3, "node003": {"ssh": false}})).inspect(|cluster| drop(cluster.stdout(MAKE_TREE)))
}

#[test]
fn a_tree_with_awkward_names_goes_there_and_back() {
    let Some(cluster) = cluster_with_tree() else { return };
    cluster.stdout(r"echo x > tree/$'two\nlines'; echo x > tree/$'caf\xe9'; mkdir back");
    cluster.stdout(&format!("{COPY} -rp tree '~/my copy' && {COPY} --fetch -rp '~/my c*' back"));
    for directory in ["../node001/home/'my copy'", "back/'my copy.node002'"] {
        assert_eq!(describe(&cluster, directory), describe(&cluster, "tree"));
        assert_eq!(cluster.stdout(&format!("cd {directory}; stat -c %Y big 'a dir'")), "1000000000\n1000000000\n");
    }
}

#[test]
fn pdcp_and_rpdcp_copy_with_either_transport() {
    let Some(cluster) = cluster_with_tree() else { return };
    for (transport, node) in [("builtin", "node001"), ("ssh", "node002")] {
        cluster.stdout(&format!("pdcp -R {transport} -r -w {node} tree '$HOME'"));
        cluster.stdout(&format!("rpdcp -R {transport} -r -w {node} 'tre?' /proc/sys/kernel/hostname ."));
        assert_eq!(describe(&cluster, &format!("tree.{node}")), describe(&cluster, "tree"));
        assert_eq!(cluster.stdout(&format!("cat hostname.{node}")).trim(), node);
    }
}

#[test]
fn a_replaced_file_keeps_its_mode_owner_and_symlink() {
    let Some(cluster) = cluster_with_tree() else { return };
    cluster.lab.on("node001", "echo old > real; chmod 604 real; chown 12:34 real; ln -s real conf").expect_code(0);
    cluster.stdout("echo new > conf; pdcp -w node001 conf .");
    assert_eq!(
        cluster.lab.on("node001", "stat -c '%a %u:%g' real; cat real; readlink conf").stdout,
        "604 12:34\nnew\nreal\n"
    );
}

#[test]
fn failures_are_loud_and_stop_no_other_node() {
    let Some(cluster) = cluster_with_tree() else { return };
    cluster.run(&format!("{COPY} -w node003 tree/big /tmp")).expect_code(1).expect_stderr("node003: connect");
    cluster.stdout("cmp tree/big ../node002/tmp/big");
    for (operands, cause) in [
        ("tree/big tree/.none /tmp/big", "node001: /tmp/big: not a directory"),
        ("tree/big ''", "the destination is empty"),
        ("tree/big /tmp/absent/", "not a directory"),
        ("tree/big /sys/devices/system/file", "cannot be written"),
        ("--fetch /tmp/absent /tmp/big .", "node002: /tmp/absent: no such file"),
        ("--fetch /tmp .", "add -r"),
    ] {
        cluster.run(&format!("{COPY} {operands}")).expect_code(1).expect_stderr(cause);
    }
    cluster.stdout("cmp tree/big big.node001");
}

#[test]
fn sources_are_checked_before_any_connection() {
    let desk = Desk::new();
    desk.program("ssh", "touch connected");
    desk.stdout("mkdir -p d/loop e g/e; ln -s .. d/loop/up; mkfifo pipe; touch f e/f g/e/f");
    for (operands, cause) in [
        ("absent /tmp", "absent: No such file"),
        ("e /tmp", "add -r"),
        ("pipe /tmp", "not a regular file"),
        ("-r d /tmp", "leads back"),
        ("f e/f /tmp", "same name"),
        ("-r e g/e /tmp", "g/e/f: another source has the same name"),
        ("-r f e/. /tmp", "same name"),
        ("f", "a source and a destination"),
        ("-R exec f /tmp", "exec module"),
    ] {
        desk.run(&format!("pdcp -R ssh -w a {operands}")).expect_code(1).expect_stderr(cause);
    }
    desk.run("rpdcp -R ssh -w a /x absent").expect_code(1).expect_stderr("not a directory");
    assert!(!desk.path("connected").exists());
    desk.run("pdcp -R ssh -w a f /tmp").expect_code(1).expect_stderr("left before the copy was done");
}

#[test]
fn an_interrupted_copy_leaves_the_old_file() {
    let desk = Desk::new();
    desk.program(
        "ssh",
        r#"shift 5; { dd bs=1M count=2 iflag=fullblock status=none; touch stalled; sleep 600; } | setsid sh -c "$*""#,
    );
    desk.write("new", vec![b'x'; 5 << 20]).write("node/file", "old");
    let running = desk.sh("exec pdcp -R ssh -b -w a new node/file").start();
    assert!(eventually(PATIENCE, || desk.path("stalled").exists()));
    assert_eq!(desk.read("node/file"), "old");
    running.signal(Signal::INT);
    running.finish().expect_code(1);
    assert!(eventually(PATIENCE, || desk.stdout("ls -A node; cat node/file") == "file\nold"));
}

#[test]
fn a_directory_that_another_host_has_just_made_is_used() {
    let desk = Desk::new();
    desk.write("tree/inner/file", "text").program("ssh", r#"shift 5; exec sh -c "$*""#);
    desk.program("mkdir", r#"/bin/mkdir "$@" && /bin/mkdir "$@""#);
    desk.stdout("pdcp -R ssh -w a -r tree copied && diff -r tree copied");
    desk.run("pdcp -R ssh -w a -r tree absent/copied").expect_code(1).expect_stderr("No such file");
}

#[test]
fn busybox_is_enough_on_a_target() {
    if !has_programs(&["busybox"]) {
        return;
    }
    let desk = Desk::new();
    desk.stdout(&format!("{MAKE_TREE} && mkdir applets node && busybox --install -s applets"));
    desk.program("ssh", r#"shift 5; export PATH=$PWD/applets; exec sh -c "$(echo "$*" | sed s,/bin/sh,sh,)""#);
    desk.stdout("pdcp -R ssh -w a -r tree node && pdcp -R ssh -w a -rp tree node && rpdcp -R ssh -w a -r node/tree .");
    desk.stdout("diff -r tree tree.a");
}

#[test]
fn an_original_head_node_can_copy_through_us() {
    if !Path::new(ORIGINAL_PDCP).exists() {
        return skip("needs Debian's pdsh");
    }
    let desk = Desk::new();
    desk.stdout(&format!("{MAKE_TREE} && mkdir node"));
    desk.program("ssh", r#"while [ "$1" != a ]; do shift; done; shift; exec sh -c "$*""#);
    assert_eq!(desk.run(&format!("{ORIGINAL_PDCP} -R ssh -e bin/pdcp -w a -rp tree tree/big node")).stderr, "");
    assert_eq!(desk.run("/usr/bin/rpdcp -R ssh -e bin/rpdcp -w a -rp node/tree node/big .").stderr, "");
    desk.stdout("diff -r tree tree.a && cmp tree/big big.a");
    assert_eq!(desk.stdout("stat -c '%a %Y' big.a 'tree.a/a dir'"), "750 1000000000\n750 1000000000\n");
}

#[test]
fn set_id_bits_go_only_where_the_owner_does() {
    if !is_root() {
        return;
    }
    let desk = Desk::new();
    desk.program("ssh", r#"shift 5; exec sh -c "$*""#);
    desk.stdout("mkdir -p tree/shared; cd tree; touch theirs ours half; chown 12:34 theirs shared; chown 0:34 half");
    desk.stdout("chmod 6755 tree/{theirs,ours,half}; chmod 2755 tree/shared");
    desk.stdout(
        "umask 022; pdcp -R ssh -w a -r tree plain; pdcp -R ssh -w a -rp tree kept; rpdcp -R ssh -w a -rp tree .",
    );
    let modes = |copy: &str| desk.stdout(&format!("cd {copy}; stat -c %a theirs shared ours half | xargs"));
    assert_eq!(["plain", "tree.a"].map(modes), ["755 755 755 755\n"; 2]);
    assert_eq!(modes("kept"), "755 755 6755 4755\n");

    // A file that is replaced keeps its own owner, who is not the source's.
    desk.stdout("chown 12:34 kept/ours; pdcp -R ssh -w a -p tree/ours kept");
    desk.stdout("chmod 6755 tree.a/ours; rpdcp -R ssh -w a -r tree .");
    desk.sh("pdcp -z received").feed("T1 0 1 0\nC6755 1 x\nx\0").expect_code(0);
    assert_eq!(desk.stdout("stat -c %a kept/ours tree.a/ours received | xargs"), "755 755 755\n");
    assert_eq!(desk.sh("rpdcp -Z tree/theirs a").feed("\0\0\0").stdout, "C0755 0 theirs.a\n\0");
}

#[test]
fn a_directory_named_by_a_dot_is_not_fetched_to_a_hidden_one() {
    let desk = Desk::new();
    desk.write("home/logs/file", "text").program("ssh", r#"shift 5; cd home; exec sh -c "$*""#);
    let listing = desk.stdout("mkdir in; rpdcp -R ssh -w a -r logs/. . in; find in -type f | sort");
    assert_eq!(listing, "in/a/logs/file\nin/logs.a/file\n");
}
