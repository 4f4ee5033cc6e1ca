//! Picks further partners for an end that is in question.

use itertools::Itertools;

use crate::evidence::EndId;

/// One partner may be at fault itself, and two may share a switch.
pub const WITNESSES: usize = 3;

/// Those of the sorted `ends` that are nearest to `end`, which are the likeliest to share its switch.
pub fn nearest(ends: &[EndId], end: EndId) -> impl Iterator<Item = EndId> {
    let (before, after) = ends.split_at(ends.partition_point(|&other| other < end));
    after.iter().interleave(before.iter().rev()).copied().filter(move |&other| other != end)
}

/// All of `ends`, such that the first few lie far apart, and differ with `end`.
pub fn far_apart(ends: &[EndId], end: EndId) -> impl Iterator<Item = EndId> {
    let stride = ends.len().div_ceil(WITNESSES);
    let positions = (0..stride).flat_map(move |offset| (offset..ends.len()).step_by(stride));
    positions.map(move |position| ends[(position + end) % ends.len()])
}
