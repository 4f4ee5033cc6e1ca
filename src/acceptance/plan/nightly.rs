//! The sections of a plan that runs again and again: its history, its known faults, and what it may disturb.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::NameOf;
use super::{Count, Hostlists, OneOrMany, is_default};
use crate::acceptance::judge::finding::{Check, Code};
use crate::units::{Percent, Rate, Span, serde_as_text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "settings such as {dir: runs, keep: 400}")]
pub struct History {
    /// Where each run's record is stored.
    pub dir: Option<PathBuf>,
    /// How many runs to keep. Left out, it is 400.
    pub keep: Option<Count<100_000>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "settings such as {baseline: accepted.json, tolerance: 3%}")]
pub struct Regression {
    /// A record, or a run in the history. Left out, the history's runs stand in.
    pub baseline: Option<PathBuf>,
    /// The least fall that counts. A noisy port is allowed more. Left out, it is 3%.
    pub tolerance: Option<Percent>,
    /// Runs before this day set no standard, which is how a lower level, or something that has gone, is accepted.
    pub since: Option<Day>,
    /// A changed fact, such as new firmware, fails its one run instead of warning.
    pub fail_on_change: bool,
}

/// A known failure that is to be a warning for a while.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a waiver with `nodes`, `check` or `code`, `reason` and `expires`")]
pub struct Waiver {
    /// Whose failure is waived. Left out, `matching` has to name the part.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nodes: Hostlists,
    /// The checks whose failures are waived, other than those worse than a slow part.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "OneOrMany<NameOf<Check>>")]
    pub check: OneOrMany<Check>,
    /// The kinds of failure that are waived, such as `port.gone`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "OneOrMany<NameOf<Code>>")]
    pub code: OneOrMany<Code>,
    /// The parts that are waived: a port, a group of nodes, a pair, a cable, or any part's id.
    #[serde(default, skip_serializing_if = "is_default")]
    pub matching: String,
    /// Shown in the report.
    pub reason: String,
    /// The last day on which it holds.
    pub expires: Day,
}

impl Waiver {
    /// Why it cannot be used, if it cannot.
    pub fn flaw(&self) -> Option<&'static str> {
        if self.reason.trim().is_empty() {
            Some("needs a `reason`")
        } else if self.check.is_empty() && self.code.iter().all(|&code| code == Code::Unrecorded) {
            Some("needs a `check` or a `code`")
        } else if self.nodes.is_empty() && self.matching.trim().is_empty() && self.code.is_empty() {
            Some("needs `nodes`, or `matching` with the name of a part")
        } else {
            None
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "limits such as {time_budget: 10min, flows_at_once: 16}")]
pub struct Limits {
    /// The time for traffic. Tests of all pairs shrink to a sample to meet it.
    pub time_budget: Option<Span>,
    /// The most pairs that run at once.
    pub flows_at_once: Option<Count<1_000_000>>,
    /// A node with a port that already carries more than this is left alone.
    pub skip_busy_above: Option<Rate>,
    /// How long to wait while another run measures on some of the nodes. Left out, it is 10 min.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_for_other_runs: Option<Span>,
}

/// Take the nodes that Slurm has idle, and hold them for the run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "settings such as {partition: compute, time: 30min}, or {}")]
pub struct Allocate {
    /// The Slurm partition to ask.
    pub partition: Option<String>,
    /// How long to hold the nodes. Left out, it is 1 h.
    pub time: Option<Span>,
    /// Further options of `salloc`.
    pub options: OneOrMany<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Day(pub jiff::civil::Date);

impl FromStr for Day {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.trim().parse().map(Self).map_err(|_| format!("\"{text}\" is not a date written as YYYY-MM-DD"))
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(Day, "a date such as 2027-01-15");
