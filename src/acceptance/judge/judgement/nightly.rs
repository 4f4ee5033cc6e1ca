//! What a record says of the runs before it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::acceptance::judge::finding::Verdict;
use crate::units::Gbps;

/// A planned node that was left alone on purpose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub node: String,
    pub reason: String,
    /// `None` when no stored run tested it.
    pub last_tested: Option<Timestamp>,
}

/// One run of a series. A node's figure is that of its slowest port and direction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrendPoint {
    pub started: Timestamp,
    pub verdict: Verdict,
    pub median_gbps: Gbps,
    pub lowest_gbps: Gbps,
    /// Only the nodes that the latest run has something against.
    pub nodes: BTreeMap<String, Gbps>,
}

/// In UTC, to the minute.
pub fn moment(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}
