//! The cluster as the probe found it, the endpoints of a test on it, and the parts that a flow crosses.

pub mod addressing;
pub mod ceiling;
mod cover;
pub mod facts;
mod field;
mod gpu_field;
pub mod inventory;
mod pairs;
mod part;
mod path;
pub mod signal;
pub mod topology;

use std::sync::Arc;

use facts::Node;
pub use field::{Endpoint, EndpointId, Field, Flow};
pub use gpu_field::gpu_terminal;
use inventory::{FabricPort, Inventory};
#[cfg(test)]
pub use pairs::all_pairs;
pub use pairs::ring;
pub use part::{Part, PartKind};
pub use path::{Element, Site};
use topology::Switches;

use crate::acceptance::plan::{NodePlan, Plan};
use crate::acceptance::protocol::Address;

/// Lists by node are indexed by `NodeId`.
pub struct Cluster {
    pub plan: Plan,
    pub wanted: Vec<NodePlan>,
    pub nodes: Vec<Node>,
    pub inventory: Inventory,
    pub switches: Arc<Switches>,
    /// Asked for only when a test runs between addresses.
    pub addresses: Vec<Vec<Address>>,
}

impl Cluster {
    pub fn scope(&self) -> Scope<'_> {
        Scope { nodes: &self.nodes, wanted: &self.wanted, ports: &self.inventory.ports }
    }
}

/// What is needed of a cluster to find its switches.
#[derive(Clone, Copy)]
pub struct Scope<'r> {
    pub nodes: &'r [Node],
    /// What the plan says of each node.
    pub wanted: &'r [NodePlan],
    pub ports: &'r [FabricPort],
}
