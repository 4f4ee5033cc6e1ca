//! Output and surroundings that are meant to break a parallel shell.

use rustix::process::Signal;

use crate::desk::Desk;
use crate::support::{PATIENCE, Run, eventually};

/// Far less memory than the output in these tests.
const SMALL_MEMORY: &str = "ulimit -d 60000;";

#[test]
fn binary_output_passes_byte_for_byte() {
    let bytes: Vec<u8> = (0..=255).cycle().take(500_000).collect();
    let desk = Desk::new();
    desk.write("blob", &bytes);
    assert!(desk.run("pdsh -R exec -N -w a cat blob").expect_code(0).stdout_bytes == bytes);
    desk.run("echo >> blob; pdsh -R exec -w a,b cat blob | dshbak -d . && cmp blob a && cmp blob b").expect_code(0);
}

#[test]
fn lines_of_100_mb_stay_whole_in_bounded_memory() {
    let desk = Desk::new();
    desk.program("long", "head -c $([ $1 = a ] && echo 100MB || echo 5MB) /dev/zero | tr '\\0' $1; echo");
    desk.stdout(&format!("({SMALL_MEMORY} pdsh -R exec -w a,b long %h | tee >(tr -s ab > squeezed) | dshbak -d .)"));
    desk.stdout("long a | cmp - a && long b | cmp - b");
    assert!(eventually(PATIENCE, || ["a: a\nb: b\n", "b: b\na: a\n"].contains(&desk.read("squeezed").as_str())));
}

#[test]
fn a_host_that_never_stops_printing_holds_up_nobody() {
    let line =
        "pdsh -R exec -w flood,quiet sh -c '[ %h = flood ] && exec yes; sleep 0.2; echo heard' | grep -m 1 quiet";
    assert_eq!(Desk::new().run(&format!("{SMALL_MEMORY} {line}")).expect_code(141).stdout, "quiet: heard\n");
}

#[test]
fn a_closed_pipe_ends_every_command_quietly() {
    let desk = Desk::new();
    desk.program(
        "talk",
        "echo $$ > $1.pid; [ $1 = a ] && exec sleep 600; until [ -s a.pid ]; do sleep 0.05; done; yes",
    );
    assert_eq!(desk.run("pdsh -R exec -w a,b talk %h | head -n 1").expect_code(141).stderr, "");
    desk.run("kill -0 $(cat a.pid)").expect_code(1);
}

#[test]
fn a_full_disk_is_an_error() {
    let desk = Desk::new();
    desk.run("pdsh -R exec -w a echo x > /dev/full").expect_code(1).expect_stderr("cannot write the output");
    desk.run("echo a: x | dshbak > /dev/full").expect_code(1).expect_stderr("cannot write the output");
    desk.run("TMPDIR=/absent pdsh -R exec -w a head -c 1000000 /dev/zero").expect_code(1).expect_stderr("set TMPDIR");
}

#[test]
fn ctrl_c_works_while_nobody_reads_the_output() {
    let desk = Desk::new();
    let running = desk.sh("mkfifo pipe; exec pdsh -R exec -b -w a sh -c 'seq 30000; touch full; yes' 1<> pipe").start();
    assert!(eventually(PATIENCE, || desk.path("full").exists()));
    running.signal(Signal::INT);
    running.finish().expect_code(1);
}

#[test]
fn a_low_open_file_limit_narrows_the_window() {
    let outcome = Desk::new().run("ulimit -n 40; pdsh -R exec -S -f 100 -w 'n[1-100]' echo up").expect_code(0);
    assert_eq!(outcome.stdout.lines().count(), 100);
}

#[test]
fn a_hostlist_past_the_limit_is_refused() {
    let desk = Desk::new();
    for (line, status) in [("pdsh -q -w", 1), ("pdsh -q -w a -x", 1), ("shakedown hosts", 2)] {
        desk.run(&format!("{SMALL_MEMORY} {line} 'r[1-9999]n[1-9999]'"))
            .expect_code(status)
            .expect_stderr("more than 1000000");
    }
    desk.run("shakedown hosts ^/dev/zero").expect_code(2).expect_stderr("larger than the limit of 64 MiB");
}

#[test]
fn a_label_never_writes_through_a_symlink() {
    let desk = Desk::new();
    desk.write("precious", "kept");
    desk.run("mkdir out; ln -s ../precious out/a; printf 'a: x\\nb: y\\n' | dshbak -d out").expect_code(1);
    assert_eq!([desk.read("precious"), desk.read("out/b")], ["kept", "y\n"]);
}

#[test]
fn children_get_the_callers_open_file_limit() {
    let desk = Desk::new();
    desk.program("ssh", "ulimit -Sn | tee ssh-limit; exit 1");
    for line in [
        "pdsh -N -R exec -w a sh -c 'ulimit -Sn'",
        "pdsh -N -R ssh -w a true",
        "shakedown exec -w a true; cat ssh-limit",
        "printf 'true\\n!ulimit -Sn\\n' | pdsh -R exec -w a | grep -o '[0-9]*$'",
        "mpirun -np 1 sh -c 'ulimit -Sn'",
        "mpirun -np 110 sh -c 'ulimit -Sn' | uniq",
    ] {
        assert_eq!(desk.stdout(&format!("rm -f ssh-limit; ulimit -Sn 300; {line}")), "300\n", "{line}");
    }
}
