//! Why a job did not succeed.

use std::fmt;
use std::time::Duration;

use itertools::Itertools;
use signal_hook::low_level::signal_name;

use crate::hosts::hostset;
use crate::mpi::placement::Rank;
use crate::mpi::protocol::{RankEnd, Stage};
use crate::remote::transport;
use crate::text::printable;
use crate::units::Span;

#[derive(Debug, PartialEq)]
pub enum JobFailure {
    Unreachable(Vec<(String, transport::Failure)>),
    /// These nodes could not run the job, each for its reason.
    Refused(Vec<(String, String)>),
    Lost {
        node: String,
        reason: String,
        /// It went with the whole fleet, which says nothing against the node.
        blameless: bool,
    },
    Rank {
        rank: Rank,
        node: String,
        end: RankEnd,
    },
    /// Every rank exited with 0, but as a world of its own.
    Singletons {
        ranks: u32,
    },
    TimedOut(Duration),
    Interrupted {
        signal: i32,
    },
}

impl fmt::Display for JobFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(nodes) => {
                let reasons = nodes.iter().map(|(node, failure)| (node, format!("{failure}; {}", failure.advice)));
                write!(f, "cannot reach {}", by_reason(reasons))
            }
            Self::Refused(nodes) => {
                write!(f, "cannot start on {}", by_reason(nodes.iter().map(|(node, reason)| (node, reason.clone()))))
            }
            Self::Lost { reason, blameless: true, .. } => write!(f, "lost every node: {}", printable(reason)),
            Self::Lost { node, reason, .. } => write!(f, "lost {node}: {}", printable(reason)),
            Self::Rank { rank, node, end } => write!(f, "rank {rank} on {node} {}", printable(&describe(end))),
            Self::Singletons { ranks } => write!(
                f,
                "the program has an MPI library, but none of its {ranks} ranks joined the job, so each ran alone as \
                 rank 0 of 1 or never called MPI_Init; check that no wrapper clears the environment, and that the \
                 library speaks PMI-1 or PMIx"
            ),
            Self::TimedOut(limit) => write!(f, "the job reached its time limit of {}", Span(*limit)),
            Self::Interrupted { signal } => write!(f, "the job was stopped by {}", name_of(*signal)),
        }
    }
}

/// One line for each reason, after the nodes that share it.
fn by_reason<'a>(reasons: impl Iterator<Item = (&'a String, String)>) -> String {
    let nodes = reasons.map(|(node, reason)| (reason, node)).into_group_map();
    nodes
        .iter()
        .map(|(reason, nodes)| format!("{}: {}", hostset::fold(nodes), printable(reason)))
        .sorted()
        .join("\n  and ")
}

fn describe(end: &RankEnd) -> String {
    match end {
        RankEnd::Exited { code, stage: Stage::Joined } => {
            format!("exited with code {code} without calling MPI_Finalize")
        }
        RankEnd::Exited { code: 0, .. } => "exited before calling MPI_Init, where other ranks wait for it".into(),
        RankEnd::Exited { code, stage: Stage::Linked } => {
            format!("exited with code {code} before joining the job in MPI_Init")
        }
        RankEnd::Exited { code, .. } => format!("exited with code {code}"),
        RankEnd::Signalled(signal) => format!("was killed by {}", name_of(*signal)),
        RankEnd::Aborted { code, message } => match message.trim() {
            "" | "N/A" | "abort" => format!("called MPI_Abort with code {code}"),
            message => format!("called MPI_Abort with code {code}: {message}"),
        },
        RankEnd::Unsupported(what) => format!("asked for {what}, which this launcher does not support"),
    }
}

fn name_of(signal: i32) -> String {
    signal_name(signal).map_or_else(|| format!("signal {signal}"), str::to_owned)
}
