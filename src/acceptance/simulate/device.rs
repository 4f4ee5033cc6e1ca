//! A simulated node, as its agent sees it.

use std::sync::Arc;
use std::time::Duration;

use super::Shared;
use super::cluster::PortIndex;
use super::facts::card_of;
use super::world::Running;
use crate::acceptance::model::facts::{CommandResult, NodeFacts};
use crate::acceptance::plan::Symptom;
use crate::acceptance::protocol::{Address, Cue, Endpoint, LinkQuery, Route, RunId, Side, Slot, TransferId};
use crate::acceptance::record::evidence::{Fault, FaultKind, Role};
use crate::acceptance::record::signal::PlugAnswer;
use crate::acceptance::traffic::timetable::Answers;
use crate::acceptance::traffic::{Connection, Device};
use crate::hosts::node::NodeId;
use crate::units::Bytes;

pub struct SimulatedDevice {
    pub node: NodeId,
    pub world: Shared,
}

impl Device for SimulatedDevice {
    fn claim(&mut self, _run: RunId) -> bool {
        true
    }

    fn give_up_claim(&mut self) {}

    fn probe(&mut self) -> NodeFacts {
        self.world.borrow().cluster.facts(self.node)
    }

    fn now(&self) -> Duration {
        self.world.borrow().present_time() + boot_time(self.node)
    }

    fn addresses(&self) -> Vec<Address> {
        Vec::new()
    }

    fn run(&mut self, _command: &str, _timeout: Duration, _most_output: Bytes) -> CommandResult {
        CommandResult::default()
    }

    fn read_links(&mut self, queries: &[LinkQuery], _sudo: bool) -> Vec<(Duration, PlugAnswer)> {
        let mut world = self.world.borrow_mut();
        let is_in_band = queries.iter().any(|query| matches!(query, LinkQuery::Switch { .. }));
        let takes = if is_in_band { world.mlxlink_takes } else { Duration::ZERO };
        world.busy_until = world.busy_until.max(world.now + takes);
        let answer = |query| PlugAnswer { tool: Some(world.mlxlink(self.node, query)), driver: None };
        queries.iter().map(|query| (takes, answer(query))).collect()
    }

    fn open(&mut self, id: TransferId, side: Side) -> Result<(Box<dyn Connection>, Endpoint), Fault> {
        let card = match &side.route {
            Route::Rdma(path) => card_of(&path.port.device).unwrap_or(0),
            Route::Tcp(_) => 0,
        };
        let port = self.world.borrow().cluster.port(self.node, card);
        if self.world.borrow().cluster.has(port, Symptom::NoLockedMemory) {
            return Err(Fault::new(FaultKind::Memlock, "could not create a queue pair: Cannot allocate memory"));
        }
        let connection = SimulatedConnection { id, node: self.node, side, ports: [port; 2], world: self.world.clone() };
        Ok((Box::new(connection), Endpoint { buffer: port as u64, ..Endpoint::default() }))
    }
}

/// No two nodes' clocks agree.
fn boot_time(node: NodeId) -> Duration {
    Duration::from_millis(7 * node.index() as u64)
}

struct SimulatedConnection {
    id: TransferId,
    node: NodeId,
    side: Side,
    /// By `Role`.
    ports: [PortIndex; 2],
    world: Shared,
}

impl SimulatedConnection {
    fn running(&self) -> Running {
        let Self { id, node: timer, ports, side: Side { ref route, traffic, .. }, .. } = *self;
        Running { id, timer, ports, traffic, is_tcp: matches!(route, Route::Tcp(_)), answers_at: Duration::ZERO }
    }
}

impl Connection for SimulatedConnection {
    fn connect(&mut self, peer: Endpoint) -> Result<(), Fault> {
        self.ports[self.side.role.other() as usize] = peer.buffer as PortIndex;
        Ok(())
    }

    fn cue(&mut self, cue: Cue) {
        match cue {
            _ if !self.side.is_timer() => {}
            Cue::Start => self.world.borrow_mut().start(self.running()),
            Cue::Time | Cue::Stop => self.world.borrow_mut().cue(self.id, self.node, cue),
        }
    }

    fn book(&mut self, slot: Slot, answers: &Arc<Answers>) {
        let [from, answers_at] = [slot.from, answers.due].map(|time| time.saturating_sub(boot_time(self.node)));
        self.world.borrow_mut().book(from, Running { answers_at, ..self.running() });
    }

    fn close(self: Box<Self>) -> bool {
        self.side.role == Role::Sink && self.world.borrow_mut().corrupted.remove(&self.id)
    }
}
