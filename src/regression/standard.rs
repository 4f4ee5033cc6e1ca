//! What each port usually gives, and how far below that it may be by chance.

use itertools::Itertools;
use jiff::Timestamp;

use super::summary::{Figures, Summary};
use crate::evidence::Role;
use crate::judgement::moment;
use crate::node::PortName;
use crate::tally::median;
use crate::text::counted;
use crate::units::Gbps;

/// Fewer runs than this have no median worth the name.
pub const FEWEST_RUNS: usize = 3;
/// How many runs make a median.
pub const WINDOW: usize = 10;
const RUNS_FOR_NOISE: usize = 30;
/// A year of nights on a thousand ports is near a million draws.
const DEVIATIONS: f64 = 5.0;
/// For normal noise, the standard deviation over the median step from one run to the next.
const DEVIATION_PER_STEP: f64 = 1.05;

pub struct Usual {
    pub rate: Gbps,
    /// Such as "the median of its last 10 passing runs".
    pub source: String,
    /// Its standard deviation from run to run, as a share.
    noise: f64,
}

/// Earlier figures of one test with the same settings, oldest first.
pub struct Standard<'a> {
    /// With what to call it.
    pub pinned: Option<(&'a Summary, &'a str)>,
    pub runs: Vec<(&'a Summary, &'a Figures)>,
    /// Earlier than this, a run sets no standard.
    pub since: Option<Timestamp>,
    pub tolerance: f64,
}

impl Standard<'_> {
    /// For each port and `Role`: what is usual, and the least that passes.
    pub fn floors(&self, now: &Figures, ports: &[&PortName]) -> Vec<[Option<(Usual, Gbps)>; 2]> {
        let usuals = ports.iter().map(|port| Role::BOTH.map(|role| self.usual(now, port, role))).collect_vec();
        // A port's own few runs can look quieter than it is.
        let common_noise = median(usuals.iter().flatten().flatten().map(|usual| usual.noise)).unwrap_or(0.0);
        let with_floor = |usual: Usual| {
            let floor = usual.rate * (1.0 - self.tolerance.max(DEVIATIONS * usual.noise.max(common_noise))).max(0.0);
            (usual, floor)
        };
        usuals.into_iter().map(|roles| roles.map(|usual| usual.map(with_floor))).collect()
    }

    fn usual(&self, now: &Figures, port: &PortName, role: Role) -> Option<Usual> {
        let figure = |run: &Summary, figures: &Figures| {
            figures
                .of(port, role)
                .filter(|rate| rate.0 > 0.0 && run.nodes.get(&port.node).is_some_and(|n| !n.is_excused))
        };
        let sound = self.runs.iter().filter(|(run, _)| run.can_be_baseline() && Some(run.started) >= self.since);
        let series = sound.filter_map(|(run, figures)| Some((run.started, figure(run, figures)?.0)));
        let recent = series.clone().rev().map(|(_, rate)| rate).take(RUNS_FOR_NOISE).collect_vec();
        // Steps rather than spread, so that a drift does not pass for noise.
        let steps = recent.iter().tuple_windows().map(|(a, b)| (a - b).abs() / a.max(*b));
        let noise = median(steps).filter(|_| recent.len() >= FEWEST_RUNS).unwrap_or(0.0) * DEVIATION_PER_STEP;
        if let Some((pinned, name)) = self.pinned {
            let source = format!("{name} of {}", moment(pinned.started));
            return Some(Usual { rate: figure(pinned, pinned.like(now)?)?, source, noise });
        }
        let lately = median(recent.iter().copied().take(WINDOW)).filter(|_| recent.len() >= FEWEST_RUNS)?;
        // The recent median follows a slow drift down, and the first runs do not.
        let first = series.take(WINDOW).collect_vec();
        let (at_first, runs) = (median(first.iter().map(|&(_, rate)| rate))?, counted(first.len(), "passing run"));
        let source = match at_first > lately {
            true => format!("the median of its first {runs}, from {}", moment(first[0].0)),
            false => format!("the median of its last {runs}"),
        };
        Some(Usual { rate: Gbps(lately.max(at_first)), source, noise })
    }

    /// The last run, passing or not, in which the port reached `floor`.
    pub fn last_held(&self, port: &PortName, role: Role, floor: Gbps) -> Option<Timestamp> {
        let held = self.runs.iter().rfind(|(_, figures)| figures.of(port, role).is_some_and(|rate| rate >= floor));
        held.map(|(run, _)| run.started)
    }
}
