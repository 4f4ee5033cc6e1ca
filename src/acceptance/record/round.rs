//! Transfers that ran at once, in columns of 16 bytes a transfer.

use std::time::Duration;

use itertools::izip;
use serde::{Deserialize, Serialize};

use crate::acceptance::record::evidence::{Outcome, Reading, TestName};
use crate::units::{Bytes, Gbps, Percent};

/// Why a round ran.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    /// The test's own pattern.
    Planned,
    /// The judge asked for these flows.
    Question,
    /// As `Question`, for flows that have to run alone. By the tables, these share no part.
    Isolated,
    /// A slow flow with relaxed ordering off, for comparison only.
    StrictOrdering,
    /// Whether a port that misses its own rail answers on another.
    FindRail,
    /// A bad flow of a GPU's with another memory or another card, for comparison only.
    Contrast,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub test: TestName,
    pub purpose: Purpose,
    pub size: Bytes,
    /// When it ended, from the segment's start.
    pub at: Duration,
    pub took: Duration,
    /// How much of its data was checked on arrival, where that was tried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checked: Option<Percent>,
    /// The transfers whose senders were off their CPUs, and for how much of the window.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missed: Vec<([usize; 2], Percent)>,
    /// Positions among the segment's ports or, between addresses, its nodes. For GPUs, see `gpu_terminal`.
    from: Vec<u32>,
    to: Vec<u32>,
    gbps: Vec<f32>,
    window_us: Vec<u32>,
    /// By position: every outcome that is not a rate with its data intact.
    others: Vec<(u32, Outcome)>,
}

impl Round {
    pub fn new(test: TestName, purpose: Purpose, size: Bytes) -> Self {
        let (from, to, gbps, window_us, others) = Default::default();
        Self {
            test,
            purpose,
            size,
            at: Duration::ZERO,
            took: Duration::ZERO,
            checked: None,
            missed: Vec::new(),
            from,
            to,
            gbps,
            window_us,
            others,
        }
    }

    pub fn push(&mut self, [from, to]: [usize; 2], outcome: Outcome) {
        let (rate, window) = match outcome {
            Outcome::Read { reading: Reading::Rate { rate, window }, corrupt: false } => (rate, window),
            other => {
                self.others.push((self.from.len() as u32, other));
                Default::default()
            }
        };
        self.from.push(from as u32);
        self.to.push(to as u32);
        self.gbps.push(rate.0 as f32);
        self.window_us.push(window.as_micros().try_into().unwrap_or(u32::MAX));
    }

    pub fn transfer_count(&self) -> usize {
        self.from.len()
    }

    pub fn transfers(&self) -> impl Iterator<Item = ([usize; 2], Outcome)> {
        let mut others = self.others.iter().peekable();
        izip!(0.., &self.from, &self.to, &self.gbps, &self.window_us).map(move |(position, &from, &to, &rate, &us)| {
            let reading = Reading::Rate { rate: Gbps(rate.into()), window: Duration::from_micros(us.into()) };
            let other = others.next_if(|(at, _)| *at == position).map(|(_, outcome)| outcome.clone());
            ([from as usize, to as usize], other.unwrap_or(Outcome::Read { reading, corrupt: false }))
        })
    }
}
