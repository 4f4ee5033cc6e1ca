//! The cluster as the probe found it, the endpoints of a test on it, and the parts that a flow crosses.

mod cover;
mod field;
mod pairs;
mod path;

use std::sync::Arc;

pub use field::{Endpoint, EndpointId, Field, Flow};
#[cfg(test)]
pub use pairs::all_pairs;
pub use pairs::ring;
pub use path::{Element, Site};

use crate::facts::Node;
use crate::inventory::{FabricPort, Inventory};
use crate::plan::{NodePlan, Plan};
use crate::protocol::measure::Address;
use crate::topology::Switches;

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
