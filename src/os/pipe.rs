//! A command's two outputs.

use serde::{Deserialize, Serialize};

/// In the order of SSH's stream ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Pipe {
    Stdout,
    Stderr,
}

impl Pipe {
    pub const BOTH: [Self; 2] = [Self::Stdout, Self::Stderr];
}
