//! The inventory of cables, with what was measured at each end.

use serde::{Deserialize, Serialize};

use crate::acceptance::judge::finding::Part;
use crate::acceptance::model::signal::Label;
use crate::hosts::node::PortName;
use crate::units::{Ber, Dbm};

/// One end of a cable. The counts and rates are of the run's own interval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlugRecord {
    /// Such as `node004 mlx5_0:1` or `leaf2 port 35`.
    pub at: String,
    /// The same for both ends.
    pub part: Part,
    /// The node's port, where the cable has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<PortName>,
    pub cable: Option<Label>,
    pub seconds: Option<f64>,
    pub raw_errors: Option<u64>,
    pub raw_ber: Option<Ber>,
    /// Left after correction.
    pub errors: Option<u64>,
    /// The rate after correction is below this, at 95% confidence.
    pub ber_below: Option<Ber>,
    /// By lane. Copper has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub received_dbm: Vec<Dbm>,
}
