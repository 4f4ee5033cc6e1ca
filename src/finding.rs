//! What a check concluded, and the verdict that follows from all of them.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::node::PortName;

/// The check that made a finding. Scripts match on these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Check {
    Ssh,
    Device,
    LinkState,
    SubnetManager,
    LinkSpeed,
    LinkWidth,
    Pcie,
    Firmware,
    Hardware,
    Counters,
    Memlock,
    Mtu,
    Path,
    Integrity,
    Bandwidth,
    Latency,
    Congestion,
    Uplink,
    Plan,
    Command,
    Regression,
    FabricLink,
    Cabling,
}

impl Check {
    /// Whether it can fail for some pairs of nodes, with neither end to blame.
    pub(crate) fn judges_pairs(self) -> bool {
        matches!(self, Self::Path | Self::Uplink | Self::Latency | Self::Mtu | Self::Integrity)
    }
}

/// How a check came out, ordered from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Fail,
    /// A planned test could not run or settled nothing, so the run cannot pass.
    Inconclusive,
    Warn,
    /// Left out on purpose.
    Skip,
    Pass,
}

/// The outcome of a whole run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Pass,
    Fail,
    Incomplete,
}

impl Verdict {
    /// No findings means that nothing was judged, which is not a pass.
    pub(crate) fn of(findings: &[Finding]) -> Self {
        match findings.iter().map(|finding| finding.status).filter(|&status| status != Status::Skip).min() {
            Some(Status::Fail) => Self::Fail,
            Some(Status::Inconclusive) | None => Self::Incomplete,
            Some(_) => Self::Pass,
        }
    }
}

/// One conclusion, with its cause and what to try.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    pub check: Check,
    pub status: Status,
    /// The culprits only, one expanded name each. Empty when no node is at fault.
    pub nodes: Vec<String>,
    /// The culprits' ports, where the finding is about ports.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) ports: Vec<PortName>,
    pub message: String,
    /// What to try, cheapest first. Empty when there is nothing to do.
    #[serde(default)]
    pub advice: String,
    /// A failure that the plan's waiver has made a warning.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub waived: bool,
}

impl Finding {
    pub(crate) fn new(check: Check, status: Status, message: impl Into<String>) -> Self {
        Self {
            check,
            status,
            nodes: Vec::new(),
            ports: Vec::new(),
            message: message.into(),
            advice: String::new(),
            waived: false,
        }
    }

    pub(crate) fn on_node(mut self, node: &str) -> Self {
        if !self.nodes.iter().any(|named| named == node) {
            self.nodes.push(node.to_owned());
        }
        self
    }

    pub(crate) fn on_nodes(mut self, nodes: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let added = nodes.into_iter().map(|node| node.as_ref().to_owned());
        self.nodes = self.nodes.into_iter().chain(added).unique().collect();
        self
    }

    pub(crate) fn on_port(self, port: &PortName) -> Self {
        let mut finding = self.on_node(&port.node);
        finding.ports.push(port.clone());
        finding
    }

    pub(crate) fn advise(mut self, advice: impl Into<String>) -> Self {
        self.advice = advice.into();
        self
    }
}

/// Joins findings that differ only in their culprits, and puts the worst first.
pub(crate) fn merge_alike(mut findings: Vec<Finding>) -> Vec<Finding> {
    fn sameness(finding: &Finding) -> (Status, Check, &str, &str) {
        (finding.status, finding.check, &finding.message, &finding.advice)
    }
    findings.sort_by(|a, b| sameness(a).cmp(&sameness(b)));
    findings.dedup_by(|later, kept| {
        let alike = sameness(later) == sameness(kept);
        if alike {
            kept.nodes.append(&mut later.nodes);
            kept.ports.append(&mut later.ports);
        }
        alike
    });
    for finding in &mut findings {
        finding.nodes = finding.nodes.drain(..).unique().collect();
        finding.ports = finding.ports.drain(..).unique().collect();
    }
    findings.sort_by(|a, b| (a.status, a.check, a.nodes.first()).cmp(&(b.status, b.check, b.nodes.first())));
    findings
}

/// Each is shown by the name that it has in JSON.
macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_serialized!(Check, Status, Verdict);

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(statuses: &[Status]) -> Verdict {
        Verdict::of(&statuses.iter().map(|&status| Finding::new(Check::Path, status, "")).collect::<Vec<_>>())
    }

    #[test]
    fn a_failure_outranks_everything_and_silence_never_passes() {
        assert_eq!(verdict(&[Status::Pass, Status::Inconclusive, Status::Fail]), Verdict::Fail);
        assert_eq!(verdict(&[Status::Pass, Status::Inconclusive]), Verdict::Incomplete);
        assert_eq!(verdict(&[Status::Pass, Status::Warn, Status::Skip]), Verdict::Pass);
        assert_eq!(verdict(&[Status::Pass, Status::Skip]), Verdict::Pass);
        assert_eq!(verdict(&[Status::Skip]), Verdict::Incomplete);
        assert_eq!(verdict(&[]), Verdict::Incomplete);
    }

    #[test]
    fn findings_with_one_message_become_one_and_failures_lead() {
        let about = |node, status, message| Finding::new(Check::LinkState, status, message).on_node(node);
        let merged = merge_alike(vec![
            about("n3", Status::Warn, "flapped"),
            about("n1", Status::Fail, "down"),
            about("n2", Status::Fail, "down"),
            about("n1", Status::Fail, "down"),
        ]);
        let summary: Vec<_> =
            merged.iter().map(|f| format!("{} {} {}", f.status, f.check, f.nodes.join(","))).collect();
        assert_eq!(summary, ["fail link-state n1,n2", "warn link-state n3"]);
    }
}
