//! Runs one of the infiniband-diags tools, on this machine or on a node. They only read from the fabric.

use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use crate::acceptance::collect::fabric_files::LARGEST_CAPTURE;
use crate::acceptance::model::facts::CommandResult;
use crate::acceptance::record::switches::{Answer, Cause, Printed, ToolError};
use crate::acceptance::simulate::SimulatedTools;
use crate::hosts::node::{LocalPort, NodeId};
use crate::remote::transport::{CommandEnd, Deadline, Output, Ssh, Stream};
use crate::units::Bytes;

/// An agent gives one stream, so standard error follows standard output after this line.
const STDERR_FOLLOWS: &str = "\nshakedown-stderr\n";

/// The agents of a run, which spare it a login for each tool.
pub trait Agents {
    /// `None` when the node is gone or the run was interrupted.
    fn run_on(&mut self, node: NodeId, command: &str, timeout: Duration, most_output: Bytes) -> Option<CommandResult>;
}

/// Outside a run there are none.
impl Agents for () {
    fn run_on(&mut self, _: NodeId, _: &str, _: Duration, _: Bytes) -> Option<CommandResult> {
        None
    }
}

/// Answers in place of the tools, as they would.
pub trait StandIn {
    fn run(&self, node: &str, tool: &[&str], port: Option<&LocalPort>) -> Answer;
}

impl StandIn for SimulatedTools {
    fn run(&self, node: &str, tool: &[&str], port: Option<&LocalPort>) -> Answer {
        let ran = self.answer(node, tool, port);
        answer(&CommandEnd::Exited(ran.status), Printed { stdout: ran.stdout, stderr: ran.stderr })
    }
}

/// Where the tools run, and how they get there.
pub enum Shell {
    Local,
    Ssh(Ssh, String),
    Agent(NodeId, String),
    StandIn(Rc<dyn StandIn>, String),
}

pub struct Diags {
    pub shell: Shell,
    pub sudo: bool,
}

impl Diags {
    pub fn place(&self) -> &str {
        match &self.shell {
            Shell::Local => "this machine",
            Shell::Ssh(_, name) | Shell::Agent(_, name) | Shell::StandIn(_, name) => name,
        }
    }

    /// Runs a tool through one port, or through the first that is up.
    pub fn run(&self, tool: &[&str], port: Option<&LocalPort>, limit: Duration, agents: &mut dyn Agents) -> Answer {
        tracing::debug!(node = self.place(), "running {}", tool.join(" "));
        let answer = self.script(tool, port).and_then(|script| match &self.shell {
            Shell::StandIn(tools, node) => tools.run(node, tool, port),
            _ if limit.is_zero() => Err(ToolError::new(Cause::CutOff, "was left no time", "")),
            Shell::Local => Stream::local(Command::new("/bin/sh").args(["-c", &script]))
                .map_err(|error| ToolError::new(Cause::Failed, format!("did not start: {error}"), ""))
                .and_then(|stream| finish(stream, limit)),
            Shell::Ssh(ssh, node) => ssh
                .start(node, &script)
                .map_err(|failure| ToolError::new(Cause::Failed, format!("did not start: {failure}"), failure.advice))
                .and_then(|stream| finish(stream, limit)),
            Shell::Agent(node, _) => through_agent(agents, *node, &script, limit),
        });
        answer.map_err(|error| ToolError {
            message: format!("{} on {} {}", tool[0], self.place(), error.message),
            ..error
        })
    }

    /// A command that any login shell reads the same way.
    fn script(&self, tool: &[&str], port: Option<&LocalPort>) -> Result<String, ToolError> {
        let number = port.map(|port| port.port.to_string());
        // The tools are in sbin, which an ordinary user's PATH leaves out.
        let mut words = vec!["/bin/sh", "-c", r#"PATH="$PATH:/usr/sbin:/sbin"; exec "$@""#, "sh"];
        words.extend(if self.sudo { &["sudo", "-n"][..] } else { &[] });
        words.extend(tool);
        if let Some((port, number)) = port.zip(number.as_deref()) {
            words.extend(["-C", &port.device, "-P", number]);
        }
        shlex::try_join(words).map_err(|error| ToolError::new(Cause::Failed, format!("cannot be run: {error}"), ""))
    }
}

fn finish(mut stream: Stream, limit: Duration) -> Answer {
    let collected = stream.collect(Deadline::after(limit), LARGEST_CAPTURE.0 as usize);
    let (end, Output { stdout, stderr }) = collected.map_err(|failure| {
        stream.kill();
        ToolError::new(Cause::CutOff, format!("did not finish: {}", failure.message), "")
    })?;
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    answer(&end, Printed { stdout, stderr })
}

fn through_agent(agents: &mut dyn Agents, node: NodeId, script: &str, limit: Duration) -> Answer {
    let command = format!(
        r#"{{ said=$({script} 2>&1 >&3); status=$?; }} 3>&1; printf '{STDERR_FOLLOWS}%s' "$said"; exit $status"#
    );
    let cut_off = |why: String| Err(ToolError::new(Cause::CutOff, format!("did not finish: {why}"), ""));
    match agents.run_on(node, &command, limit, LARGEST_CAPTURE) {
        Some(CommandResult { timed_out: true, .. }) => cut_off(format!("timed out after {limit:.0?}")),
        Some(CommandResult { truncated: true, .. }) => cut_off(format!("it printed more than {LARGEST_CAPTURE}")),
        Some(CommandResult { status: Some(status), output, .. }) => {
            let (stdout, stderr) = output.rsplit_once(STDERR_FOLLOWS).unwrap_or(("", &output));
            answer(&CommandEnd::Exited(status), Printed { stdout: stdout.to_owned(), stderr: stderr.to_owned() })
        }
        _ => Err(ToolError::new(Cause::Failed, "was stopped, or lost with its node", "")),
    }
}

fn answer(end: &CommandEnd, printed: Printed) -> Answer {
    let Printed { stdout, stderr } = &printed;
    match end {
        CommandEnd::Exited(0) => Ok(printed),
        CommandEnd::Exited(127) => {
            Err(ToolError::new(Cause::NotInstalled, "is not installed", "install infiniband-diags there"))
        }
        // ibqueryerrors exits with 1 when it has errors to list.
        CommandEnd::Exited(1) if stdout.contains("## Summary") => Ok(printed),
        _ => {
            let why = format!("{end}: {}", stderr.lines().next().unwrap_or_default());
            let says = |text| stdout.contains(text) || stderr.contains(text);
            let has_asked = says("iberror: failed: query") || says("can't resolve sm port");
            let advice = "it needs an InfiniBand port that is up, the ib_umad module, and root or sudo";
            let cause = if has_asked { Cause::NoReply } else { Cause::Failed };
            Err(ToolError::new(cause, why.trim_end_matches([':', ' ']), advice))
        }
    }
}
