//! Learns about the switches, live or from files: by itself for `fabric`, and around a run.
//!
//! `collect` runs the tools and reads the files, and gives what is in `observed`. `judge` does no I/O, and turns that
//! into the map and the findings.

mod collect;
mod judge;
mod observed;

use std::path::Path;
use std::sync::Arc;

pub use collect::{Access, Agents, Shell, files, inspect};
pub use judge::{Closing, Inspection};
pub use observed::Files;

use self::collect::Tools;
use self::judge::Opening;
use self::observed::{Live, ToolError};
use crate::fabric_files::FileError;
use crate::facts::Node;
use crate::finding::Finding;
use crate::inventory::FabricPort;
use crate::judgement::Measurement;
use crate::plan::{Fabric, FabricKey, NodePlan, Plan, Simulation};
use crate::topology::Switches;

/// What a plan wants to know of the switches.
pub struct Request {
    settings: Fabric,
    /// The plan asks for them, so the run is incomplete without them.
    is_required: bool,
    /// Whether a test asks for `pairs: cover`.
    covers: bool,
}

/// A request with the files that it names. They are read before any node is touched.
pub struct Saved {
    request: Request,
    files: Files,
}

impl Saved {
    /// `None` when the plan does not look at the switches. `dir` is the plan's directory.
    pub fn load(plan: &Plan, covers: bool, dir: &Path) -> Result<Option<Self>, FileError> {
        let has_made_switches = plan.simulate.as_ref().is_some_and(Simulation::has_switches);
        let (settings, is_required) = match &plan.fabric {
            Some(FabricKey::On(settings)) => (settings.clone(), true),
            Some(FabricKey::Off) => return Ok(None),
            None if plan.tests.is_some() && !covers && !has_made_switches => return Ok(None),
            Some(FabricKey::Auto) | None => (Fabric::default(), covers),
        };
        let in_dir = |path: &Option<_>| path.as_ref().map(|path| dir.join(".").join(path));
        let Fabric { capture, routes, cables, topology_conf, .. } = &settings;
        let paths = [capture, routes, cables, topology_conf].map(in_dir);
        let [capture, routes, cables, topology_conf] = paths.each_ref().map(Option::as_deref);
        let files = files::read(files::Paths { capture, routes, cables, topology_conf })?;
        Ok(Some(Self { request: Request { settings, is_required, covers }, files }))
    }
}

/// The run that is being surveyed.
#[derive(Clone, Copy)]
pub struct Scope<'r> {
    pub nodes: &'r [Node],
    /// What the plan says of each node.
    pub wanted: &'r [NodePlan],
    pub ports: &'r [FabricPort],
}

/// The switches, as far as a run can see them.
pub struct Survey {
    /// The tools that worked, and what they have printed so far.
    live: Option<(Tools, Live)>,
    opening: Opening,
}

impl Survey {
    /// `access` is `None` in a simulation that has no switches.
    pub fn open(saved: &Saved, scope: Scope<'_>, access: Option<Access<'_>>, agents: &mut dyn Agents) -> Self {
        let Saved { request, files } = saved;
        let found = request.settings.is_live().then(|| {
            let access = access.ok_or_else(|| {
                ToolError::nothing_to_ask("a simulation has no switches", "give simulate.spines or fabric.capture")
            })?;
            collect::before_run(request, scope, &access, agents)
        });
        let live = found.as_ref().map(|found| found.as_ref().map(|(_, live)| live));
        Self { opening: Opening::judge(request, files, live, scope), live: found.and_then(Result::ok) }
    }

    pub fn switches(&self) -> Arc<Switches> {
        self.opening.switches()
    }

    /// Reads the switches' counters again, once the traffic is over.
    pub fn read_counters(&mut self, agents: &mut dyn Agents) {
        if let Some((tools, live)) = &mut self.live {
            tools.read_counters_again(live, agents);
        }
    }

    /// Adds its own findings, and tells the others where to look.
    pub fn close(mut self, ports: &[FabricPort], measurements: &[Measurement], findings: &mut Vec<Finding>) -> Closing {
        let positions = crate::judgement::PortPositions::among(ports.iter().map(|port| &port.name));
        let moved = |flow: &Measurement| {
            let bytes = flow.gbps?.0 * f64::from(flow.window_ms?) * 1e6 / 8.0;
            Some((positions.of(flow)?.into(), crate::units::Bytes(bytes as u64)))
        };
        let carried: Vec<_> = measurements.iter().filter_map(moved).collect();
        self.opening.learn_routing(self.live.as_ref().map(|(_, live)| live), &carried);
        let closing = self.opening.close(self.live.as_ref().map(|(_, live)| live), ports, measurements, findings);
        *findings = crate::finding::merge_alike(std::mem::take(findings));
        closing
    }
}
