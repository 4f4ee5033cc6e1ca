//! What the controller and a measuring agent say to each other. A frame holds a list of these.
//!
//! A transfer goes `Open`, `Connect`, `Cue::Start`, `Close` at both of its ends. One request configures both, so they
//! cannot disagree. In place of the cue, a `Timetable` starts many rounds by the agent's own clock.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::acceptance::model::Label;
use crate::acceptance::model::facts::{CommandResult, GpuName, NodeFacts};
use crate::acceptance::model::signal::Numbering;
use crate::acceptance::model::topology::PortNumber;
use crate::acceptance::record::evidence::{Fault, Memory, Operation, Reading, Role};
use crate::acceptance::record::paths::{Passage, Routers};
use crate::acceptance::record::signal::PlugAnswer;
use crate::hosts::node::LocalPort;
use crate::units::{Bytes, Gbps, Mtu, Percent};

pub const SHORTEST_WINDOW: Duration = Duration::from_millis(20);

/// A stream runs this long before its window opens.
pub const WARM_UP: Duration = Duration::from_micros(500);
/// The word that starts an agent in this role.
pub const ROLE: &str = "measure";

/// mlxlink takes about a second on a card, and longer in band.
pub const LONGEST_LINK_READING: Duration = Duration::from_secs(15);

/// No step of the walk takes longer.
pub const LONGEST_WALK_STEP: Duration = Duration::from_secs(60);
/// A latency test on a slow path ends after this long, with the samples that it has.
pub const LONGEST_PING_PONG: Duration = Duration::from_secs(2);

/// A command's output comes in pieces of about this size, since all of it may not fit in a frame.
pub const OUTPUT_PIECE: Bytes = Bytes::mib(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TransferId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunId(pub u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::AsRefStr)]
pub enum Request {
    Probe,
    /// As `Probe`, but what the agent read as it started will do if that is recent.
    FirstProbe {
        tries_gpus: bool,
    },
    /// Gives up every GPU, and is answered with `Reply::GpusReleased`.
    ReleaseGpus,
    ListAddresses,
    Run {
        command: String,
        timeout: Duration,
        most_output: Bytes,
    },
    /// The next piece of the last command's output.
    MoreOutput,
    Open(TransferId, Side),
    Connect(TransferId, Endpoint),
    Cue(TransferId, Cue),
    /// Starts each transfer in its slot, and is answered with one `Reply::Transfers` once all have ended.
    Timetable(Vec<(TransferId, Slot)>),
    Close(TransferId),
    /// Asks what the agent's clock shows, and says what ours does.
    Clock(Duration),
    /// Asks to be the only run that measures on the node, until the agent ends.
    Claim(RunId),
    GiveUpClaim,
    /// All at once.
    ReadLinks {
        queries: Vec<LinkQuery>,
        sudo: bool,
    },
    Walk(Box<WalkStep>),
}

/// When a transfer starts, and when its window has to end, by the agent's clock.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub from: Duration,
    pub until: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cue {
    Start,
    /// Every flow of a load test is running, so its window may open.
    Time,
    /// Every flow of a load test has closed its window.
    Stop,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    Facts(Box<NodeFacts>),
    Addresses(Vec<Address>),
    /// With the first piece of the output, and the number of pieces that follow.
    Ran(CommandResult, usize),
    Output(String),
    Transfer(TransferId, Progress),
    Transfers(Vec<(TransferId, Progress)>),
    Clock {
        asked: Duration,
        shown: Duration,
    },
    Claimed(bool),
    /// For each query, how long it took and what it gave.
    Links(Vec<(Duration, PlugAnswer)>),
    GpusReleased,
    Walked(Result<Walked, Fault>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    Opened(Endpoint),
    Connected,
    /// Up to speed, and waiting for `Cue::Time`.
    Warm,
    /// Its window is over, and it keeps sending until `Cue::Stop`.
    Timed,
    /// The sender was off its CPU for this share of its slot, or of a load test's window, and sent nothing.
    Missed(Percent),
    /// Nothing is in flight any more.
    Done(Reading),
    Failed(Fault),
    /// From a sink that checked the data as it came, just before it closes.
    Audited(Audit),
    Closed {
        corrupt: bool,
    },
}

/// How much a sink checked.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Audit {
    pub rate: Gbps,
    pub time: Percent,
}

impl Audit {
    /// Of data that came at `rate`. On a slow link it read the same message many times, and saw none while it rested.
    pub fn share_of(self, rate: Gbps) -> Percent {
        Percent((100.0 * (self.rate / rate)).min(self.time.0))
    }
}

/// One end of a transfer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Side {
    pub role: Role,
    pub route: Route,
    pub traffic: Traffic,
    /// Sets the payload, so that what an earlier transfer left in a buffer never verifies.
    pub seed: u64,
    /// For how much of the time the sink of a stream of writes checks the data as it comes.
    pub audit: Option<Percent>,
    /// It may have the queues of an earlier transfer. A flow that is measured again gets new ones, so that no part is
    /// blamed for what they did.
    pub is_routine: bool,
}

impl Side {
    pub fn is_timer(&self) -> bool {
        self.route.timer(&self.traffic) == self.role
    }

    /// Whether the end that does not time has work to do. RDMA writes and reads need nothing of its CPU.
    pub fn needs_both_ends(&self) -> bool {
        let Traffic { pattern, operation, .. } = self.traffic;
        matches!(self.route, Route::Tcp(_))
            || operation == Operation::Send
            || (operation == Operation::Write && !matches!(pattern, Pattern::Stream { .. }))
            || self.audit.is_some()
    }

    /// Whether this end's CPU takes part in the traffic.
    pub fn is_cued(&self) -> bool {
        self.is_timer() || self.needs_both_ends()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Route {
    Rdma(RdmaPath),
    /// The sink's address or host name.
    Tcp(String),
}

impl Route {
    /// The end that times the traffic: the one that knows when data has arrived.
    pub fn timer(&self, traffic: &Traffic) -> Role {
        match (self, traffic.pattern, traffic.operation) {
            (Self::Tcp(_), ..) | (_, Pattern::Stream { .. }, Operation::Read) => Role::Sink,
            _ => Role::Source,
        }
    }
}

/// How one port addresses another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RdmaPath {
    pub port: LocalPort,
    /// Whose memory the buffer is in, unless it is the host's.
    pub gpu: Option<GpuName>,
    pub peer_lid: u16,
    /// The index of our GID, and the peer's GID, where packets need a global route.
    pub global: Option<(u8, Ipv6Addr)>,
    pub pkey_index: u16,
    pub mtu: Mtu,
    pub service_level: u8,
    pub traffic_class: u8,
    /// On RoCE v2, that of the first queue pair. The others have the next ones of its series.
    pub label: Option<Label>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub operation: Operation,
    pub size: Bytes,
    /// Queue pairs, or TCP streams.
    pub lanes: u32,
    pub relaxed_ordering: bool,
    pub pattern: Pattern,
    #[serde(default)]
    pub memory: Memory,
}

impl Traffic {
    /// Whether it is one of many flows that count only together.
    pub fn is_load(&self) -> bool {
        matches!(self.pattern, Pattern::Stream { in_step: true, .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pattern {
    Stream {
        /// `None` ends the window once the rate is stable.
        window: Option<Duration>,
        /// Part of a load test, whose window is opened by `Cue::Time`.
        in_step: bool,
    },
    PingPong {
        iterations: u32,
    },
}

/// What one end tells the other, through the controller.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    /// Queue pair numbers, or the one TCP port.
    pub numbers: Vec<u32>,
    pub first_psn: u32,
    pub buffer: u64,
    pub rkey: u32,
    /// How many RDMA reads the device can have under way.
    pub reads: u8,
    pub enhancements: Option<Enhancements>,
}

/// What a card offers through enhanced connection establishment (ECE), such as selective repeat.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Enhancements {
    pub vendor: u32,
    pub options: u32,
}

/// A node is at one end of one leg of the walk at a time, and answers each step before the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum WalkStep {
    /// With a queue pair for each label. `seed` sets the payload.
    Open {
        role: Role,
        path: RdmaPath,
        labels: Vec<Label>,
        seed: u64,
    },
    Connect(Endpoint),
    /// The source tries every label, and with a `window` times each alone.
    Try {
        window: Option<Duration>,
    },
    Close,
    Trace(Probes),
}

/// UDP packets that switches cannot tell from those of some labels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probes {
    pub from: Ipv4Addr,
    pub to: Ipv4Addr,
    pub interface: Option<String>,
    /// The last few are known to get through.
    pub labels: Vec<Label>,
}

/// Lists have an entry for each label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Walked {
    Opened(Endpoint),
    Connected,
    Tried(Vec<Passage>),
    /// Whether the sink holds what was sent.
    Closed(Vec<bool>),
    Traced(Vec<Routers>),
}

/// One end of a cable, as a node gets at it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LinkQuery {
    /// The PCI address of a card that mlxlink knows, and its Ethernet interface.
    Card { address: Option<String>, interface: Option<String> },
    /// In band, through one of the node's own ports.
    Switch { lid: u16, port: PortNumber, numbering: Numbering, through: LocalPort },
}

/// An IP address of a node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    pub interface: String,
    pub ip: IpAddr,
    /// The controller logged in through it.
    pub is_login: bool,
}
