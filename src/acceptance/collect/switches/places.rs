//! Finds a machine on which the tools show a run's fabric, and reads the fabric from there.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use itertools::Itertools;

use super::diags::{Agents, Diags, Shell, StandIn};
use super::live::{Patience, Tools};
use crate::acceptance::model::Scope;
use crate::acceptance::model::facts::LinkLayer;
use crate::acceptance::model::inventory::FabricPort;
use crate::acceptance::model::topology::Capture;
use crate::acceptance::plan::workload::SwitchRequest;
use crate::acceptance::record::switches::{Cause, Live, ToolError};
use crate::remote::transport::{Ssh, SshOptions};

/// What a tool gets when the plan did not ask for it. It grows with the run, whose own time does too.
const LEAST_PATIENCE: Duration = Duration::from_secs(4);
const PATIENCE_PER_PORT: Duration = Duration::from_millis(20);

/// How a run gets to the tools, besides through its agents.
pub enum Access<'a> {
    Ssh(&'a SshOptions),
    StandIn(Rc<dyn StandIn>),
}

pub fn before_run(
    request: &SwitchRequest,
    scope: Scope<'_>,
    access: Option<Access<'_>>,
    agents: &mut dyn Agents,
) -> Result<(Tools, Live), ToolError> {
    let no_switches =
        || ToolError::nothing_to_ask("a simulation has no switches", "give simulate.spines or fabric.capture");
    let access = &access.ok_or_else(no_switches)?;
    let facts = |port: &FabricPort| port.facts(scope.nodes).1;
    let ports = scope.ports.iter().filter(|port| facts(port).link_layer == LinkLayer::InfiniBand).collect_vec();
    let each = LEAST_PATIENCE + PATIENCE_PER_PORT * ports.len() as u32;
    let patience = if request.is_required { Patience::FULL } else { Patience { each, in_all: each * 2 } };
    let mut errors: Vec<ToolError> = Vec::new();
    for shell in shells(request, &ports, access) {
        let is_local = matches!(shell, Shell::Local);
        // What was too slow on one node would be on the next.
        if !is_local && errors.iter().any(|error| error.cause == Cause::CutOff) {
            continue;
        }
        let diags = Diags { shell, sudo: request.settings.sudo };
        let own = ports.iter().filter(|port| !is_local && port.name.node == diags.place());
        let own = own.map(|port| (port.name.local(), facts(port).guid())).collect_vec();
        let (mut tools, mut live) = match Tools::sweep(diags, &own, patience, agents) {
            Ok(found) => found,
            Err(error) => {
                errors.push(error);
                continue;
            }
        };
        let lids = tested_lids(&live, scope);
        if lids.is_none() && request.settings.node.is_none() {
            let message = format!("the sweep from {} shows none of the tested ports", live.place);
            errors.push(ToolError::new(Cause::Failed, message, "set fabric.node to a machine that can manage them"));
            continue;
        }
        live.tables = lids.map(|lids| tools.tables(lids, agents));
        live.counters.push(tools.counters(true, agents));
        live.managers = tools.managers(agents);
        return Ok((tools, live));
    }
    let no_port = || ToolError::nothing_to_ask("no tested port is InfiniBand", "use `fabric: auto`, or topology_conf");
    Err(errors.into_iter().next().unwrap_or_else(no_port))
}

/// Where to try, in turn.
fn shells(request: &SwitchRequest, ports: &[&FabricPort], access: &Access<'_>) -> Vec<Shell> {
    // The first node may be the faulty one.
    let ends = ports.first().into_iter().chain(ports.last()).unique_by(|port| port.node);
    let ssh = match access {
        Access::Ssh(ssh) => ssh,
        Access::StandIn(tools) => {
            return ends.map(|port| Shell::StandIn(tools.clone(), port.name.node.clone())).collect();
        }
    };
    match &request.settings.node {
        Some(node) if node == "localhost" => return vec![Shell::Local],
        Some(node) => return vec![Shell::Ssh(Ssh::new(ssh), node.clone())],
        None => {}
    }
    let on_node = |port: &&FabricPort| Shell::Agent(port.node, port.name.node.clone());
    ends.map(on_node).chain((!ports.is_empty() && !request.settings.sudo).then_some(Shell::Local)).collect()
}

/// `None` when the sweep is of another fabric.
fn tested_lids(live: &Live, scope: Scope<'_>) -> Option<RangeInclusive<u16>> {
    let guids: HashSet<_> = scope.ports.iter().filter_map(|port| port.facts(scope.nodes).1.guid()).collect();
    let topology = Capture::parse(&live.sweep.stdout).ok()?.topology;
    let ends = topology.host_exits().map(|hop| topology.near(hop)).filter(|end| guids.contains(&end.guid));
    ends.map(|end| end.lid).minmax().into_option().map(|(first, last)| first..=last)
}
