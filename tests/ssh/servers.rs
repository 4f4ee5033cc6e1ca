//! Servers and login shells that are not the plain case.

use rustix::process::Signal;

use crate::site::{Client, NODE, ON_FILE, Site};
use crate::support::{PATIENCE, Run, eventually, has_programs, skip};

#[test]
fn a_banner_and_a_noisy_start_up_file_do_no_harm() {
    let Some(mut site) = Site::new() else { return };
    site.lab.write("banner", "Authorised users only\n");
    site.lab.write("home/.bashrc", "echo Welcome; echo quota >&2; head -c 99999 /dev/zero; printf '\\365D no newline'");
    site.set_shell("/bin/bash");
    site.start_sshd("Banner DIR/banner");
    for (config, client) in Site::CLIENTS {
        site.configure(config);
        assert_eq!(site.expect_entry(), client);
        site.expect_an_agent_to_start();
        let outcome = site.exec().arg("true").finish().expect_code(0);
        assert!(outcome.stdout.starts_with("node001: Welcome\n") && !outcome.stdout.contains("shakedown"));
        assert_eq!(outcome.stderr, "node001: quota\n");
    }
}

#[test]
fn a_csh_login_shell_runs_commands_and_agents() {
    let Some(mut site) = has_programs(&["tcsh"]).then(Site::new).flatten() else { return };
    site.set_shell("/bin/tcsh");
    site.start_sshd("");
    assert_eq!(site.expect_entry(), Client::BuiltIn);
    site.expect_an_agent_to_start();
    assert_eq!(site.exec().arg("echo $shell:t").finish().stdout, "node001: tcsh\n");
    expect_a_timeout_to_end_the_command(&site);
}

#[test]
fn dropbear_runs_commands_and_agents() {
    let Some(mut site) = has_programs(&["dropbear", "dropbearkey"]).then(Site::new).flatten() else { return };
    let key = site.sh("dropbearkey -t ed25519 -f bear | grep ^ssh-").stdout;
    site.trust(&format!("{ON_FILE} {key}"));
    site.serve("exec /usr/sbin/dropbear -F -E -s -r $PWD/bear -P $PWD/bear.pid -p 0.0.0.0:2222");
    assert_eq!(site.expect_entry(), Client::BuiltIn);
    site.expect_an_agent_to_start();
    assert_eq!(site.exec().args(["--json", "exit 7"]).finish().json()["exit_code"], 7);
    expect_a_timeout_to_end_the_command(&site);
}

#[test]
fn a_timeout_ends_the_remote_command_with_either_client() {
    let Some(site) = Site::with_sshd("") else { return };
    for (config, _) in Site::CLIENTS {
        site.configure(config);
        expect_a_timeout_to_end_the_command(&site);
    }
}

#[track_caller]
fn expect_a_timeout_to_end_the_command(site: &Site) {
    let outcome = site.exec().args(["-u", "1s", "sh -c 'trap \"\" TERM; sleep 987 & timeout 987 sleep 987'"]).finish();
    assert!(!outcome.status.success(), "{outcome}");
    assert!(eventually(PATIENCE, || !site.lab.processes().iter().any(|process| process.contains("sleep 987"))));
}

#[test]
fn connections_dropped_at_max_startups_are_tried_again() {
    let Some(mut site) = Site::new() else { return };
    site.trust(&format!("* {}", site.read("host.pub")));
    site.start_sshd("MaxStartups 10:30:100");
    // These never log in, so the server is past its first threshold from the start.
    let hold = "for n in $(seq 30); do exec {fd}<>/dev/tcp/node001/2222; done; echo held; read -r";
    let holder = site.lab.head("bash").args(["-c", hold]).start();
    holder.wait_for_output(|text| text.contains("held"));
    for (config, client) in Site::CLIENTS {
        site.configure(config);
        let outcome = site.shakedown("exec").args(["-w", "127.0.0.[1-20]", "echo in"]).finish().expect_code(0);
        assert_eq!((outcome.sorted_lines().len(), site.client_used()), (20, client));
    }
    site.server().wait_for_output(|log| log.contains("past MaxStartups"));
}

#[test]
fn a_server_with_only_algorithms_that_libssh2_lacks_is_left_to_ssh() {
    let Some(site) = Site::with_sshd("Ciphers aes128-ctr\nMACs umac-128-etm@openssh.com") else { return };
    assert_eq!(site.expect_entry(), Client::OpenSsh);
}

#[test]
fn a_command_that_the_server_cuts_off_never_passes_for_a_success() {
    let Some(mut site) = Site::new() else { return };
    let has_timeouts =
        site.lab.head("/usr/sbin/sshd").args(["-t", "-f/dev/null", "-hhost", "-oChannelTimeout=session:*=1s"]).finish();
    if !has_timeouts.status.success() {
        return skip("needs the ChannelTimeout of OpenSSH 9.2");
    }
    site.start_sshd("ChannelTimeout session:*=1s");
    let cut_off = site.exec().args(["--json", "sleep 60"]).finish();
    assert!(!cut_off.status.success() && cut_off.json()["exit_code"].is_null(), "{cut_off}");
}

#[test]
fn a_remote_signal_is_reported() {
    let Some(site) = Site::with_sshd("") else { return };
    assert_eq!(site.exec().args(["--json", "kill -TERM $$"]).finish().json()["signal"], 15);
}

#[test]
fn large_input_and_output_cross_unharmed() {
    let Some(site) = Site::with_sshd("RekeyLimit 1M") else { return };
    let input: String = (0..600_000).map(|line| format!("{line}\n")).collect();
    for (config, _) in Site::CLIENTS {
        site.configure(config);
        let outcome = site.exec().args(["-N", "cat"]).feed(input.clone());
        assert!(outcome.status.success() && outcome.stdout == input, "{config}: {}", outcome.stderr);
    }
}

#[test]
fn a_failure_names_its_stage_with_either_client() {
    let Some(site) = Site::with_sshd("") else { return };
    for (config, _) in Site::CLIENTS {
        site.configure(config);
        site.shakedown("exec").args(["-w", "nowhere", "true"]).finish().expect_stderr("name lookup: ");
        site.exec().args(["--port", "1", "true"]).finish().expect_stderr("connect: Connection refused");
        site.exec().args(["-l", "nobody", "true"]).finish().expect_stderr("login: ");
    }
}

#[test]
fn a_server_that_never_speaks_times_out_or_yields_to_ctrl_c() {
    let Some(site) = Site::with_sshd("") else { return };
    site.server().signal(Signal::STOP);
    let mut impatient = site.lab.shakedown();
    impatient
        .args(["exec", "--connect-timeout", "2s", "-w", NODE, "true"])
        .finish()
        .expect_stderr("timed out after 2s");

    let mut patient = site.lab.shakedown();
    let waiting = patient.args(["launch", "--connect-timeout", "1h", "-w", NODE, "true"]).start();
    assert!(eventually(PATIENCE, || !site.sh("ss -Htn state established dport = :2222").stdout.is_empty()));
    waiting.signal(Signal::INT);
    assert!(!waiting.finish().status.success());
}
