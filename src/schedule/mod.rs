//! Which flows a test covers, and which of them run at once.

pub mod cover;
mod rotation;
pub mod routed;

use std::collections::HashSet;

pub use rotation::rotation;

use crate::evidence::{EndId, Flow};

/// Every ordered pair, in the order of the circle method, so that packing them wastes no window.
pub fn all_pairs(ends: &[EndId]) -> impl Iterator<Item = Flow> {
    // With an odd count, one seat is empty and its partner rests.
    let seats = ends.len().next_multiple_of(2);
    let turning = seats.saturating_sub(1);
    let round = move |turn: usize| {
        (0..seats / 2).filter_map(move |table| {
            let first = if table == 0 { turning } else { (turn + table) % turning };
            Some(Flow { from: *ends.get(first)?, to: ends[(turn + turning - table) % turning] })
        })
    };
    (0..turning).flat_map(move |turn| round(turn).chain(round(turn).map(Flow::reversed)))
}

/// Each end to the one `shift` places on.
pub fn ring(ends: &[EndId], shift: usize) -> impl Iterator<Item = Flow> {
    let flows = (0..ends.len()).map(move |index| Flow { from: ends[index], to: ends[(index + shift) % ends.len()] });
    flows.filter(|flow| flow.from != flow.to)
}

/// Up to `count` random ordered pairs, in which the ends take part as evenly as they can.
pub fn sample(ends: &[EndId], count: usize, seed: u64) -> Vec<Flow> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut order = ends.to_vec();
    random.shuffle(&mut order);
    let mut shifts: Vec<usize> = (1..ends.len()).collect();
    random.shuffle(&mut shifts);
    // Each ring has every end send once and receive once. Disjoint flows lead, in case it is cut short.
    let spread = |shift| pack(ring(&order, shift), |end| end, usize::MAX).into_iter().flatten();
    shifts.into_iter().flat_map(spread).take(count).collect()
}

/// Drops each flow whose reverse came earlier.
pub fn unordered(flows: &mut Vec<Flow>) {
    let mut seen = HashSet::new();
    flows.retain(|&flow| seen.insert(flow.min(flow.reversed())));
}

/// Puts each flow in the first window that has both of its nodes free, and fewer than `crowd` flows.
pub fn pack(flows: impl IntoIterator<Item = Flow>, node_of: impl Fn(EndId) -> usize, crowd: usize) -> Vec<Vec<Flow>> {
    pack_by(flows, |flow, needed| needed.extend(flow.ends().map(&node_of)), crowd)
}

/// First fit, where `needs` lists by number what a flow must have to itself.
fn pack_by(
    flows: impl IntoIterator<Item = Flow>,
    mut needs: impl FnMut(Flow, &mut Vec<usize>),
    crowd: usize,
) -> Vec<Vec<Flow>> {
    let mut needed = Vec::new();
    let mut windows: Vec<Vec<Flow>> = Vec::new();
    let mut busy: Vec<Windows> = Vec::new();
    let mut full = Windows::default();
    for flow in flows {
        needed.clear();
        needs(flow, &mut needed);
        busy.resize_with(needed.iter().fold(busy.len(), |count, id| count.max(id + 1)), Windows::default);
        let window = Windows::first_in_none(needed.iter().map(|&id| &busy[id]).chain([&full]));
        windows.resize_with(windows.len().max(window + 1), Vec::new);
        windows[window].push(flow);
        needed.iter().for_each(|&id| busy[id].insert(window));
        if windows[window].len() >= crowd {
            full.insert(window);
        }
    }
    windows
}

/// A set of window numbers.
#[derive(Default)]
struct Windows {
    words: Vec<u64>,
    /// Every word before this one is full.
    first_open: usize,
}

impl Windows {
    fn insert(&mut self, window: usize) {
        self.words.resize(self.words.len().max(window / 64 + 1), 0);
        self.words[window / 64] |= 1 << (window % 64);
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
    use itertools::Itertools;

    use super::*;

    fn ends(count: usize) -> Vec<EndId> {
        (0..count).collect()
    }

    #[test]
    fn all_pairs_take_the_fewest_windows_that_disjoint_pairs_can() {
        for count in (0..12).chain([63, 64, 130]) {
            let windows = pack(all_pairs(&ends(count)), |end| end, usize::MAX);
            let flows: HashSet<Flow> = windows.iter().flatten().copied().collect();
            assert_eq!(flows.len(), count * count.saturating_sub(1));
            assert_eq!(flows.len(), windows.iter().map(Vec::len).sum::<usize>());
            assert!(windows.iter().all(|window| window.iter().flat_map(|flow| flow.ends()).all_unique()));
            assert_eq!(windows.len(), if count < 2 { 0 } else { 2 * (count.next_multiple_of(2) - 1) }, "{count} ends");
        }
    }

    #[test]
    fn a_crowd_limit_holds_down_to_alone() {
        for crowd in [1, 3] {
            let windows = pack(all_pairs(&ends(20)), |end| end, crowd);
            assert_eq!(windows.iter().map(Vec::len).max(), Some(crowd));
            assert_eq!(windows.concat().len(), 380);
        }
    }

    #[test]
    fn a_sample_is_even_and_repeats_with_its_seed() {
        let flows = sample(&ends(50), 100, 7);
        assert_eq!(flows, sample(&ends(50), 100, 7));
        assert_ne!(flows, sample(&ends(50), 100, 8));
        assert!(flows.iter().all_unique());
        assert!(flows.iter().map(|flow| flow.from).counts().values().all(|&count| count == 2));
        assert!(flows.iter().map(|flow| flow.to).counts().values().all(|&count| count == 2));
        assert_eq!(sample(&ends(3), 100, 0).len(), 6);
    }
}
