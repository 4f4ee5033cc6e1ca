//! Reads what the tools printed.

use itertools::Itertools;

use crate::acceptance::judge::finding::{Code, Finding, Status};
use crate::acceptance::model::topology::managers::{self, SubnetManager};
use crate::acceptance::model::topology::{Capture, Counters, ReadError, Topology};
use crate::acceptance::record::switches::{Answer, Cause, CounterReading, Live, Managers, ToolError};

impl ToolError {
    /// The finding of a check that needed what the tool did not give.
    pub(super) fn finding(&self, code: Code, what: &str) -> Finding {
        Finding::of(code, Status::Inconclusive, format!("could not see {what}: {}", self.message)).advise(&self.advice)
    }
}

/// `source` is the file or tool that the text came from.
pub fn unreadable(source: &str) -> impl Fn(ReadError) -> ToolError {
    move |error| ToolError::new(Cause::Failed, format!("{source} {error}"), "")
}

pub fn sweep(live: &Live) -> Result<Capture, ToolError> {
    let capture = Capture::parse(&live.sweep.stdout).map_err(|error| {
        let message = format!("the sweep from {} {error}", live.place);
        ToolError::new(Cause::Failed, message, "sweep through a port that is up")
    })?;
    Ok(capture.with_complaints(&live.sweep.stderr))
}

/// The managers of all subnets, and for each subnet a finding or why there is none.
pub fn managers(live: &Live, topology: &Topology) -> (Vec<SubnetManager>, Vec<Result<Finding, ToolError>>) {
    let (mut found, mut findings) = (Vec::new(), Vec::new());
    for Managers { master, all } in &live.managers {
        let text = [master].into_iter().chain(all).flatten().map(|printed| &printed.stdout).join("\n");
        let managers = managers::parse(topology, &text);
        findings.extend(match master {
            Err(error) if error.cause != Cause::NoReply => Some(Err(error.clone())),
            Ok(_) if managers.is_empty() => Some(Err(ToolError::new(Cause::Failed, "sminfo named no manager", ""))),
            _ => super::managers::judge(topology, Some(&managers)).map(Ok),
        });
        found.extend(managers);
    }
    (found.into_iter().unique_by(|manager| manager.guid.clone()).collect(), findings)
}

/// The first and the last reading of the error counters.
pub fn error_counters(readings: &[CounterReading]) -> Result<[Counters; 2], ToolError> {
    let read = |reading: Option<&CounterReading>| {
        let reading = reading.ok_or_else(|| ToolError::new(Cause::Failed, "they were not read twice", ""))?;
        let mut counters = counters(&reading.errors)?;
        counters.read_at = reading.at;
        Ok(counters)
    };
    Ok([read(readings.first())?, read(readings.iter().skip(1).next_back())?])
}

/// The first and the last reading of the data counters.
pub fn data_counters(readings: &[CounterReading]) -> Option<[Counters; 2]> {
    let [first, .., last] = readings else { return None };
    let read = |reading: &CounterReading| counters(reading.data.as_ref()?).ok();
    Some([read(first)?, read(last)?])
}

fn counters(answer: &Answer) -> Result<Counters, ToolError> {
    let printed = answer.as_ref().map_err(Clone::clone)?;
    let counters =
        Counters::parse(&printed.stdout).map_err(|error| ToolError::new(Cause::Failed, error.to_string(), ""))?;
    if counters.is_silent() {
        let advice = "check that this port is a full member of the default partition, and has the switches' keys";
        return Err(ToolError::new(Cause::NoReply, "no switch answered ibqueryerrors", advice));
    }
    Ok(counters)
}
