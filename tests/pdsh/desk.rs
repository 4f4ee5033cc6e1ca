//! A scratch directory with the tools' symlinks in it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{self, Lab, Outcome, Run};

pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        support::shakedown().arg("link").arg(desk.path("bin")).finish().expect_code(0);
        std::os::unix::fs::symlink(support::BINARY, desk.path("bin/shakedown")).unwrap();
        // Takes the place of any default source in the machine's /etc/clustershell.
        desk.write(".local/etc/clustershell/groups.conf", "[Main]\ndefault: none\n");
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Puts a shell script on the PATH.
    pub fn program(&self, name: &str, script: &str) {
        // Another test's fork could hold a file written from here open, and then it could not be run.
        let path = self.path(&format!("bin/{name}"));
        Command::new("tee").arg(&path).feed(format!("#!/bin/sh\n{script}\n")).expect_code(0);
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// A shell line, with this desk as its home and as the place of every file that the tools look for.
    pub fn sh(&self, line: &str) -> Command {
        let mut command = support::isolated("bash");
        command.args(["-o", "pipefail", "-c", line]).current_dir(self.path(""));
        command.env("PATH", self.search_path()).env("HOME", self.path("")).env("PDSH_GENDERS_DIR", self.path(""));
        command.env("CLUSTERSHELL_CFGDIR", self.path("clustershell")).env_remove("FANOUT").env_remove("DSHPATH");
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Outcome {
        self.sh(line).finish()
    }

    /// The stdout of a line that must succeed.
    #[track_caller]
    pub fn stdout(&self, line: &str) -> String {
        self.run(line).expect_code(0).stdout
    }

    /// The hosts that pdsh picks with these flags.
    #[track_caller]
    pub fn targets(&self, flags: &str) -> String {
        self.stdout(&format!("pdsh -Q {flags}")).lines().last().unwrap().to_owned()
    }

    fn search_path(&self) -> String {
        format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap())
    }
}

/// Mock nodes, and a head node with the tools on its PATH.
pub struct Cluster {
    pub lab: Lab,
    pub desk: Desk,
}

impl Cluster {
    pub fn up(description: serde_json::Value) -> Option<Self> {
        Lab::mock(description).map(|lab| Self { lab, desk: Desk::new() })
    }

    /// A shell line on the head node, in the folder that the nodes share.
    pub fn sh(&self, line: &str) -> Command {
        let mut command = self.lab.head("bash");
        command.args(["-o", "pipefail", "-c", line]).env("PATH", self.desk.search_path());
        // Logins can take longer than the default allows on a loaded machine.
        command.env("PDSH_CONNECT_TIMEOUT", "120").env("PDSH_GENDERS_DIR", self.lab.share());
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Outcome {
        self.sh(line).finish()
    }

    #[track_caller]
    pub fn stdout(&self, line: &str) -> String {
        self.run(line).expect_code(0).stdout
    }
}

/// One host's or group's part of folded output.
pub fn block(title: &str, body: &str) -> String {
    format!("----------------\n{title}\n----------------\n{body}")
}
