//! The cluster as the probe found it, the endpoints of a test on it, and the parts that a flow crosses.

pub mod addressing;
pub mod ceiling;
mod cover;
pub mod facts;
mod field;
pub mod inventory;
mod pairs;
mod path;
pub mod topology;

use std::sync::Arc;

pub use field::{Endpoint, EndpointId, Field, Flow};
#[cfg(test)]
pub use pairs::all_pairs;
pub use pairs::ring;
pub use path::{Element, Site};

use crate::acceptance::model::facts::Node;
use crate::acceptance::model::inventory::{FabricPort, Inventory};
use crate::acceptance::model::topology::Switches;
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
