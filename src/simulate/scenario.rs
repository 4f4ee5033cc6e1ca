//! A plan's simulation, with the names in its faults worked out.

use std::collections::HashMap;
use std::path::Path;

use crate::node::NodeId;
use crate::plan::{Hostlists, PlantedFault, Simulation};
use crate::targets::{self, TargetError};

pub struct Scenario {
    pub settings: Simulation,
    pub names: Vec<String>,
    pub faults: Vec<Planted>,
}

#[derive(Clone)]
pub struct Planted {
    pub fault: PlantedFault,
    pub nodes: Vec<NodeId>,
    pub to: Vec<NodeId>,
}

impl Scenario {
    /// A fault of a node that is not in the run has no effect.
    pub fn new(settings: &Simulation, names: &[String], directory: &Path) -> Result<Self, TargetError> {
        let ids: HashMap<&String, NodeId> = names.iter().zip((0..).map(NodeId)).collect();
        let resolve = |list: &Hostlists| {
            let names = targets::resolve(list, &[""; 0], directory)?;
            Ok::<_, TargetError>(names.iter().filter_map(|name| ids.get(name).copied()).collect())
        };
        let plant = |fault: &PlantedFault| {
            Ok(Planted { fault: fault.clone(), nodes: resolve(&fault.nodes)?, to: resolve(&fault.to)? })
        };
        let faults = settings.faults.iter().map(plant).collect::<Result<_, TargetError>>()?;
        Ok(Self { settings: settings.clone(), names: names.to_vec(), faults })
    }
}
