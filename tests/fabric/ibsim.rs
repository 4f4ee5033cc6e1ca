//! Simulated switches beside a mocklab's nodes: ibsim, with the real OpenSM and infiniband-diags.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::fat_tree::FatTree;
use crate::support::{BINARY, Lab, Outcome, PATIENCE, Run, Running, eventually, has_programs};

const TOOLS: [&str; 6] = ["opensm", "ibnetdiscover", "sminfo", "saquery", "dump_fts", "ibqueryerrors"];

/// Its sockets are in the lab's network namespace, and it ends with the lab.
pub struct Ibsim {
    console: Running,
    manager: Option<Running>,
    pub lab: Lab,
}

impl Ibsim {
    /// The tools on the head node and on every node join the fabric as `node001`. `None` is a skipped test.
    pub fn start(cluster: serde_json::Value, tree: &FatTree) -> Option<Self> {
        let lab = (has_programs(&["ibsim", "ibsim-run"]) && has_programs(&TOOLS)).then(|| Lab::mock(cluster))??;
        let (share, host) = (lab.share().display().to_string(), tree.id("node001 mlx5_0"));
        fs::create_dir(lab.share().join("bin")).unwrap();
        for tool in TOOLS {
            // ibsim's one adapter is called ibsim0, so the choice of adapter is logged and dropped.
            let script = format!(
                "#!/bin/bash\ncd {share}\necho \"$(hostname) {tool} $*\" >> calls\n\
                 while [[ $(grep -c threshold-file calls) == \"$(cat hold-reading 2>&-)\" ]]; do sleep 0.05; done\n\
                 [[ $* == *' -C '* || $1 == -C ]] && set -- \"${{@:1:$#-4}}\"\n\
                 export SIM_HOST={host} OSM_TMP_DIR=. OSM_CACHE_DIR=.\nexec ibsim-run /usr/sbin/{tool} \"$@\"\n"
            );
            fs::set_permissions(lab.write(&format!("bin/{tool}"), script), fs::Permissions::from_mode(0o755)).unwrap();
        }
        let login = lab.dir().join("enter");
        fs::write(&login, format!("PATH={share}/bin:$PATH\n{}", fs::read_to_string(&login).unwrap())).unwrap();
        let console = lab.head("stdbuf").args(["-oL", "ibsim", "-s"]).arg(lab.write("net", tree.capture())).start();
        console.wait_for_output(|text| text.contains("simulator ready"));
        Some(Self { console, manager: None, lab })
    }

    /// Returns once the subnet is up.
    pub fn start_manager(&mut self) {
        self.manager =
            Some(self.on_head("opensm").args(["--log_file", "opensm.log", "-d2", "--priority", "7"]).start());
        let log = self.lab.share().join("opensm.log");
        assert!(eventually(PATIENCE, || fs::read_to_string(&log).is_ok_and(|log| log.contains("SUBNET UP"))));
    }

    pub fn shakedown(&self) -> Command {
        self.on_head(BINARY)
    }

    fn on_head(&self, program: &str) -> Command {
        let path = format!("PATH={}/bin:{}", self.lab.share().display(), std::env::var("PATH").unwrap());
        let mut command = self.lab.head("env");
        command.args([&path, program]);
        command
    }

    /// Every call of a tool so far, a line each, starting with the machine that it ran on.
    pub fn calls(&self) -> String {
        fs::read_to_string(self.lab.share().join("calls")).unwrap_or_default()
    }

    /// Runs the command, and sets counters just before it reads the switches' errors for the second time.
    /// A setting is a device's id, its port, and such as `PortCounters.LinkDownedCounter=3`.
    pub fn run_while_setting(&mut self, command: &mut Command, settings: &[(&str, u8, &str)]) -> Outcome {
        let readings = |sim: &Self| sim.calls().matches("--threshold-file").count();
        let second = readings(self) + 2;
        let gate = self.lab.write("hold-reading", second.to_string());
        let running = command.start();
        assert!(eventually(PATIENCE, || readings(self) == second), "{}", self.calls());
        for (device, port, setting) in settings {
            self.set_counter(device, *port, setting);
        }
        fs::remove_file(gate).unwrap();
        running.finish()
    }

    pub fn set_counter(&mut self, device: &str, port: u8, setting: &str) {
        writeln!(self.console.stdin.as_mut().unwrap(), "PerformanceSet \"{device}\"[{port}] {setting}").unwrap();
        let done = format!("{device}[{port}] {}", setting.replace('=', " has been set to "));
        self.console.wait_for_output(|text| text.contains(&done));
    }
}
