//! A plan's simulation, with the names in its faults worked out.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;

use super::names::{self, nearest};
use super::wiring::Wiring;
use crate::acceptance::collect::fabric_files::FileError;
use crate::acceptance::model::topology::Hop;
use crate::acceptance::plan::{Hostlists, OneOrMany, PlantedFault, Simulation, Symptom};
use crate::hosts::hostset;
use crate::hosts::hostset::sorted_set;
use crate::hosts::node::NodeId;
use crate::hosts::targets::{self, TargetError};

#[derive(Debug, thiserror::Error)]
pub enum ScenarioError {
    #[error(transparent)]
    Nodes(#[from] TargetError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("simulate: {0}")]
    Refused(String),
}

pub struct Scenario {
    pub settings: Simulation,
    pub names: Vec<String>,
    pub faults: Vec<Planted>,
    /// `None` where no switch can be seen.
    pub(super) wiring: Option<Arc<Wiring>>,
}

#[derive(Clone)]
pub struct Planted {
    pub fault: PlantedFault,
    pub nodes: Vec<NodeId>,
    pub to: Vec<NodeId>,
    /// The cables between switches that it is in, each as it leaves the switch that was named first.
    pub hops: Vec<Hop>,
}

impl Scenario {
    /// `names` are the run's nodes, and `listed` the plan's. All of the plan's are cabled, so that a run of a few of
    /// them sees the same switches. A fault of a node that is not in the run has no effect.
    pub fn new(
        settings: &Simulation,
        names: &[String],
        listed: &[String],
        directory: &Path,
    ) -> Result<Self, ScenarioError> {
        let resolve = |list: &Hostlists| targets::resolve(list, &[""; 0], directory);
        let wiring = match &settings.capture {
            Some(capture) => Some(Wiring::captured(capture, settings.routes.as_deref(), directory)?),
            None if settings.has_switches() => {
                let swaps = settings.faults.iter().filter(|fault| fault.symptom == Some(Symptom::SwappedRails));
                let swapped: HashSet<_> = swaps.map(|fault| resolve(&fault.nodes)).flatten_ok().try_collect()?;
                let hosts = listed.iter().chain(names).unique().cloned().collect_vec();
                Some(Wiring::fat_tree(settings, &hosts, &swapped)?)
            }
            None => None,
        };
        let stranger = |names: &[String]| {
            let hosts = &wiring.as_ref()?.hosts;
            let name = names.iter().find(|name| !hosts.contains_key(*name))?;
            Some(format!("the fabric has no node {name}{}", nearest(name, hosts.keys())))
        };
        if let Some(why) = stranger(names) {
            return Err(ScenarioError::Refused(why));
        }

        let ids: HashMap<&String, NodeId> = names.iter().zip((0..).map(NodeId)).collect();
        let plant = |(number, fault): (usize, &PlantedFault)| {
            let refuse = |why| ScenarioError::Refused(format!("fault {number}: {why}"));
            let in_run = |list| {
                let names = resolve(list)?;
                let ids = names.iter().filter_map(|name| ids.get(name).copied()).collect();
                stranger(&names).map_or(Ok(ids), |why| Err(refuse(why)))
            };
            let hops = wiring.as_ref().map_or(Ok(Vec::new()), |wiring| names::hops(wiring, fault)).map_err(refuse)?;
            Ok(Planted { fault: fault.clone(), nodes: in_run(&fault.nodes)?, to: in_run(&fault.to)?, hops })
        };
        let faults = (1..).zip(&settings.faults).map(plant).collect::<Result<_, ScenarioError>>()?;
        Ok(Self { settings: settings.clone(), names: names.to_vec(), faults, wiring: wiring.map(Arc::new) })
    }

    /// The hosts that a simulation's capture names, if it has one. They are the nodes of a plan that lists none.
    pub fn captured_hosts(settings: &Simulation, directory: &Path) -> Result<Hostlists, ScenarioError> {
        let Some(capture) = &settings.capture else { return Ok(Hostlists::default()) };
        let hosts = sorted_set(Wiring::captured(capture, None, directory)?.hosts.into_keys().collect());
        let plain = hosts.iter().filter(|host| hostset::check_name(host).is_ok());
        Ok(OneOrMany(plain.filter_map(|host| host.parse().ok()).collect()))
    }
}
