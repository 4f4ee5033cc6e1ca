//! A run's findings about the switches, and what it makes of those that it could not see.

use crate::acceptance::judge::finding::{Code, Finding, Status};
use crate::acceptance::model::topology::Routing;
use crate::acceptance::record::switches::{Cause, ToolError};

pub const SWITCHES: &str = "the switches";
pub const ROUTES: &str = "the switches' routes";
pub const COUNTERS: &str = "the switches' counters";

/// How far a run answers for the fabric.
#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    /// The plan asks for the switches.
    Required,
    /// It does not, and tests most of the fabric's hosts.
    MostHosts,
    /// It does not, and shares the fabric with more hosts than it tests.
    FewHosts,
}

pub struct Notes {
    pub duty: Duty,
    pub findings: Vec<Finding>,
    pub not_tested: Vec<String>,
    /// Faults on cables that the tested nodes could use, and that their routes do not.
    pub nearby: Vec<Finding>,
}

impl Notes {
    /// Something that could not be looked at. `finding` counts only if the plan asked for it.
    pub fn unseen(&mut self, what: impl Into<String>, finding: Finding) {
        self.not_tested.push(what.into());
        self.findings.extend((self.duty == Duty::Required).then_some(finding));
    }

    pub fn tool_failed(&mut self, code: Code, what: &str, error: &ToolError) {
        let why = match error.cause {
            Cause::NothingToAsk => "",
            Cause::NotInstalled => " (no infiniband-diags)",
            Cause::CutOff => " (too slow to read)",
            Cause::NoReply | Cause::Failed => " (no access)",
        };
        self.unseen(format!("{what}{why}"), error.finding(code, what));
    }

    /// An answer with parts missing. They are likely to be the run's own, unless it has few of the fabric's hosts.
    pub fn partial(&mut self, what: &str, findings: impl IntoIterator<Item = Finding>) {
        self.not_tested.push(format!("some of {what}"));
        self.findings.extend(findings.into_iter().filter(|_| self.duty != Duty::FewHosts));
    }

    /// Adaptive routing uses the nearby cables too. Otherwise their faults are warnings.
    pub fn settle_nearby(&mut self, routing: Routing) {
        for mut fault in self.nearby.drain(..).filter(|fault| fault.status == Status::Fail) {
            if routing != Routing::Adaptive {
                fault.status = Status::Warn;
                fault.message += "; no route of the tested nodes is known to use this cable";
            }
            self.findings.push(fault);
        }
    }
}
