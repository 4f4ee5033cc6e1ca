//! The measuring agent: a state machine above a device. It measures and never judges.

mod audit;
mod claim;
mod command;
pub mod gpu;
mod hardware;
pub mod meter;
mod ping_pong;
mod rdma;
mod spares;
mod stream;
mod tcp;
pub mod timetable;
mod trace;
#[allow(unsafe_code)]
pub mod verbs;
mod walk;
mod window;
mod worker;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use timetable::Answers;

use crate::acceptance::model::facts::{CommandResult, NodeFacts};
use crate::acceptance::protocol::{
    Address, Cue, Endpoint, LinkQuery, Progress, Reply, Request, RunId, Side, Slot, TransferId, WalkStep, Walked,
};
use crate::acceptance::record::evidence::{Fault, FaultKind};
use crate::acceptance::record::signal::PlugAnswer;
use crate::remote::agent::channel::Channel;
use crate::remote::frame;
use crate::units::Bytes;

/// What a node measures with: its real adapters and sockets, or simulated ones.
pub trait Device {
    /// False while another run measures on the node.
    fn claim(&mut self, run: RunId) -> bool;

    fn give_up_claim(&mut self);

    fn probe(&mut self) -> NodeFacts;

    /// What trying the GPUs finds is in every later probe too.
    fn first_probe(&mut self, _tries_gpus: bool) -> NodeFacts {
        self.probe()
    }

    /// Gives the request back, unless a process that holds a GPU is to answer it.
    fn pass_to_gpu(&mut self, request: Request) -> Option<Request> {
        Some(request)
    }

    /// The clock that its slots go by.
    fn now(&self) -> Duration {
        timetable::now()
    }
    fn addresses(&self) -> Vec<Address>;

    fn run(&mut self, command: &str, timeout: Duration, most_output: Bytes) -> CommandResult;

    fn read_links(&mut self, queries: &[LinkQuery], sudo: bool) -> Vec<(Duration, PlugAnswer)>;

    fn open(&mut self, id: TransferId, side: Side) -> Result<(Box<dyn Connection>, Endpoint), Fault>;
    fn walk(&mut self, _step: WalkStep) -> Result<Walked, Fault> {
        Err(Fault::new(FaultKind::Setup, "it has no RoCE port"))
    }
}

/// One end of a transfer. Once started, it reports its progress by itself.
pub trait Connection {
    fn connect(&mut self, peer: Endpoint) -> Result<(), Fault>;

    fn cue(&mut self, cue: Cue);
    /// In place of `Cue::Start`.
    fn book(&mut self, slot: Slot, answers: &Arc<Answers>);

    /// Ends any traffic, and tells whether what arrived differs from what was sent.
    fn close(self: Box<Self>) -> bool;
}

pub struct Agent<D> {
    device: D,
    connections: BTreeMap<TransferId, Box<dyn Connection>>,
    /// The pieces of a command's output that are yet to be asked for, last first.
    unsent: Vec<String>,
}

impl<D: Device> Agent<D> {
    pub fn new(device: D) -> Self {
        Self { device, connections: BTreeMap::new(), unsent: Vec::new() }
    }

    /// Carries out a frame of requests, and gives the frame of replies if there are any.
    pub fn answer(&mut self, requests: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let requests: Vec<Request> = frame::decode(requests).map_err(io::Error::other)?;
        let replies: Vec<Reply> = requests.into_iter().filter_map(|request| self.handle(request)).collect();
        Ok((!replies.is_empty()).then(|| frame::encode(&replies)))
    }

    fn handle(&mut self, request: Request) -> Option<Reply> {
        Some(match self.device.pass_to_gpu(request)? {
            Request::Claim(run) => Reply::Claimed(self.device.claim(run)),
            Request::GiveUpClaim => {
                self.device.give_up_claim();
                return None;
            }
            Request::Probe => Reply::Facts(Box::new(self.device.probe())),
            Request::FirstProbe { tries_gpus } => Reply::Facts(Box::new(self.device.first_probe(tries_gpus))),
            Request::ReleaseGpus => Reply::GpusReleased,
            Request::ListAddresses => Reply::Addresses(self.device.addresses()),
            Request::Run { command, timeout, most_output } => {
                let mut result = self.device.run(&command, timeout, most_output);
                self.unsent = command::split_off_pieces(&mut result.output);
                Reply::Ran(result, self.unsent.len())
            }
            Request::MoreOutput => Reply::Output(self.unsent.pop().unwrap_or_default()),
            Request::ReadLinks { queries, sudo } => Reply::Links(self.device.read_links(&queries, sudo)),
            Request::Walk(step) => Reply::Walked(self.device.walk(*step)),
            Request::Open(id, side) => Reply::Transfer(id, self.open(id, side)),
            Request::Connect(id, peer) => {
                let connected = self.connections.get_mut(&id)?.connect(peer);
                Reply::Transfer(id, connected.map_or_else(Progress::Failed, |()| Progress::Connected))
            }
            Request::Cue(id, cue) => {
                self.connections.get_mut(&id)?.cue(cue);
                return None;
            }
            Request::Timetable(slots) => {
                let answers = Arc::new(Answers::due_at(slots.iter().map(|(_, slot)| slot.until).max()?));
                for (id, slot) in slots {
                    self.connections.get_mut(&id).into_iter().for_each(|end| end.book(slot, &answers));
                }
                return None;
            }
            Request::Clock(asked) => Reply::Clock { asked, shown: self.device.now() },
            Request::Close(id) => {
                let corrupt = self.connections.remove(&id).is_some_and(Connection::close);
                Reply::Transfer(id, Progress::Closed { corrupt })
            }
        })
    }

    fn open(&mut self, id: TransferId, side: Side) -> Progress {
        match self.device.open(id, side) {
            Ok((connection, endpoint)) => {
                self.connections.insert(id, connection);
                Progress::Opened(endpoint)
            }
            Err(fault) => Progress::Failed(fault),
        }
    }
}

/// Answers the controller on stdin and stdout until it goes away.
pub fn serve() -> io::Result<()> {
    let channel = Channel::open()?;
    let sender = channel.sender();
    let reports = sender.clone();
    let report = move |reply: Reply| reports.send(&frame::encode(&vec![reply]));
    let mut agent = Agent::new(hardware::Hardware::new(Arc::new(report)));
    // The channel closes by itself when heartbeats stop, so this wait needs no meaning of its own.
    while let Ok(received) = channel.recv(Duration::from_secs(3600)) {
        if let Some(replies) = received.map(|requests| agent.answer(&requests)).transpose()?.flatten() {
            sender.send(&replies);
        }
    }
    // The kernel frees its queues and memory in one go, which is quicker than a call for each.
    std::mem::forget(agent);
    Ok(())
}

/// What a transfer's source sends and its sink expects.
fn payload(side: &Side) -> Vec<u8> {
    let mut bytes = vec![0; side.traffic.size.0 as usize];
    fastrand::Rng::with_seed(side.seed).fill(&mut bytes);
    bytes
}
