//! Finds the nodes that hold a job back, from its runs on disjoint groups of like nodes.
//!
//! Each step runs the job on every group at once. A group that keeps up with its like clears its nodes. The rest are
//! spread over the next step's groups, and one is blamed when it has been the only suspect of enough slow groups.
//! Groups start as pairs, and grow only if no pair stands out.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::standing::{MOST_PROOFS, Standing};

const GROWTH: usize = 4;

/// One run on one group. Higher scores are better, 0 is a failure, and `None` says nothing.
pub struct Trial {
    pub members: Vec<usize>,
    pub score: Option<f64>,
}

pub struct Culprit {
    pub node: usize,
    /// Of the groups in which it was the only suspect, each with its position among all trials.
    pub scores: Vec<(usize, f64)>,
    /// What like groups give.
    pub usual: f64,
    pub group_size: usize,
}

/// Nodes are numbered from 0, with neighbours on the fabric next to each other.
pub struct Search {
    pub(super) nodes: usize,
    pub steps: Vec<Vec<Trial>>,
}

impl Search {
    pub fn new(nodes: usize) -> Self {
        Self { nodes, steps: Vec::new() }
    }

    /// That of the latest step's groups.
    fn size(&self) -> Option<usize> {
        Some(self.steps.last()?.first()?.members.len())
    }

    pub(super) fn has_tried(&self, group: &[usize]) -> bool {
        self.steps.iter().flatten().any(|trial| trial.members == group)
    }

    pub fn culprits(&self) -> Vec<Culprit> {
        self.size().map(|size| Standing::of(self, size).culprits).unwrap_or_default()
    }

    /// The groups of the next step, each in order. With none, the search is over.
    pub fn next_groups(&self) -> Vec<Vec<usize>> {
        if self.nodes < 2 || self.steps.len() >= 3 * self.nodes.ilog2() as usize + MOST_PROOFS {
            return Vec::new();
        }
        let Some(size) = self.size() else { return self.partition(2.min(self.nodes - 1), 0) };
        let standing = Standing::of(self, size);
        if !standing.suspects.is_empty() && !standing.cleared.is_empty() {
            return self.spread(standing, size);
        } else if !standing.defences.is_empty() {
            let mut taken = BTreeSet::new();
            let is_free = |group: &Vec<usize>| {
                group.iter().all(|node| !taken.contains(node)) && group.iter().all(|&node| taken.insert(node))
            };
            return standing.defences.into_iter().filter(is_free).collect();
        } else if !standing.culprits.is_empty() {
            return Vec::new();
        }
        // A few groups may each hold a culprit, and so look alike.
        let is_few = self.nodes <= 8 || self.nodes / size <= 4 && !standing.cleared.is_empty();
        let mut others = (1..3).filter(|_| is_few).map(|look| self.partition(size, look));
        let larger = Some((GROWTH * size).min(self.nodes / 2)).filter(|&larger| larger > size);
        let untried = others.find(|groups| groups.iter().any(|group| !self.has_tried(group)));
        untried.or(larger.map(|larger| self.partition(larger, 0))).unwrap_or_default()
    }

    /// Neighbours; then neighbours half a group on; then every other node.
    fn partition(&self, size: usize, look: usize) -> Vec<Vec<usize>> {
        let mut order = (0..self.nodes).collect_vec();
        match look {
            0 => {}
            1 => order.rotate_left(size / 2),
            _ => order.sort_by_key(|node| node % 2),
        }
        order.chunks_exact(size).map(|group| group.iter().copied().sorted().collect()).collect()
    }

    /// Suspects go as far apart as they can, among cleared neighbours that they have met least.
    fn spread(&self, Standing { mut cleared, mut suspects, partners, .. }: Standing, size: usize) -> Vec<Vec<usize>> {
        fastrand::Rng::with_seed(self.steps.len() as u64).shuffle(&mut suspects);
        let count = ((suspects.len() + cleared.len()) / size).min(suspects.len());
        let dealt = |first: usize| suspects.iter().copied().skip(first).step_by(count).take(size).collect_vec();
        let mut groups = (0..count).map(dealt).collect_vec();
        for group in &mut groups {
            let (first, wanted) = (group[0], size - group.len());
            let nearest = cleared.range(first..).interleave(cleared.range(..first).rev()).copied();
            let nearest = nearest.take(wanted + partners[first].len());
            group.extend(
                nearest.sorted_by_key(|node| partners[first].iter().filter(|met| *met == node).count()).take(wanted),
            );
            group.iter().for_each(|node| _ = cleared.remove(node));
        }
        // The others run too, so that the load stays the same and shows how often a sound group is slow.
        groups.extend(cleared.into_iter().collect_vec().chunks_exact(size).map(<[_]>::to_vec));
        groups.iter_mut().for_each(|group| group.sort_unstable());
        groups
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// The culprits, and the steps that it took.
    fn search(nodes: usize, mut run: impl FnMut(&[usize]) -> f64) -> (Vec<usize>, usize) {
        let mut search = Search::new(nodes);
        loop {
            let groups = search.next_groups();
            if groups.is_empty() {
                return (search.culprits().iter().map(|culprit| culprit.node).collect(), search.steps.len());
            }
            assert!(groups.concat().iter().all_unique() && groups.iter().map(Vec::len).all_equal(), "{groups:?}");
            search
                .steps
                .push(groups.into_iter().map(|members| Trial { score: Some(run(&members)), members }).collect());
        }
    }

    /// A factor around 1, with a normal distribution.
    fn noise(random: &mut Rng, deviation: f64) -> f64 {
        1.0 + deviation * (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
    }

    fn some(random: &mut Rng, count: usize, nodes: usize) -> Vec<usize> {
        random.choose_multiple(0..nodes, count).into_iter().sorted().collect()
    }

    fn pace(group: &[usize], bad: &[usize], share: f64) -> f64 {
        if group.iter().any(|node| bad.contains(node)) { share } else { 1.0 }
    }

    #[test]
    fn three_of_512_are_found_through_noise() {
        for seed in 0..200 {
            let mut random = Rng::with_seed(seed);
            let (slow, share) = (some(&mut random, 3, 512), 0.3 + 0.55 * random.f64());
            let (found, steps) = search(512, |group| 100.0 * pace(group, &slow, share) * noise(&mut random, 0.03));
            // One more step runs the job without them.
            assert!(found == slow && steps < 12, "seed {seed}: {found:?} for {slow:?} at {share} in {steps} steps");
        }
    }

    #[test]
    fn any_few_nodes_of_a_small_cluster_are_found_whether_slow_or_failing() {
        for (nodes, share) in (2..10).cartesian_product([0.0, 0.5]) {
            for bad in (0..=nodes / 2).flat_map(|count| (0..nodes).combinations(count.min(2))).unique() {
                assert_eq!(search(nodes, |group| pace(group, &bad, share)).0, bad, "{nodes} nodes at {share}");
            }
        }
    }

    #[test]
    fn a_third_of_the_nodes_can_be_bad() {
        let bad = some(&mut Rng::with_seed(1), 40, 121);
        assert_eq!(search(121, |group| pace(group, &bad, 0.6)).0, bad);
    }

    #[test]
    fn a_fault_that_needs_a_larger_group_is_found_in_one() {
        for (least, bad) in [(3, vec![5, 77]), (20, vec![100]), (64, vec![9])] {
            let (found, steps) = search(128, |group| if group.len() < least { 1.0 } else { pace(group, &bad, 0.5) });
            assert!(found == bad && steps <= 24, "{found:?} in {steps} steps");
        }
    }

    #[test]
    fn no_node_is_blamed_for_noise_congestion_an_uplink_or_the_program() {
        for seed in 0..40 {
            let (mut random, nodes) = (Rng::with_seed(seed), [4, 7, 16, 96][seed as usize % 4]);
            assert_eq!(search(nodes, |_| noise(&mut random, 0.03)).0, [0; 0], "seed {seed}");
            assert_eq!(search(96, |_| if random.f64() < 0.2 { 0.5 } else { 1.0 }).0, [0; 0], "seed {seed}");
        }
        for (first, count) in [0, 15, 16, 21].into_iter().cartesian_product([2, 3, 8, 11, 16, 32]) {
            let crosses = |group: &[usize]| !group.iter().map(|node| (first..first + count).contains(node)).all_equal();
            assert_eq!(
                search(64, |group| if crosses(group) { 0.3 } else { 1.0 }).0,
                [0; 0],
                "{first} on, {count} nodes"
            );
        }
        assert_eq!(search(64, |group| if group.starts_with(&[2, 3]) { 0.3 } else { 1.0 }).0, [0; 0]);
        let mut fluke = Some(2.0);
        assert_eq!(search(4, |_| fluke.take().unwrap_or(1.0)).0, [0; 0]);
        assert_eq!(search(512, |_| 0.0), (Vec::new(), 5));
    }
}
