//! One transfer, as the controller follows it from opening to closing.

use std::time::Duration;

use super::session::Session;
use crate::acceptance::protocol::{Cue, Endpoint, LONGEST_PING_PONG, Pattern, Progress, Request, Side, TransferId};
use crate::acceptance::record::evidence::{FaultKind, Outcome, Reading, Role};
use crate::acceptance::schedule::Transfer;
use crate::hosts::node::NodeId;
use crate::units::Percent;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Opening,
    Opened,
    Connecting,
    Ready,
    Warming,
    Warm,
    Timing,
    Timed,
    Finishing,
    Done,
    /// A sink that takes part in the traffic stops and verifies first, while the source is still there.
    ClosingSink,
    Closing,
    Closed,
}

pub struct Live {
    id: TransferId,
    nodes: [NodeId; 2],
    pub phase: Phase,
    pub outcome: Outcome,
    /// How much of its data the sink checked as it came.
    pub checked: Option<Percent>,
    /// How much of its time the sender was away for.
    pub missed: Option<Percent>,
    timer: Role,
    pub needs_both_ends: bool,
    pattern: Pattern,
    endpoints: [Endpoint; 2],
    /// The ends that owe a reply, and when it should have come.
    owing: [bool; 2],
    due: Duration,
}

impl Live {
    pub fn open(
        id: TransferId,
        transfer: Transfer,
        audit: Option<Percent>,
        is_routine: bool,
        session: &mut Session,
    ) -> Self {
        let Transfer { nodes, routes: [from, to], traffic } = transfer;
        let seed = fastrand::u64(..);
        let sides = [(Role::Source, from), (Role::Sink, to)].map(|(role, route)| Side {
            role,
            route,
            traffic,
            seed,
            audit,
            is_routine,
        });
        let mut live = Self {
            timer: sides[0].route.timer(&traffic),
            needs_both_ends: sides[0].needs_both_ends(),
            pattern: traffic.pattern,
            nodes,
            ..Self::ended(id, Outcome::Void)
        };
        live.enter(Phase::Opening, &Role::BOTH, Duration::ZERO, session);
        for side in sides {
            live.tell(side.role, Request::Open(id, side), session);
        }
        live
    }

    /// One that needs no agent.
    pub fn ended(id: TransferId, outcome: Outcome) -> Self {
        Self {
            id,
            nodes: [NodeId(0); 2],
            phase: Phase::Closed,
            outcome,
            checked: None,
            missed: None,
            timer: Role::Source,
            needs_both_ends: false,
            pattern: Pattern::Stream { window: None, in_step: false },
            endpoints: Default::default(),
            owing: [false; 2],
            due: Duration::ZERO,
        }
    }

    fn enter(&mut self, phase: Phase, owing: &[Role], takes: Duration, session: &Session) {
        self.phase = phase;
        self.owing = Role::BOTH.map(|role| owing.contains(&role));
        self.due = session.now() + takes;
    }

    fn rest_in(&mut self, phase: Phase) {
        (self.phase, self.owing) = (phase, [false; 2]);
    }

    fn rest_once_all_answered(&mut self, answered: Role, phase: Phase) {
        self.owing[answered as usize] = false;
        if self.owing == [false; 2] {
            self.phase = phase;
        }
    }

    fn tell(&self, role: Role, request: Request, session: &mut Session) {
        session.send(self.nodes[role as usize], request);
    }

    /// Moves on from a phase in which it waits for the rest of its round.
    pub fn proceed(&mut self, session: &mut Session) {
        let (in_step, takes) = match self.pattern {
            Pattern::Stream { window, in_step } => (in_step, window.unwrap_or_default()),
            Pattern::PingPong { .. } => (false, LONGEST_PING_PONG),
        };
        let (cue, phase) = match self.phase {
            Phase::Ready => (Cue::Start, if in_step { Phase::Warming } else { Phase::Finishing }),
            Phase::Warm => (Cue::Time, Phase::Timing),
            Phase::Timed => (Cue::Stop, Phase::Finishing),
            _ => return,
        };
        if cue == Cue::Start && self.needs_both_ends {
            self.tell(self.timer.other(), Request::Cue(self.id, cue), session);
        }
        self.tell(self.timer, Request::Cue(self.id, cue), session);
        self.enter(phase, &[self.timer], takes, session);
    }

    /// In place of `proceed`. Gives the node that is to be told its slot, and will answer within `takes`.
    pub fn book(&mut self, takes: Duration, session: &Session) -> Option<(NodeId, TransferId)> {
        (self.phase == Phase::Ready).then(|| {
            self.enter(Phase::Finishing, &[self.timer], takes, session);
            (self.nodes[self.timer as usize], self.id)
        })
    }

    pub fn close_if_done(&mut self, session: &mut Session) {
        match self.phase {
            Phase::Done if self.needs_both_ends => self.close(&[Role::Sink], Phase::ClosingSink, session),
            Phase::Done => self.close(&Role::BOTH, Phase::Closing, session),
            _ => {}
        }
    }

    fn close(&mut self, roles: &[Role], phase: Phase, session: &mut Session) {
        roles.iter().for_each(|&role| self.tell(role, Request::Close(self.id), session));
        self.enter(phase, roles, Duration::ZERO, session);
    }

    pub fn hear(&mut self, node: NodeId, progress: Progress, session: &mut Session) {
        let Some(role) = Role::BOTH.into_iter().find(|&role| self.nodes[role as usize] == node) else { return };
        let was_owed = self.owing[role as usize];
        match (self.phase, progress) {
            (phase, Progress::Failed(fault)) if phase < Phase::Done => self.end(Outcome::Failed { at: role, fault }),
            // Its payload was never verified.
            (Phase::ClosingSink | Phase::Closing, Progress::Failed(fault)) if fault.kind == FaultKind::Gpu => {
                self.outcome = Outcome::Failed { at: role, fault };
            }
            _ if !was_owed => {}
            (Phase::Opening, Progress::Opened(endpoint)) => {
                self.endpoints[role as usize] = endpoint;
                self.rest_once_all_answered(role, Phase::Opened);
            }
            // Nothing is sent until both ends can receive.
            (Phase::Connecting, Progress::Connected) => self.rest_once_all_answered(role, Phase::Ready),
            (Phase::Warming, Progress::Warm) => self.rest_in(Phase::Warm),
            (Phase::Timing, Progress::Timed) => self.rest_in(Phase::Timed),
            (_, Progress::Missed(share)) => self.missed = Some(share),
            (Phase::Finishing, Progress::Done(reading)) => self.end(Outcome::Read { reading, corrupt: false }),
            (Phase::ClosingSink | Phase::Closing, Progress::Closed { corrupt: was_corrupt }) => {
                if let Outcome::Read { corrupt, .. } = &mut self.outcome {
                    *corrupt |= was_corrupt;
                }
                match self.phase {
                    Phase::ClosingSink => self.close(&[Role::Source], Phase::Closing, session),
                    _ => self.rest_once_all_answered(role, Phase::Closed),
                }
            }
            (Phase::ClosingSink, Progress::Audited(audit)) => {
                if let Outcome::Read { reading: Reading::Rate { rate, .. }, .. } = self.outcome {
                    self.checked = Some(audit.share_of(rate));
                }
            }
            // A late reply, from before its partner failed.
            _ => {}
        }
    }

    pub fn connect_if_open(&mut self, session: &mut Session) {
        if self.phase == Phase::Opened {
            for (role, endpoint) in Role::BOTH.into_iter().zip(std::mem::take(&mut self.endpoints)) {
                self.tell(role.other(), Request::Connect(self.id, endpoint), session);
            }
            self.enter(Phase::Connecting, &Role::BOTH, Duration::ZERO, session);
        }
    }

    fn end(&mut self, outcome: Outcome) {
        self.outcome = outcome;
        self.rest_in(Phase::Done);
    }

    /// Whatever a transfer saw while one of its agents was dying says nothing of the other.
    pub fn abandon_if_orphaned(&mut self, session: &mut Session) {
        if self.phase != Phase::Closed && !self.nodes.iter().all(|&node| session.is_present(node)) {
            Role::BOTH.into_iter().for_each(|role| self.tell(role, Request::Close(self.id), session));
            self.outcome = Outcome::Void;
            self.rest_in(Phase::Closed);
        }
    }

    /// The nodes whose reply should have come by `time`.
    pub fn overdue(&self, time: Duration) -> impl Iterator<Item = NodeId> {
        self.nodes.into_iter().zip(self.owing).filter_map(move |(node, owes)| (owes && time > self.due).then_some(node))
    }

    /// Whether the reply that it waits for takes no traffic, so that a delay is the agent's own.
    pub fn is_in_dialogue(&self) -> bool {
        matches!(self.phase, Phase::Opening | Phase::Connecting | Phase::Closing)
    }
}
