//! Which flows run at once.

use crate::acceptance::model::{EndpointId, Flow};

/// Puts each flow in the first round that has both of its nodes free, and fewer than `concurrency` flows.
pub fn pack(
    flows: impl IntoIterator<Item = Flow>,
    node_of: impl Fn(EndpointId) -> usize,
    concurrency: usize,
) -> Vec<Vec<Flow>> {
    pack_by(flows, |flow, needed| needed.extend(flow.ends().map(&node_of)), concurrency)
}

/// First fit, where `needs` lists by number what a flow must have to itself.
pub(super) fn pack_by(
    flows: impl IntoIterator<Item = Flow>,
    mut needs: impl FnMut(Flow, &mut Vec<usize>),
    concurrency: usize,
) -> Vec<Vec<Flow>> {
    let mut needed = Vec::new();
    let mut rounds: Vec<Vec<Flow>> = Vec::new();
    let mut busy: Vec<Rounds> = Vec::new();
    let mut full = Rounds::default();
    for flow in flows {
        needed.clear();
        needs(flow, &mut needed);
        busy.resize_with(needed.iter().fold(busy.len(), |count, id| count.max(id + 1)), Rounds::default);
        let round = Rounds::first_in_none(needed.iter().map(|&id| &busy[id]).chain([&full]));
        rounds.resize_with(rounds.len().max(round + 1), Vec::new);
        rounds[round].push(flow);
        needed.iter().for_each(|&id| busy[id].insert(round));
        if rounds[round].len() >= concurrency {
            full.insert(round);
        }
    }
    rounds
}

/// A set of round numbers.
#[derive(Default)]
struct Rounds {
    words: Vec<u64>,
    /// Every word before this one is full.
    first_open: usize,
}

impl Rounds {
    fn insert(&mut self, round: usize) {
        self.words.resize(self.words.len().max(round / 64 + 1), 0);
        self.words[round / 64] |= 1 << (round % 64);
        while self.words.get(self.first_open) == Some(&u64::MAX) {
            self.first_open += 1;
        }
    }

    fn first_in_none<'a>(sets: impl Iterator<Item = &'a Self> + Clone) -> usize {
        let taken = |word: usize| sets.clone().fold(0, |taken, set| taken | set.words.get(word).unwrap_or(&0));
        let mut word = sets.clone().map(|set| set.first_open).max().unwrap_or(0);
        while taken(word) == u64::MAX {
            word += 1;
        }
        word * 64 + taken(word).trailing_ones() as usize
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use itertools::Itertools;

    use super::*;
    use crate::acceptance::model::all_pairs;

    fn ends(count: usize) -> Vec<EndpointId> {
        (0..count).collect()
    }

    #[test]
    fn all_pairs_take_the_fewest_rounds_that_disjoint_pairs_can() {
        for count in (0..12).chain([63, 64, 130]) {
            let rounds = pack(all_pairs(&ends(count)), |end| end, usize::MAX);
            let flows: HashSet<Flow> = rounds.iter().flatten().copied().collect();
            assert_eq!(flows.len(), count * count.saturating_sub(1));
            assert_eq!(flows.len(), rounds.iter().map(Vec::len).sum::<usize>());
            assert!(rounds.iter().all(|round| round.iter().flat_map(|flow| flow.ends()).all_unique()));
            assert_eq!(rounds.len(), if count < 2 { 0 } else { 2 * (count.next_multiple_of(2) - 1) }, "{count} ends");
        }
    }

    #[test]
    fn a_concurrency_limit_holds_down_to_alone() {
        for concurrency in [1, 3] {
            let rounds = pack(all_pairs(&ends(20)), |end| end, concurrency);
            assert_eq!(rounds.iter().map(Vec::len).max(), Some(concurrency));
            assert_eq!(rounds.concat().len(), 380);
        }
    }
}
