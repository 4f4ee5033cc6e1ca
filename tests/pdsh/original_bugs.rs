//! The original tools' bugs and limits, which a replacement must not keep.

use itertools::Itertools;
use serde_json::json;

use crate::desk::{Cluster, Desk, block};
use crate::support::Run;

#[test]
fn bug_01_several_brackets_work_with_removals_patterns_and_users() {
    let desk = Desk::new();
    assert_eq!(desk.targets("-w 'r[1-2]n[1-2]' -x r1n1"), "r1n2,r2n1,r2n2");
    assert_eq!(desk.targets("-w 'r[1-2]n[1-3]' -x 'r[1-2]n[1-2]'"), "r1n3,r2n3");
    assert_eq!(desk.targets("-w 'r[1-2]n[1-2],/n2$/'"), "r1n2,r2n2");
    assert_eq!(desk.targets("-w 'a[1]b[2]c[3-4]'"), "a1b2c3,a1b2c4");
    assert_eq!(desk.stdout("pdsh -R exec -N -w 'u@r[1-2]n[1-2]' echo %u"), "u\n".repeat(4));
}

#[test]
fn bug_02_removal_takes_every_copy_under_any_name() {
    let desk = Desk::new();
    desk.write("genders", "n[1-2] altname=e%n\n");
    assert_eq!(desk.targets("-w n1,n2,n1 -x n1"), "n2");
    assert_eq!(desk.targets("-a -x en1"), "en2");
    assert_eq!(desk.targets("-w u@a,b,c -x u@a,u@b"), "c");
}

#[test]
fn bug_03_host_files_may_have_crlf_and_a_bom() {
    assert_eq!(Desk::new().write("hosts", "\u{feff}a\r\n\r\nb\r\nc\r\n").targets("-w ^hosts -x b"), "a,c");
}

#[test]
fn bug_04_long_lines_in_host_files_invent_no_hosts() {
    let names = (0..1000).map(|n| format!("node{n:04}")).join(",");
    assert_eq!(Desk::new().write("hosts", &names).targets("-w ^hosts"), names);
}

#[test]
fn bug_05_many_removals_and_a_fanout_of_zero_do_not_hang() {
    let desk = Desk::new();
    desk.write("odd", (1..4000).step_by(2).map(|n| format!("n{n}")).join("\n"));
    assert_eq!(desk.targets("-w 'n[1-4000]' -x ^odd"), (2..=4000).step_by(2).map(|n| format!("n{n}")).join(","));
    desk.run("pdsh -R exec -f 0 -w a true").expect_code(1);
}

#[test]
fn bug_06_signals_and_failed_copies_show_in_the_status() {
    Desk::new()
        .run("pdsh -R exec -S -w a sh -c 'kill -9 $$'")
        .expect_code(137)
        .expect_stderr("a: sh killed by signal 9");
    let Some(cluster) = Cluster::up(json!({"nodes": 1})) else { return };
    cluster.run("echo x > f; pdcp -w node001 f /absent/f").expect_code(1).expect_stderr("/absent: no such directory");
}

#[test]
fn bug_07_unterminated_output_is_kept_apart() {
    let desk = Desk::new();
    assert_eq!(desk.stdout("pdsh -R exec -f 1 -w a,b printf x"), "a: x\nb: x\n");
    assert_eq!(desk.stdout("pdsh -R exec -N -w a,b printf x"), "xx");
    assert_eq!(desk.stdout("printf 'a: x' | dshbak"), block("a", "x\n"));
}

#[test]
fn bug_08_long_lines_and_nul_bytes_survive() {
    let line = format!("start{}\0end\n", "x".repeat(300_000));
    assert!(Desk::new().write("line", &line).stdout("pdsh -R exec -w a cat line") == format!("a: {line}"));
}

#[test]
fn bug_09_output_cannot_set_the_status() {
    assert_eq!(Desk::new().stdout("pdsh -R exec -S -w a echo before XXRETCODE:7"), "a: before XXRETCODE:7\n");
}

#[test]
fn bug_10_empty_arguments_and_a_trailing_percent_are_kept() {
    assert_eq!(Desk::new().stdout("pdsh -R exec -w a printf '<%s>' '' 100% x"), "a: <><100%><x>\n");
}

#[test]
fn bug_11_neither_stdin_nor_a_background_child_keeps_it_waiting() {
    let desk = Desk::new();
    assert_eq!(desk.sh("pdsh -R exec -w a cat").feed("not for the hosts\n").expect_code(0).stdout, "");
    let daemon = desk.stdout("pdsh -R exec -N -w a sh -c 'sleep 600 & echo $!'");
    desk.run(&format!("kill {daemon}")).expect_code(0);
}

#[test]
fn bug_12_like_names_keep_their_own_labels_and_users() {
    let desk = Desk::new();
    assert_eq!(desk.stdout("pdsh -R exec -f 1 -w a,a.y echo"), "a: \na.y: \n");
    assert_eq!(desk.stdout("pdsh -R exec -f 1 -w u1@a,u2@a echo %u"), "a: u1\na: u2\n");
}

#[test]
fn bug_13_colons_commas_and_blanks_are_read_as_meant() {
    let desk = Desk::new();
    assert_eq!(desk.targets("-w 2001:db8::1,host:22,u@fe80::1"), "2001:db8::1,host:22,fe80::1");
    assert_eq!(desk.targets("-w 'n1,n11,n2,/^n1{1,2}$/'"), "n1,n11");
    assert_eq!(desk.targets("-w 'n[1, 3]'"), "n1,n3");
}

#[test]
fn bug_14_malformed_flags_are_refused() {
    let desk = Desk::new();
    for flags in ["-w 'n[1-'", "-x 'n[1-'", "-w 'n[1-]'", "-u abc", "-f -1"] {
        assert_eq!(desk.run(&format!("pdsh -R exec -w a {flags} echo ran")).expect_code(1).stdout, "", "{flags}");
    }
}

#[test]
fn bug_15_large_ranges_are_listed_in_full() {
    assert!(Desk::new().targets("-w 'n[1-20000]'") == (1..=20_000).map(|n| format!("n{n}")).join(","));
}

#[test]
fn bug_16_ssh_is_the_default_and_long_options_work() {
    let desk = Desk::new();
    assert!(desk.stdout("pdsh --help").contains("-w <LIST>"));
    assert!(desk.stdout("pdsh --version").starts_with("pdsh-2.34 ("));
    let Some(cluster) = Cluster::up(json!({"nodes": 1})) else { return };
    assert_eq!(
        cluster.stdout("echo x > f; pdcp -e /absent -w node001 f /tmp; pdsh -w node001 cat /tmp/f"),
        "node001: x\n"
    );
}

#[test]
fn bug_17_dshbak_is_orderly_and_careful() {
    let desk = Desk::new();
    let dshbak = |flags: &str, input: &str| desk.sh(&format!("dshbak {flags}")).feed(input).expect_code(0);
    assert_eq!(dshbak("", "b1: x\nc1: x\na1: x\n").stdout, ["a1", "b1", "c1"].map(|host| block(host, "x\n")).concat());
    assert_eq!(dshbak("-c", "n1-ib: x\nn2-eth: x\nn1-eth: x\n").stdout, block("n[1-2]-eth,n1-ib", "x\n"));
    desk.run("dshbak -z").expect_code(1);
    assert_eq!(dshbak("", "no label here\n").stderr, "");
    assert_eq!(dshbak("", "2001:db8::1: up\n").stdout, block("2001:db8::1", "up\n"));
    dshbak("-f -d out", "../escaped: x\n");
    assert_eq!((desk.path("escaped").exists(), desk.read("out/..%2Fescaped").as_str()), (false, "x\n"));
    let mixed = desk.run("pdsh -R exec -w a sh -c 'echo x; exit 3' 2>&1 | dshbak").expect_stderr("exit code 3");
    assert_eq!(mixed.stdout, block("a", "x\n"));
}
