//! How nodes and their ports are referred to.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A node's position in the list that a run or job was started with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub u32);

impl NodeId {
    pub fn at(index: usize) -> Self {
        Self(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A port as its own node names it, written `mlx5_0:1`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LocalPort {
    pub device: String,
    pub port: u8,
}

impl fmt::Display for LocalPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.device, self.port)
    }
}

/// A port anywhere in the cluster, written `node004 mlx5_0:1`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PortName {
    pub node: String,
    pub device: String,
    pub port: u8,
}

impl PortName {
    pub fn local(&self) -> LocalPort {
        LocalPort { device: self.device.clone(), port: self.port }
    }
}

impl fmt::Display for PortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}:{}", self.node, self.device, self.port)
    }
}
