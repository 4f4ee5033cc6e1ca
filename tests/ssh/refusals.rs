//! A node that answers but refuses us, or that this machine cannot get to, is never blamed.

use std::fs;

use crate::site::{NODE, ON_FILE, Site};
use crate::support::Run;

/// A site whose server on port 2222 is the node under test. Another node, on the lab's own server, is always reached.
fn site_with_a_sound_node(sshd_config: &str, prepare: impl FnOnce(&Site)) -> Option<Site> {
    let mut site = Site::new()?;
    prepare(&site);
    site.start_sshd(sshd_config);
    site.sh("ssh-keyscan -t ed25519 node001 >sound_hosts");
    Some(site)
}

/// Runs a plan on the node, set up by `config`, and on the sound one.
#[track_caller]
fn expect_no_blame(site: &Site, config: &str, plan: &str, reason: &str) {
    let sound = "Host sound\nHostName node001\nPort 22\nUserKnownHostsFile DIR/sound_hosts";
    site.configure(&format!("{sound}\nHost {NODE}\n{config}"));
    site.lab.write("plan.yaml", format!("nodes: {NODE},sound\ntests: {{}}\n{plan}"));
    let report = site.lab.shakedown().args(["run", "plan.yaml", "--json", "-"]).finish().json();
    let findings: Vec<_> = report["findings"].as_array().unwrap().iter().filter(|f| f["check"] == "ssh").collect();
    let [finding] = findings[..] else { panic!("{config}: {findings:?}") };
    let message = finding["message"].as_str().unwrap();
    assert!(message.starts_with("node001: ") && message.contains(reason), "{config}: {finding}");
    assert!(finding["status"] == "inconclusive" && report["verdict"] == "incomplete", "{config}: {report}");
}

#[test]
fn a_refusal_by_pam_shows_its_banner_and_blames_no_node() {
    const BANNER: &str = "Access denied by pam_slurm_adopt: you have no active jobs on this node";
    let Some(site) = site_with_a_sound_node("UsePAM yes", |site| {
        fs::create_dir(site.path("pam.d")).unwrap();
        let rules = format!("account optional pam_echo.so {BANNER}\naccount required pam_deny.so\n");
        site.lab.write("pam.d/sshd", rules);
    }) else {
        return;
    };
    for (config, _) in Site::CLIENTS {
        expect_no_blame(&site, config, "", BANNER);
    }
    site.exec().arg("true").finish().expect_stderr(BANNER);
}

#[test]
fn keys_shells_and_faults_of_this_machine_blame_no_node() {
    let Some(site) = site_with_a_sound_node("Banner DIR/banner", |site| drop(site.lab.write("banner", "Staff only\n")))
    else {
        return;
    };
    site.lab.write("changed", format!("{ON_FILE} {}", site.new_key("other", "-t ed25519")));
    for (config, reason) in [
        ("User nobody", "Staff only"),
        ("UserKnownHostsFile /dev/null", "not in known_hosts"),
        ("UserKnownHostsFile DIR/changed", "has changed"),
        ("KexAlgorithms ecdh-sha2-nistp256", "no matching key exchange"),
        ("HostName 192.0.2.1", "Network is unreachable"),
        ("HostName nowhere", "name lookup"),
        ("ProxyJump 127.0.0.1:1", "proxy: "),
    ] {
        expect_no_blame(&site, config, "", reason);
    }
    site.set_shell("/usr/sbin/nologin");
    for (config, _) in Site::CLIENTS {
        expect_no_blame(&site, config, "", "This account is currently not available");
    }

    site.configure("User nobody");
    site.lab.write("plan.yaml", format!("nodes: {NODE}\nssh: {{identity: gone}}"));
    let outcome = site.shakedown("run").args(["plan.yaml", "--json", "-"]).finish().expect_code(3);
    assert!(outcome.stdout.contains("this machine: cannot read the key"), "{outcome}");
}
