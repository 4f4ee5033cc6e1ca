//! What each port usually gives, and how far below that it may be by chance.

use std::mem::discriminant;

use itertools::Itertools;
use jiff::Timestamp;

use super::figures::{Figures, Level, Scoring};
use super::{Past, Summary};
use crate::acceptance::judge::judgement::moment;
use crate::acceptance::plan::Pairs;
use crate::acceptance::record::evidence::{Role, Score};
use crate::hosts::node::PortName;
use crate::stats::median;
use crate::text::counted;

/// Fewer runs than this have no useful median.
pub const FEWEST_RUNS: usize = 3;
/// How many runs make a median.
pub const WINDOW: usize = 10;
const LONG_WINDOW: usize = 30;
/// A year of nights on a thousand ports is near a million draws.
const DEVIATIONS: f64 = 5.0;
/// For normal noise, the standard deviation over the median step from one run to the next.
const DEVIATION_PER_STEP: f64 = 1.05;
/// A lasting rise of this share is a new level, as after an upgrade.
const NEW_LEVEL: f64 = 0.02;
/// Idle states and the choice of core move latency by tens of percent. This lets it grow by half.
const DELAY_TOLERANCE: f64 = 1.0 / 3.0;
/// How much longer than the longest usual path any path may take.
const LONGEST_PATH_TOLERANCE: f64 = 0.1;

/// The thresholds that earlier runs set for one port in one `Role`.
#[derive(Clone, Debug)]
pub struct Floor {
    /// Its usual best flow.
    pub usual: Score,
    /// What its best flow must reach.
    pub best: Score,
    /// What each of its flows must reach, or 0 where that is not known. A flow is held to the lower of its two ends'.
    pub any: Score,
    /// Such as "the median of its last 10 good runs".
    pub source: String,
}

struct Usual {
    best: Score,
    worst: Option<Score>,
    source: String,
    noise: f64,
}

/// A port's level in a run that did not blame it.
struct Sample<'a> {
    started: Timestamp,
    level: Level,
    pairs: Option<&'a Pairs>,
}

/// Earlier figures of one test with the same settings.
pub struct Standard<'a> {
    /// With what to call it, and `None` for figures if it lacks the test.
    pinned: Option<(&'a Summary, &'a str, Option<&'a Figures>)>,
    /// Oldest first.
    runs: Vec<(Timestamp, &'a Figures)>,
}

impl<'a> Standard<'a> {
    pub fn new(past: &Past<'a>, settings: &str) -> Self {
        let usable = past.runs.iter().filter(|run| run.can_be_baseline() && Some(run.started) >= past.since);
        Self {
            pinned: past.pinned.map(|(run, name)| (run, name, run.like(settings))),
            runs: usable.filter_map(|run| Some((run.started, run.like(settings)?))).collect(),
        }
    }

    /// By port, then by `Role`. `pairs` are those of the run that is to be judged.
    pub fn floors(
        &self,
        ports: &[&PortName],
        pairs: Option<&Pairs>,
        scoring: Scoring,
        tolerance: f64,
    ) -> Vec<[Option<Floor>; 2]> {
        let usuals = ports.iter().map(|port| Role::BOTH.map(|role| self.usual(port, role, pairs))).collect_vec();
        let all = || usuals.iter().flatten().flatten();
        // A port's own few runs can look quieter than it is.
        let common_noise = median(all().map(|usual| usual.noise)).unwrap_or(0.0);
        // Each switch adds delay, and a port meets further partners when its near ones are down.
        let longest_path = all().map(|usual| usual.worst.unwrap_or(usual.best)).fold(f64::INFINITY, f64::min);
        let (tolerance, highest) = match scoring.is_delay {
            true => (tolerance.max(DELAY_TOLERANCE), longest_path * (1.0 - LONGEST_PATH_TOLERANCE)),
            false => (tolerance, f64::INFINITY),
        };
        let floor = |Usual { best, worst, source, noise }| {
            let share = (1.0 - tolerance.max(DEVIATIONS * common_noise.max(noise))).max(0.0);
            let lowered = |usual: Score| (usual * share).min(highest);
            Floor { usual: best, best: lowered(best), any: lowered(worst.unwrap_or(0.0).min(best)), source }
        };
        usuals.into_iter().map(|roles| roles.map(|usual| usual.map(floor))).collect()
    }

    fn series(&self, port: &PortName, role: Role) -> Vec<Sample<'a>> {
        self.runs.iter().filter_map(|&(started, figures)| sample(started, figures, port, role)).collect()
    }

    fn usual(&self, port: &PortName, role: Role, pairs: Option<&Pairs>) -> Option<Usual> {
        let series = self.series(port, role);
        let noise = noise(&series);
        if let Some((run, name, figures)) = self.pinned {
            let sample = sample(run.started, figures?, port, role)?;
            let worst = sample.level.worst.filter(|_| sample.includes(pairs));
            return Some(Usual {
                best: sample.level.best,
                worst,
                source: format!("{name} of {}", moment(run.started)),
                noise,
            });
        }
        let series = Some(at_present_level(&series)).filter(|series| series.len() >= FEWEST_RUNS)?;
        // The last runs follow a slow drift down, and the first runs do not.
        let (at_first, lately) = (typical(first(series)), typical(last(series)));
        let runs = counted(first(series).len(), "good run");
        let source = match at_first > lately {
            true => format!("the median of its {runs} from {}", moment(series[0].started)),
            false => format!("the median of its last {runs}"),
        };
        Some(Usual { best: lately.max(at_first), worst: usual_worst(series, pairs), source, noise })
    }

    /// When the runs started that this port's standard is taken from.
    pub fn runs_of(&self, port: &PortName) -> Vec<Timestamp> {
        let series = Role::BOTH.map(|role| self.series(port, role));
        let present = series.iter().map(|series| at_present_level(series));
        present.flat_map(|series| first(series).iter().chain(last(series))).map(|sample| sample.started).collect()
    }
}

fn sample<'a>(started: Timestamp, figures: &'a Figures, port: &PortName, role: Role) -> Option<Sample<'a>> {
    let level = figures.level(port, role).filter(|level| !level.is_blamed && level.best > 0.0)?;
    Some(Sample { started, level, pairs: figures.pairs.as_ref() })
}

impl Sample<'_> {
    fn includes(&self, pairs: Option<&Pairs>) -> bool {
        self.pairs == pairs || self.pairs == Some(&Pairs::All)
    }
}

fn first<T>(series: &[T]) -> &[T] {
    &series[..series.len().min(WINDOW)]
}

fn last<T>(series: &[T]) -> &[T] {
    &series[series.len().saturating_sub(WINDOW)..]
}

fn typical(series: &[Sample<'_>]) -> Score {
    median(series.iter().map(|sample| sample.level.best)).unwrap_or(0.0)
}

/// The standard deviation as a share. It comes from the steps between runs, so that a drift does not count as noise.
fn noise(series: &[Sample<'_>]) -> f64 {
    let recent = series.iter().rev().take(LONG_WINDOW).map(|sample| sample.level.best);
    let steps = recent.tuple_windows().map(|(a, b)| (a - b).abs() / a.max(b));
    median(steps).filter(|_| series.len() >= FEWEST_RUNS).unwrap_or(0.0) * DEVIATION_PER_STEP
}

/// Leaves out the runs before the last lasting rise.
fn at_present_level<'s, 'a>(series: &'s [Sample<'a>]) -> &'s [Sample<'a>] {
    let rise = 1.0 + NEW_LEVEL.max(2.0 * noise(series));
    let (mut start, mut higher) = (0, typical(&series[..series.len().min(FEWEST_RUNS)]) * rise);
    for (position, runs) in series.windows(FEWEST_RUNS).enumerate() {
        if runs.iter().all(|sample| sample.level.best > higher) && typical(first(&series[position..])) > higher {
            (start, higher) = (position, typical(runs) * rise);
        }
    }
    &series[start..]
}

fn usual_worst(series: &[Sample<'_>], pairs: Option<&Pairs>) -> Option<Score> {
    let lowest_first = |is_like: &dyn Fn(&Sample<'_>) -> bool, runs| {
        let worsts = series.iter().filter(|sample| is_like(sample)).filter_map(|sample| sample.level.worst);
        Some(worsts.take(runs).sorted_by(f64::total_cmp).collect_vec()).filter(|worsts| worsts.len() >= FEWEST_RUNS)
    };
    let lower_quartile = lowest_first(&|sample| sample.includes(pairs), WINDOW).map(|all| all[all.len() / 4]);
    // A sample that moves meets a slower path only on some nights.
    let is_same_kind = |sample: &Sample<'_>| sample.pairs.map(discriminant) == pairs.map(discriminant);
    lower_quartile.or_else(|| Some(lowest_first(&is_same_kind, LONG_WINDOW)?[0]))
}
