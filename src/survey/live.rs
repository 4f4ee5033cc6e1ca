//! Reads a live fabric: its cables, subnet managers, forwarding tables and switch counters.

use std::time::Instant;

use itertools::Itertools;

use super::diags::{Diags, ToolError};
use crate::facts::Guid;
use crate::finding::{Check, Finding, Status};
use crate::node::LocalPort;
use crate::topology::managers::{self, SubnetManager};
use crate::topology::{Capture, Counters, Routes, Topology};

/// The site's threshold file would hide small rises, and looking up service levels loads the subnet manager.
const ERROR_COUNTERS: [&str; 5] = ["ibqueryerrors", "--switch", "--skip-sl", "--threshold-file", "/dev/null"];
const DATA_COUNTERS: [&str; 4] = ["ibqueryerrors", "--switch", "--skip-sl", "--counters"];

/// The subnets that one machine can manage.
pub struct Live {
    diags: Diags,
    /// The port into each subnet. `None` leaves the choice to the tools.
    subnets: Vec<Option<LocalPort>>,
    discovered: Instant,
}

impl Live {
    /// Sweeps through each of `ports`, except those whose GUID an earlier sweep found.
    pub fn discover(diags: Diags, ports: &[(LocalPort, Option<Guid>)]) -> Result<(Self, Capture), ToolError> {
        let mut ports = ports.iter().map(|(port, guid)| (Some(port.clone()), *guid)).collect_vec();
        if ports.is_empty() {
            ports.push((None, None));
        }
        let (mut subnets, mut text, mut complaints) = (Vec::new(), String::new(), String::new());
        for (port, guid) in ports {
            if guid.is_none_or(|guid| !text.contains(&format!("({:x})", guid.0))) {
                let printed = diags.run(&["ibnetdiscover"], port.as_ref())?;
                // A login shell may print a greeting first.
                text += printed.stdout.find("# Topology file").map_or(&printed.stdout[..], |at| &printed.stdout[at..]);
                complaints += &printed.stderr;
                subnets.push(port);
            }
        }
        let mut capture = Capture::parse(&text).map_err(|error| {
            ToolError::new(format!("the sweep from {} {error}", diags.place()), "sweep through a port that is up")
        })?;
        let mut unanswered = complaints.lines().filter(|line| line.contains("DR path"));
        if let Some(first) = unanswered.next() {
            let message = format!("{} of the sweep's queries failed, the first with: {first}", 1 + unanswered.count());
            let advice = "a device that did not answer may be missing; `smpquery -D nodeinfo PATH` asks it again";
            capture.flaws.push(Finding::new(Check::FabricLink, Status::Warn, message).advise(advice));
        }
        Ok((Self { diags, subnets, discovered: Instant::now() }, capture))
    }

    /// The managers of all subnets, and a finding for each subnet.
    pub fn managers(&self, topology: &Topology) -> (Vec<SubnetManager>, Vec<Finding>) {
        let (mut all, mut findings) = (Vec::new(), Vec::new());
        for port in &self.subnets {
            // Only the subnet administrator lists the standbys, and sminfo finds the master without it.
            let answers =
                [&["sminfo"][..], &["saquery", "SMInfoRecord"]].map(|tool| self.diags.run(tool, port.as_ref()));
            let managers = managers::parse(topology, &answers.iter().flatten().map(|answer| &answer.stdout).join("\n"));
            findings.extend(match &answers[0] {
                Err(error) if managers.is_empty() && !error.tool_ran => {
                    Some(error.finding(Check::SubnetManager, Status::Warn))
                }
                _ => managers::judge(topology, Some(&managers)),
            });
            all.extend(managers);
        }
        (all.into_iter().unique_by(|manager| manager.guid.clone()).collect(), findings)
    }

    pub fn routes(&self, topology: &Topology) -> Result<Routes, ToolError> {
        let tables = self.in_each_subnet(&["dump_fts", "--no_dests"])?;
        Routes::parse(topology, &tables).map_err(|error| ToolError::new(format!("the output of dump_fts {error}"), ""))
    }

    pub fn counters(&self, with_data: bool) -> Result<Counters, ToolError> {
        let mut text = self.in_each_subnet(&ERROR_COUNTERS)?;
        if with_data {
            text += &self.in_each_subnet(&DATA_COUNTERS)?;
        }
        let mut counters = Counters::parse(&text).map_err(|error| ToolError::new(error.to_string(), ""))?;
        counters.read_at = self.discovered.elapsed();
        Ok(counters)
    }

    fn in_each_subnet(&self, tool: &[&str]) -> Result<String, ToolError> {
        self.subnets.iter().map(|port| Ok(self.diags.run(tool, port.as_ref())?.stdout)).collect()
    }
}
