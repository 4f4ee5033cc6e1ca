//! What agents measured, before anyone judges it.

use serde::{Deserialize, Serialize};

/// How data crosses a queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Write,
    Read,
    Send,
}
