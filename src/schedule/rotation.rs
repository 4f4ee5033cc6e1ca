//! A share of all pairs that moves on from run to run, until every pair has had its turn.

use itertools::Itertools;

use super::ring;
use crate::evidence::{EndId, Flow};

/// Neighbours both ways, and `rings` more partners for each end. The next run's `turn` is `turn + rings`.
///
/// Neighbours are in every sample because they are the likeliest to share a switch: without one, a port behind a slow
/// uplink would look slow itself.
pub fn rotation(ends: &[EndId], rings: usize, turn: u64) -> Vec<Flow> {
    let last = ends.len().saturating_sub(1);
    let mut far = (2..last).collect_vec();
    fastrand::Rng::with_seed(0).shuffle(&mut far);
    let first = (turn % far.len().max(1) as u64) as usize;
    far.rotate_left(first);
    let shifts = [1, last].into_iter().chain(far.into_iter().take(rings)).unique();
    shifts.flat_map(|shift| ring(ends, shift)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pair_has_its_turn_as_soon_as_it_can() {
        for count in [0, 1, 2, 3, 4, 9, 64_usize] {
            let ends = (0..count).collect_vec();
            let nights = count.saturating_sub(3).div_ceil(5).max(1) as u64;
            let samples = (0..nights).map(|night| rotation(&ends, 5, 77 + 5 * night)).collect_vec();
            assert!(samples.iter().all(|flows| flows.iter().all_unique() && flows.len() <= 7 * count));
            assert_eq!(samples.concat().iter().unique().count(), count * count.saturating_sub(1), "{count} ends");
        }
    }
}
