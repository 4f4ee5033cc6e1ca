//! What a job's runs on groups of one size show: who is cleared, who is still a suspect, and who is to blame.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::search::{Culprit, Search};
use crate::stats::median;

/// A group this far below the best is not taken for a normal one.
const NEAR_BEST: f64 = 0.88;
/// A group keeps up within this share, or within `KEEPS_UP_NOISE` standard deviations.
const KEEPS_UP: f64 = 0.03;
const KEEPS_UP_NOISE: f64 = 1.5;
/// A culprit's groups are below by this share on average, and by `SLOW_NOISE` standard deviations.
const SLOW: f64 = 0.06;
const SLOW_NOISE: f64 = 2.5;
/// The chance of blaming any sound node that is accepted.
const RISK: f64 = 0.001;
const FEWEST_PROOFS: usize = 3;
pub const MOST_PROOFS: usize = 10;

#[derive(Default)]
pub struct Standing {
    pub cleared: BTreeSet<usize>,
    pub suspects: Vec<usize>,
    /// Groups that have to run before some node can be blamed.
    pub defences: Vec<Vec<usize>>,
    pub culprits: Vec<Culprit>,
    /// For each node, its partners in the groups in which it was the only suspect.
    pub partners: Vec<Vec<usize>>,
    /// The scores of the groups that had only cleared nodes, as shares of the usual one.
    sound: Vec<f64>,
}

impl Standing {
    pub fn of(search: &Search, size: usize) -> Self {
        let Some((usual, noise)) = usual_and_noise(search, size) else { return Self::default() };
        let trials = search.steps.iter().flatten().enumerate().filter(|(_, trial)| trial.members.len() == size);
        let trials = trials.filter_map(|(at, trial)| Some((at, &trial.members, trial.score?))).collect_vec();
        let good = trials.iter().filter(|&&(.., score)| score >= usual * (1.0 - KEEPS_UP.max(KEEPS_UP_NOISE * noise)));
        let cleared: BTreeSet<usize> = good.clone().flat_map(|(_, members, _)| members.iter().copied()).collect();

        let (mut alone, mut partners, mut sound) =
            (vec![Vec::new(); search.nodes], vec![Vec::new(); search.nodes], Vec::new());
        for &(at, members, score) in &trials {
            match members.iter().filter(|node| !cleared.contains(node)).at_most_one() {
                Ok(None) => sound.push(score / usual),
                Ok(Some(&node)) => {
                    alone[node].push((at, score));
                    partners[node].extend(members.iter().filter(|&&other| other != node));
                }
                Err(_) => {}
            }
        }
        let smaller = search.steps.iter().map(|step| step[0].members.len()).filter(|&other| other < size).max();
        let earlier = smaller.map(|size| Self::of(search, size).sound).unwrap_or_default();
        // The one group that sets the standard may have been a fluke.
        let fluke = good.exactly_one().ok().map(|(_, members, _)| members.to_vec());

        let (mut suspects, mut defences, mut culprits) = (Vec::new(), Vec::new(), Vec::new());
        for (node, scores) in alone.into_iter().enumerate().filter(|(node, _)| !cleared.contains(node)) {
            let shares = || scores.iter().map(|(_, score)| score / usual);
            let proofs = proofs_needed(search.nodes, shares().fold(0.0, f64::max) + noise, &sound, &earlier);
            let is_slow = shares().sum::<f64>() / (scores.len() as f64) < 1.0 - SLOW.max(SLOW_NOISE * noise);
            if scores.len() < proofs || !is_slow {
                suspects.extend((scores.len() < (proofs + 2).min(MOST_PROOFS)).then_some(node));
                continue;
            }
            // Its switch's uplink is bad, and not the node, if it does well with its neighbours on one side. A group
            // may be larger than a switch, and then shows that by the neighbours not being cleared either.
            let windows = [node.checked_sub(size - 1), Some(node).filter(|node| node + size <= search.nodes)];
            let windows = windows.into_iter().flatten().map(|first| (first..first + size).collect_vec());
            let untried = windows.filter(|group| !search.has_tried(group)).collect_vec();
            let mut neighbours = node.saturating_sub(1)..search.nodes.min(node + 2);
            let stands_alone = size <= 2 || neighbours.all(|other| other == node || cleared.contains(&other));
            match &fluke {
                _ if !untried.is_empty() => defences.extend(untried),
                Some(group) => defences.extend((sound.len() < FEWEST_PROOFS).then(|| group.clone())),
                None => culprits.extend(stands_alone.then_some(Culprit { node, scores, usual, group_size: size })),
            }
        }
        Self { cleared, suspects, defences, culprits, partners, sound }
    }
}

/// How many groups at or below `share` it takes to blame a node. That is more, the more often `sound` groups are as
/// slow, or the `earlier` and smaller ones were, as under congestion.
fn proofs_needed(nodes: usize, share: f64, sound: &[f64], earlier: &[f64]) -> usize {
    let unlucky = |shares: &[f64]| shares.iter().filter(|&&other| other <= share).count() as f64;
    let rate = |shares: &[f64]| unlucky(shares) / shares.len().max(1) as f64;
    let doubt = (unlucky(sound).sqrt() + 0.25) / (sound.len() + 1) as f64;
    let bad_luck = (rate(sound).max(rate(earlier)) + doubt).min(0.99);
    (((RISK / nodes as f64).ln() / bad_luck.ln()).ceil() as usize).max(FEWEST_PROOFS)
}

/// What a sound group scores, and the standard deviation of that as a share. It holds if an eighth of the groups of any
/// one step were sound.
fn usual_and_noise(search: &Search, size: usize) -> Option<(f64, f64)> {
    /// From the median deviation of a normal distribution to its standard deviation.
    const MAD_TO_SIGMA: f64 = 1.4826;
    let steps = search.steps.iter().filter(|step| step[0].members.len() == size).map(|step| {
        let scores = step.iter().filter_map(|trial| trial.score).filter(|&score| score > 0.0);
        scores.sorted_by(|a, b| b.total_cmp(a)).collect_vec()
    });
    let best = steps.clone().filter_map(|scores| scores.get(scores.len() / 8).copied()).reduce(f64::max)?;
    let scores = steps.concat();
    let above = |least: f64| {
        let normal = scores.iter().copied().filter(|&score| score >= least);
        let usual = median(normal.clone())?;
        Some((usual, MAD_TO_SIGMA * median(normal.map(|score| (score / usual - 1.0).abs()))?))
    };
    // A noisy job's sound groups reach further down than the first cut.
    let widen = |(usual, noise): (f64, f64), _| above(usual * NEAR_BEST.min(1.0 - 3.0 * noise));
    (0..3).try_fold(above(best * NEAR_BEST)?, widen)
}
