//! Where OpenSSH refuses a host key, so do we, and where it trusts one, so do we.

use crate::site::{Client, NODE, ON_FILE, Site};
use crate::support::Run;

const ACCEPT_NEW: &str = "--accept-new-host-keys";

#[test]
fn hashed_wildcard_and_untidy_known_hosts_are_read() {
    let Some(site) = Site::with_sshd("") else { return };
    let key = site.read("host.pub");
    site.sh("ssh-keygen -q -H -f ~/.ssh/known_hosts");
    assert_eq!(site.expect_entry(), Client::BuiltIn);

    site.trust(&format!("not a key\n\n# comment\n[NODE*]:2222,![node9]:2222 {key}").replace('\n', "\r\n"));
    assert_eq!(site.expect_entry(), Client::BuiltIn);

    site.trust(&format!("{NODE} {key}"));
    assert_eq!(site.expect_entry(), Client::BuiltIn);

    site.trust(&format!("[node*]:2222,!{ON_FILE} {key}"));
    site.expect_refusal(&[], "not in known_hosts");
}

#[test]
fn a_key_of_a_less_preferred_type_is_not_taken_for_a_change() {
    let Some(mut site) = Site::new() else { return };
    let (ecdsa, rsa) = (site.new_key("ecdsa", "-t ecdsa"), site.new_key("rsa", "-t rsa -b 2048"));
    site.start_sshd("HostKey DIR/ecdsa\nHostKey DIR/rsa");
    site.configure("UpdateHostKeys no");
    for key in [ecdsa, rsa] {
        site.trust(&format!("{ON_FILE} {key}"));
        assert_eq!(site.expect_entry(), Client::BuiltIn);
    }
}

#[test]
fn an_unknown_key_is_refused_until_it_is_accepted_and_then_recorded() {
    let Some(site) = Site::with_sshd("") else { return };
    let unfinished_line = format!("other {}", site.read("host.pub").trim_end());
    site.trust(&unfinished_line);
    site.expect_refusal(&[], "host key: the node's key is not in known_hosts");

    site.exec().args([ACCEPT_NEW, "true"]).finish().expect_code(0);
    assert_eq!(site.expect_entry(), Client::BuiltIn);
    site.sh("ssh-keygen -F other -f ~/.ssh/known_hosts");
}

#[test]
fn changed_and_revoked_keys_are_refused_and_never_tried_another_way() {
    let Some(site) = Site::with_sshd("") else { return };
    let key = site.read("host.pub");
    site.trust(&format!("{ON_FILE} {}", site.new_key("old", "-t ed25519")));
    assert_eq!(site.expect_refusal(&[ACCEPT_NEW], "has changed"), Client::BuiltIn);

    site.trust(&format!("{ON_FILE} {key}@revoked * {key}"));
    assert_eq!(site.expect_refusal(&[ACCEPT_NEW], "is revoked"), Client::BuiltIn);

    site.trust(&format!("{ON_FILE} {key}"));
    site.configure("RevokedHostKeys DIR/host.pub");
    assert_eq!(site.expect_refusal(&[ACCEPT_NEW], "is revoked"), Client::OpenSsh);
}

#[test]
fn ssh_config_may_waive_the_check_or_file_the_key_under_an_alias() {
    let Some(site) = Site::with_sshd("") else { return };
    site.trust("");
    site.configure("StrictHostKeyChecking no\nUserKnownHostsFile /dev/null");
    assert_eq!(site.expect_entry(), Client::BuiltIn);

    site.trust(&format!("cluster {}", site.read("host.pub")));
    site.configure("HostKeyAlias cluster");
    assert_eq!(site.expect_entry(), Client::BuiltIn);
}

#[test]
fn a_certificate_authority_vouches_only_for_the_names_that_it_signed() {
    let Some(mut site) = Site::new() else { return };
    site.trust(&format!("@cert-authority * {}", site.new_key("authority", "-t ed25519")));
    site.sh("ssh-keygen -q -s authority -I node -h -n node001 host.pub");
    site.start_sshd("HostCertificate DIR/host-cert.pub");
    assert_eq!(site.expect_entry(), Client::OpenSsh);

    site.configure("HostName 127.0.0.1");
    site.expect_refusal(&[], "host key: Certificate invalid");
}

#[test]
fn the_system_s_ssh_is_held_to_the_same_rules() {
    let Some(site) = Site::with_sshd("") else { return };
    site.configure("BindAddress 127.0.0.1");
    site.trust(&format!("{ON_FILE} {}", site.new_key("old", "-t ed25519")));
    assert_eq!(site.expect_refusal(&[ACCEPT_NEW], "has changed"), Client::OpenSsh);

    site.trust("");
    site.expect_refusal(&[], "not in known_hosts");
    site.exec().args([ACCEPT_NEW, "--known-hosts", "our hosts", "true"]).finish().expect_code(0);
    assert!(site.read("our hosts").contains("ssh-ed25519"));
}

#[test]
fn a_revoked_key_is_refused_even_with_checking_off() {
    let Some(site) = Site::with_sshd("") else { return };
    let (key, old) = (site.read("host.pub"), site.new_key("old", "-t ed25519"));
    for (config, _) in Site::CLIENTS {
        site.configure(&format!("StrictHostKeyChecking no\n{config}"));
        site.trust(&format!("@revoked * {key}"));
        let outcome = site.exec().arg("echo in").finish().expect_stderr("is revoked");
        assert!(!outcome.status.success() && outcome.stdout.is_empty(), "{outcome}");

        site.trust(&format!("{ON_FILE} {old}@revoked * {old}"));
        site.exec().arg("true").finish().expect_code(0);
    }
}
