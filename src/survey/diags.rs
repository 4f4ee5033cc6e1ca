//! Runs the infiniband-diags tools, on this machine or on a node. They only read from the fabric.

use std::process::Command;
use std::time::Duration;

use super::files::LARGEST_TABLES;
use crate::finding::{Check, Finding, Status};
use crate::node::LocalPort;
use crate::transport::{Deadline, End, Output, Ssh, Stream};

/// Reading the tables or counters of a thousand switches takes minutes.
const TIME_LIMIT: Duration = Duration::from_secs(600);

/// Why a tool gave nothing to go on.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolError {
    pub message: String,
    pub advice: String,
    /// The tool itself reported the failure, so it may say something about the fabric.
    pub tool_ran: bool,
}

impl ToolError {
    pub(super) fn new(message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { message: message.into(), advice: advice.into(), tool_ran: false }
    }

    pub fn finding(&self, check: Check, status: Status) -> Finding {
        Finding::new(check, status, &self.message).advise(&self.advice)
    }
}

pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

#[derive(Clone)]
pub struct Diags {
    /// `None` is this machine.
    pub node: Option<(Ssh, String)>,
    pub sudo: bool,
}

impl Diags {
    pub fn place(&self) -> &str {
        self.node.as_ref().map_or("this machine", |(_, name)| name)
    }

    /// Runs a tool through one port, or through the first that is up.
    pub fn run(&self, tool: &[&str], port: Option<&LocalPort>) -> Result<Printed, ToolError> {
        let (name, place) = (tool[0], self.place());
        let failed = |why: &str, advice: &str| ToolError::new(format!("{name} on {place} {why}"), advice);
        let script = self.script(tool, port).map_err(|error| failed(&format!("cannot be run: {error}"), ""))?;
        let mut stream = match &self.node {
            Some((ssh, node)) => {
                ssh.start(node, &script).map_err(|f| failed(&format!("did not start: {f}"), &f.advice))?
            }
            None => Stream::local(Command::new("/bin/sh").args(["-c", &script]))
                .map_err(|error| failed(&format!("did not start: {error}"), ""))?,
        };
        let collected = stream.collect(Deadline::after(TIME_LIMIT), LARGEST_TABLES.0 as usize);
        let (end, Output { stdout, stderr }) = collected.map_err(|failure| {
            stream.kill();
            failed(&format!("did not finish: {}", failure.message), "")
        })?;
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let complaint = stderr.lines().next().unwrap_or_default();
        match end {
            End::Exited(0) => Ok(Printed { stdout, stderr }),
            End::Exited(127) => Err(failed("is not installed", "install infiniband-diags there")),
            // ibqueryerrors exits with 1 when it has errors to list.
            End::Exited(1) if stdout.contains("## Summary") => Ok(Printed { stdout, stderr }),
            _ => {
                let why = format!("{end}: {complaint}");
                let advice = "it needs an InfiniBand port that is up, the ib_umad module, and root or sudo";
                let tool_ran = stdout.contains("iberror") || stderr.contains("iberror");
                Err(ToolError { tool_ran, ..failed(why.trim_end_matches([':', ' ']), advice) })
            }
        }
    }

    /// A command that any login shell reads the same way.
    fn script(&self, tool: &[&str], port: Option<&LocalPort>) -> Result<String, shlex::QuoteError> {
        let number = port.map(|port| port.port.to_string());
        // The tools are in sbin, which an ordinary user's PATH leaves out.
        let mut words = vec!["/bin/sh", "-c", r#"PATH="$PATH:/usr/sbin:/sbin"; exec "$@""#, "sh"];
        words.extend(if self.sudo { &["sudo", "-n"][..] } else { &[] });
        words.extend(tool);
        if let Some((port, number)) = port.zip(number.as_deref()) {
            words.extend(["-C", &port.device, "-P", number]);
        }
        shlex::try_join(words)
    }
}
