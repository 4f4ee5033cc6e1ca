//! How pdsh picks its targets.

use crate::desk::Desk;
use crate::support::is_root;

const GENDERS: &str = "c[1-4] compute\nc[3-4] gpu,altname=%n-eth\nhead pdsh_all_skip\nbmc pdsh_rcmd_type=admin@exec\n";

#[test]
fn additions_keep_their_order_and_removals_come_last() {
    let desk = Desk::new();
    desk.write("racks/all", "#include one\nz # spare\n").write("racks/one", "c[08-10]\n");
    assert_eq!(desk.targets("-w -c09,b,a -w ^racks/all,b -x /z/"), "b,a,c08,c10,b");
    assert_eq!(desk.targets("-w - -x c2 <<< 'c[1-3]'"), "c1,c3");
    assert!(desk.stdout("WCOLL=racks/one pdsh -q -x c09").ends_with("\nc[08,10]\n"));
    assert!(desk.stdout("WCOLL=racks/one pdsh -q -w b2,b1,a1-ib").ends_with("\nb[2,1],a1-ib\n"));
}

#[test]
fn a_bad_selection_runs_nothing() {
    let desk = Desk::new();
    for (flags, cause) in [
        ("", "no remote hosts specified"),
        ("-w a -x a", "no remote hosts specified"),
        ("-w 'a[1-5/2]'", "bad hostlist"),
        ("-w a,^absent", "cannot read absent"),
        ("-w 'a,/(/'", "bad regular expression"),
        ("-w rsh:a", "no such rcmd module \"rsh\""),
        ("-w u@exec:a", "[type:][user@]hosts"),
        ("-w 'a -oProxyCommand=x'", "starts with a dash"),
        ("-w a -F ./absent", "cannot read ./absent"),
        ("-w a -t 5", "no connect timeout"),
        ("-w a -r", "unexpected argument '-r'"),
    ] {
        let outcome = desk.run(&format!("pdsh -R exec {flags} echo ran")).expect_code(1).expect_stderr(cause);
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn genders_select_narrow_and_rename() {
    let desk = Desk::new();
    desk.write("genders", GENDERS);
    for (flags, targets) in [
        ("-a", "bmc,c1,c2,c3-eth,c4-eth"),
        ("-A -a -i", "bmc,c1,c2,c3,c4"),
        ("-w n01,n2.lab -x n1,n2", "n01,n2.lab"),
        ("-A -i", "bmc,c1,c2,c3,c4,head"),
        ("-g compute--gpu,pdsh_all_skip", "c1,c2,head"),
        ("-g gpu -w c4,c1,c3-eth", "c3-eth,c4"),
        ("-w c1,c3-eth,other -X gpu", "c1,other"),
        ("-i -w c3,c4-eth", "c3-eth,c4"),
    ] {
        assert_eq!(desk.targets(flags), targets, "{flags}");
    }
    assert_eq!(desk.stdout("pdsh -w bmc echo %u"), "bmc: admin\n");
    desk.run("pdsh -Q -a -g gpu").expect_code(1);
}

#[test]
fn dsh_groups_are_used_without_genders_or_when_asked_for() {
    let desk = Desk::new();
    desk.write(".dsh/group/io", "s2\n#include more\n").write("site/more", "s[10,1-2]\n").write("site/down", "s1");
    assert!(desk.stdout("DSHGROUP_PATH=absent:site pdsh -Q -g io -X down").ends_with("\ns2,s10\n"));
    desk.run("DSHGROUP_PATH=site pdsh -Q -g io -w a").expect_code(1);
    desk.write("genders", "c1 down\n");
    assert_eq!(desk.targets("-g down"), "c1");
    assert!(desk.stdout("DSHGROUP_PATH=site pdsh -Q -M dshgroup -g down").ends_with("\ns1\n"));
}

#[test]
fn slurm_adds_jobs_and_partitions_and_filters_by_feature() {
    let desk = Desk::new();
    desk.program("squeue", "echo '7 c[1-2]'; echo '8 c9'");
    desk.program("sinfo", r#"case "$*" in *%f*) echo 'a100,ib g1'; echo '(null) g2';; *) echo 'gpu g[1-2]';; esac"#);
    assert_eq!(desk.targets("-w z -j 7 -P gpu"), "z,c1,c2,g1,g2");
    assert_eq!(desk.targets("-j all"), "c1,c2,c9");
    assert_eq!(desk.targets("-P gpu -C h100,a100"), "g1");
    assert!(desk.stdout("SLURM_JOBID=8 WCOLL=absent pdsh -Q").ends_with("\nc9\n"));
    desk.run("pdsh -Q -w a -j 99 -P absent").expect_code(0).expect_stderr("no partition called absent");
    desk.run("pdsh -Q -j 123_4").expect_code(1);
}

#[test]
fn a_pbs_job_supplies_its_nodes() {
    let desk = Desk::new();
    desk.write("nodes", "b\nb\na\na\n").write("wcoll", "w");
    let in_job = |line: &str| desk.stdout(&format!("PBS_JOBID=7.head PBS_NODEFILE=nodes WCOLL=wcoll {line}"));
    assert!(in_job("pdsh -Q").ends_with("\nb,a\n"));
    assert!(in_job("PBS_JOBID= pdsh -Q").ends_with("\nw\n"));
    assert_eq!(in_job("mpiexec --dry-run true"), "b: ranks 0-1\na: ranks 2-3\n");
}

#[test]
fn the_machines_file_and_the_login_shell_come_from_etc() {
    if !is_root() {
        return;
    }
    let desk = Desk::new();
    desk.write("etc/machines", "m[1-2]\r\n").write("etc/passwd", "root:x:0:0::/root:/bin/tcsh\n");
    desk.program("ssh", r#"shift 5; echo "$*""#);
    let with_etc = |line: &str| desk.stdout(&format!("unshare -m sh -c 'mount --bind etc /etc && {line}'"));
    assert!(with_etc("pdsh -Q -a").ends_with("\nm1,m2\n"));
    desk.write("genders", "g1\n");
    assert!(with_etc("pdsh -Q -a").ends_with("\ng1\n"));
    assert!(with_etc("pdsh -Q -M machines -a -x m1").ends_with("\nm2\n"));
    assert_eq!(with_etc("DSHPATH=/opt/bin pdsh -R ssh -w a id"), "a: setenv PATH /opt/bin; id\n");
}
