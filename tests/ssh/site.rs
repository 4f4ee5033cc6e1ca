//! One node whose SSH server a test configures, inside a lab's network namespace.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::support::{Lab, Outcome, PATIENCE, Run, Running, eventually};

pub const NODE: &str = "node001";
/// The name that known_hosts has for the server.
pub const ON_FILE: &str = "[node001]:2222";

/// Which client carried a command.
#[derive(Debug, PartialEq)]
pub enum Client {
    BuiltIn,
    OpenSsh,
}

pub struct Site {
    server: Option<Running>,
    pub lab: Lab,
}

impl Site {
    /// The client knows the host key and holds an authorized key. No server runs yet.
    pub fn new() -> Option<Self> {
        let site = Self { server: None, lab: Lab::mock(json!({"nodes": 1}))? };
        site.sh("mkdir -p bin home/.ssh && cp ../home/.ssh/id_ed25519.pub home/.ssh/authorized_keys");
        site.new_key("host", "-t ed25519");
        site.trust(&format!("{ON_FILE} {}", site.read("host.pub")));
        site.configure("");
        site.set_shell("/bin/sh");
        site.script("bin/ssh", &format!("echo \"$*\" >>{}\nexec /usr/bin/ssh \"$@\"", site.path("ssh.log").display()));
        Some(site)
    }

    pub fn with_sshd(config: &str) -> Option<Self> {
        let mut site = Self::new()?;
        site.start_sshd(config);
        Some(site)
    }

    /// `config` wins over the defaults, and `DIR` in it stands for the shared folder.
    pub fn start_sshd(&mut self, config: &str) {
        let defaults = "HostKey DIR/host\nPort 2222\nListenAddress 0.0.0.0\nPidFile none\nStrictModes no\n\
                        PasswordAuthentication no\nKbdInteractiveAuthentication no\nAcceptEnv LC_*\n\
                        KexAlgorithms curve25519-sha256\n";
        let file = self.lab.write("sshd_config", self.expand(&format!("{config}\n{defaults}")));
        // OpenSSH 9.8 and later shut out a client after failed logins, and earlier ones reject the option.
        let sshd = format!("/usr/sbin/sshd -f {}", file.display());
        self.serve(&format!("o=-oPerSourcePenalties=no; {sshd} -t $o || o=; exec {sshd} -D -e $o"));
    }

    /// Runs a server on port 2222, with a /tmp of its own and a root whose home is `home`. A folder
    /// `pam.d` takes the place of the system's.
    pub fn serve(&mut self, command: &str) {
        let script = format!(
            "[ ! -d pam.d ] || mount --bind pam.d /etc/pam.d; mount --bind passwd /etc/passwd && mount --bind ../node001/tmp /tmp || exit; {command}"
        );
        self.server = Some(self.lab.head("sh").args(["-c", &script]).start());
        assert!(eventually(PATIENCE, || !self.sh("ss -Hltn sport = :2222").stdout.is_empty()));
    }

    pub fn server(&self) -> &Running {
        self.server.as_ref().unwrap()
    }

    pub fn set_shell(&self, shell: &str) {
        let others = fs::read_to_string("/etc/passwd").unwrap();
        let others: Vec<_> = others.lines().filter(|line| !line.starts_with("root:")).collect();
        self.lab.write("passwd", self.expand(&format!("root:x:0:0::DIR/home:{shell}\n{}\n", others.join("\n"))));
    }

    /// Replaces the client's ssh_config.
    pub fn configure(&self, config: &str) {
        fs::write(self.client_file("config"), self.expand(&format!("{config}\nHost *\nPort 2222\n"))).unwrap();
    }

    /// Replaces the client's known_hosts.
    pub fn trust(&self, lines: &str) {
        fs::write(self.client_file("known_hosts"), lines).unwrap();
    }

    /// Returns the public key.
    pub fn new_key(&self, name: &str, options: &str) -> String {
        self.sh(&format!("ssh-keygen -q -N '' {options} -f {name}"));
        self.read(&format!("{name}.pub"))
    }

    /// Runs a command in the shared folder of the head node.
    #[track_caller]
    pub fn sh(&self, command: &str) -> Outcome {
        self.lab.head("sh").args(["-ec", command]).finish().expect_code(0)
    }

    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        // Written by another process, since a file that a forking thread holds open cannot be run.
        self.lab.head("tee").arg(name).feed(format!("#!/bin/sh\n{body}\n")).expect_code(0);
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        self.path(name)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.lab.share().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn client_file(&self, name: &str) -> PathBuf {
        self.lab.dir().join("home/.ssh").join(name)
    }

    /// The binary, with each of its calls to `ssh` recorded in ssh.log.
    pub fn shakedown(&self, subcommand: &str) -> Command {
        let mut command = self.lab.shakedown();
        command.env("PATH", format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap()));
        command.args([subcommand, "--connect-timeout", "60s"]);
        command
    }

    pub fn exec(&self) -> Command {
        let mut command = self.shakedown("exec");
        command.args(["-w", NODE]);
        command
    }

    /// Checks that OpenSSH gets in, and that we do too.
    #[track_caller]
    pub fn expect_entry(&self) -> Client {
        self.lab.on(NODE, "true").expect_code(0);
        self.lab.write("ssh.log", "");
        let outcome = self.exec().arg("echo in").finish().expect_code(0);
        assert!(outcome.stdout.ends_with("in\n"), "{outcome}");
        self.client_used()
    }

    #[track_caller]
    pub fn expect_an_agent_to_start(&self) {
        let launched = self.shakedown("launch").args(["-w", NODE, "-n", "1", "echo", "in"]).finish().expect_code(0);
        assert_eq!(launched.stdout, "in\n");
    }

    /// Checks that OpenSSH is refused, and that we are too, for the reason given and without running the command.
    #[track_caller]
    pub fn expect_refusal(&self, flags: &[&str], reason: &str) -> Client {
        self.lab.on(NODE, "true").expect_code(255);
        self.lab.write("ssh.log", "");
        let outcome = self.exec().args(flags).arg("echo in").finish().expect_stderr(reason);
        assert!(!outcome.status.success() && outcome.stdout.is_empty(), "{outcome}");
        self.client_used()
    }

    /// Lines of ssh_config that choose each client.
    pub const CLIENTS: [(&str, Client); 2] = [("", Client::BuiltIn), ("BindAddress 127.0.0.1", Client::OpenSsh)];

    pub fn client_used(&self) -> Client {
        if self.read("ssh.log").lines().all(|call| call.contains("-G")) { Client::BuiltIn } else { Client::OpenSsh }
    }

    fn expand(&self, text: &str) -> String {
        text.replace("DIR", self.lab.share().to_str().unwrap())
    }
}
