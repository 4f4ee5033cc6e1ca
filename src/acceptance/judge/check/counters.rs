//! What each counter means, and which counters are full.

use std::time::Duration;

use itertools::Itertools;

use super::{Cluster, Notes};
use crate::acceptance::judge::finding::{Bound, Code, Finding, Status};
use crate::acceptance::model::facts::PortFacts;

/// The limit of one error in 10^12 bits, as it is usually applied.
const SYMBOL_ERRORS_PER_HOUR: f64 = 120.0;
/// This many are allowed in any run, since they are too few to give a rate.
const STRAY_SYMBOL_ERRORS: u64 = 10;
/// If one of these is full, a bad link can go unseen. Any other counter's errors also show in one of them.
const IRREPLACEABLE: [&str; 3] = ["link_downed", "link_error_recovery", "port_rcv_errors"];

/// Ordered from worst to mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Meaning {
    LinkDown,
    /// The port's own link lost or damaged packets.
    LinkError,
    /// A healthy link has a few of these, so they are judged as a rate.
    SymbolError,
    /// Packets arrived already marked as bad.
    UpstreamError,
    Discard,
    Partition,
    /// Both ends count these, whichever of them is at fault.
    Retransmission,
    Congestion,
}

impl Meaning {
    pub fn code(self) -> Code {
        match self {
            Self::LinkDown => Code::LinkFlapped,
            Self::LinkError => Code::LinkErrors,
            Self::SymbolError => Code::LinkSymbolErrors,
            Self::UpstreamError => Code::PacketsDamaged,
            Self::Discard => Code::PacketsDiscarded,
            Self::Partition => Code::PacketsWrongPartition,
            Self::Retransmission => Code::PacketsResent,
            Self::Congestion => Code::PacketsDelayed,
        }
    }
}

/// The counters that are worth watching.
pub fn meaning(counter: &str) -> Option<Meaning> {
    Some(match counter.rsplit('/').next()? {
        "link_downed" | "carrier_down_count" => Meaning::LinkDown,
        "rx_crc_errors"
        | "link_error_recovery"
        | "port_rcv_errors"
        | "local_link_integrity_errors"
        | "excessive_buffer_overrun_errors" => Meaning::LinkError,
        "symbol_error" => Meaning::SymbolError,
        "port_rcv_remote_physical_errors" | "rx_icrc_encapsulated" => Meaning::UpstreamError,
        "port_xmit_discards" => Meaning::Discard,
        "port_xmit_constraint_errors" | "port_rcv_constraint_errors" => Meaning::Partition,
        // mlx5, then Soft-RoCE, then bnxt_re.
        "out_of_sequence"
        | "packet_seq_err"
        | "local_ack_timeout_err"
        | "implied_nak_seq_err"
        | "duplicate_request"
        | "roce_adp_retrans"
        | "out_of_seq_request"
        | "rcvd_seq_err"
        | "completer_retry_err"
        | "retry_exceeded_err"
        | "to_retransmits"
        | "seq_err_naks_rcvd" => Meaning::Retransmission,
        "port_xmit_wait" | "np_cnp_sent" | "rp_cnp_handled" | "np_ecn_marked_roce_packets" => Meaning::Congestion,
        _ => return None,
    })
}

/// How many symbol errors either end of a healthy link may count in this time.
pub fn symbol_errors_allowed(elapsed: Duration) -> u64 {
    STRAY_SYMBOL_ERRORS.max((SYMBOL_ERRORS_PER_HOUR * elapsed.as_secs_f64() / 3600.0) as u64)
}

/// The value at which an error counter stops.
fn maximum(counter: &str) -> Option<u64> {
    let bits = match counter {
        "local_link_integrity_errors" | "excessive_buffer_overrun_errors" => 4,
        "link_error_recovery" | "link_downed" | "port_xmit_constraint_errors" | "port_rcv_constraint_errors" => 8,
        "symbol_error" | "port_rcv_errors" | "port_rcv_remote_physical_errors" | "port_xmit_discards" => 16,
        _ => return None,
    };
    Some((1 << bits) - 1)
}

/// The watched counters of both directories, with their values.
pub fn watched(port: &PortFacts) -> impl Iterator<Item = (&str, Meaning, u64)> {
    let all =
        port.counters.iter().chain(port.hw_counters.iter().filter(|(name, _)| !port.counters.contains_key(*name)));
    all.filter_map(|(name, &value)| Some((name.as_str(), meaning(name)?, value)))
}

/// The error counters that are not zero, as in "symbol_error 12".
pub fn errors_so_far(port: &PortFacts) -> Vec<String> {
    let errors = watched(port).filter(|&(_, meaning, value)| value > 0 && meaning < Meaning::Retransmission);
    // Drivers take the carrier down as they start, so every interface has counted some.
    let errors = errors.filter(|(name, ..)| !name.ends_with("carrier_down_count"));
    let full = |name, value| if maximum(name) == Some(value) { " (full)" } else { "" };
    errors.map(|(name, _, value)| format!("{name} {value}{}", full(name, value))).collect()
}

pub(super) fn check(cluster: &Cluster, notes: &mut Notes) {
    for port in cluster.ports() {
        let full = port.facts.counters.iter().filter(|&(name, &value)| maximum(name) == Some(value));
        let is_essential = |name: &str| IRREPLACEABLE.contains(&name);
        let Some((worst, &value)) = full.clone().max_by_key(|(name, _)| is_essential(name)) else { continue };
        let status = if is_essential(worst) { Status::Inconclusive } else { Status::Warn };
        let full = full.map(|(name, value)| format!("{name} at {value}")).join(", ");
        let message = format!("new errors cannot be seen, because counting stopped with {full}");
        let finding = Finding::of(Code::CountersFull, status, message);
        notes.blame(port, finding.with_numbers(value as f64, Bound::AtMost, (value - 1) as f64, "errors"));
    }
}
