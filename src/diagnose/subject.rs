//! What a matrix measured, for the wording of its findings.

use crate::evidence::Score;
use crate::finding::{Check, Status};
use crate::units::{Gbps, Rate};

#[derive(Clone, Debug)]
pub struct Subject {
    /// Such as "RDMA write".
    pub name: String,
    /// The check that a slow port fails.
    pub check: Check,
    pub unit: Unit,
    /// Whether a flow's two ends do the same work.
    pub is_symmetric: bool,
    /// Each network's name, where there are several.
    pub networks: Vec<String>,
    /// The status of a figure that has no mark.
    pub unjudged: Status,
    pub advice: &'static Advice,
}

/// What to try, cheapest first.
#[derive(Debug)]
pub struct Advice {
    pub one_slow: &'static str,
    pub all_slow: &'static str,
    pub unjudged: &'static str,
}

#[derive(Clone, Debug)]
pub enum Unit {
    /// With the plan's rate, whose unit is shown as well.
    Rate(Option<Rate>),
    Delay,
}

impl Unit {
    pub fn show(&self, score: Score) -> String {
        match self {
            _ if score == 0.0 => "nothing".to_owned(),
            Self::Rate(written) => match written.as_ref().and_then(|rate| rate.in_same_unit(Gbps(score))) {
                Some(theirs) => format!("{} ({theirs})", Gbps(score)),
                None => Gbps(score).to_string(),
            },
            Self::Delay => format!("{:.2} us", 1.0 / score),
        }
    }

    /// From the lowest figure to the highest.
    pub fn range(&self, scores: impl Iterator<Item = Score> + Clone) -> String {
        let mut ends = [f64::min, f64::max].map(|pick| self.show(scores.clone().reduce(pick).unwrap_or(0.0)));
        if matches!(self, Self::Delay) {
            ends.reverse();
        }
        let [low, high] = ends;
        if low == high { low } else { format!("{low} to {high}") }
    }

    pub fn at_least(&self, score: Score) -> String {
        match self {
            Self::Rate(_) => format!("at least {}", Gbps(score)),
            Self::Delay => format!("at most {}", self.show(score)),
        }
    }
}
