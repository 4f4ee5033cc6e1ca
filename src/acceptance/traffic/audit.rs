//! Checks a stream's data while it arrives. Every message is the same, and overwrites the one before it, so a slot
//! that has once been right must stay right. Only reading it needs no word to the sender, and so never holds it up.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use crate::acceptance::protocol::Audit;
use crate::units::{Bytes, Gbps, Percent};

/// The checker reads for this long at a time, and then rests for as long as its share of the time demands.
const LOOK: Duration = Duration::from_micros(200);
/// Fits in the nearest cache.
const PIECE: usize = 16 << 10;

pub struct Auditor<'a, R> {
    /// Copies from an offset in the buffer that the adapter writes to.
    read: R,
    expected: &'a [u8],
    /// Each with its offset in the buffer, its place in the payload, and whether it has been right yet.
    pieces: Vec<(usize, Range<usize>, bool)>,
    next: usize,
    pub has_seen_corruption: bool,
}

impl<'a, R: Fn(usize, &mut [u8])> Auditor<'a, R> {
    /// `slots` are the offsets at which messages land.
    pub fn new(expected: &'a [u8], slots: impl Iterator<Item = usize>, read: R) -> Self {
        let starts = slots.flat_map(|slot| (0..expected.len()).step_by(PIECE).map(move |start| (slot, start)));
        let pieces = starts.map(|(slot, start)| (slot + start, start..expected.len().min(start + PIECE), false));
        Self { read, expected, pieces: pieces.collect(), next: 0, has_seen_corruption: false }
    }

    /// Gives how many bytes it checked. A piece that is never right is left to the check at the end.
    fn check_piece(&mut self, scratch: &mut [u8]) -> usize {
        let position = self.next;
        self.next = (position + 1) % self.pieces.len();
        let (offset, range, was_right) = &mut self.pieces[position];
        let found = &mut scratch[..range.len()];
        (self.read)(*offset, found);
        let is_right = *found == self.expected[range.clone()];
        self.has_seen_corruption |= *was_right && !is_right;
        *was_right |= is_right;
        if *was_right { found.len() } else { 0 }
    }

    /// Checks for `duty` of the time until the stream ends.
    pub fn run(&mut self, duty: Percent, has_ended: impl Fn() -> bool) -> Option<Audit> {
        let (start, rest) = (Instant::now(), LOOK.mul_f64(1.0 / duty.fraction().clamp(0.001, 1.0) - 1.0));
        let (mut scratch, mut checked, mut busy) = (vec![0; PIECE], 0, Duration::ZERO);
        while !has_ended() {
            let began = Instant::now();
            while began.elapsed() < LOOK {
                checked += self.check_piece(&mut scratch) as u64;
            }
            // A look that took longer was spent off the CPU.
            busy += LOOK;
            thread::sleep(rest);
        }
        let time = Percent(100.0 * busy.div_duration_f64(start.elapsed()));
        Some(Audit { rate: Gbps::from_transfer(Bytes(checked), start.elapsed())?, time })
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn a_wrong_bit_is_seen_although_the_next_message_mends_it_and_what_was_there_before_is_not() {
        let expected: Vec<u8> = (0..40_000).map(|index| index as u8 | 1).collect();
        let buffer = RefCell::new(vec![0; 2 * expected.len()]);
        let read = |offset: usize, into: &mut [u8]| into.copy_from_slice(&buffer.borrow()[offset..][..into.len()]);
        let mut auditor = Auditor::new(&expected, [0, expected.len()].into_iter(), read);
        let mut pass = || {
            let checked: usize = (0..6).map(|_| auditor.check_piece(&mut [0; PIECE])).sum();
            (checked, auditor.has_seen_corruption)
        };
        assert_eq!(pass(), (0, false));
        buffer.replace(expected.repeat(2));
        assert_eq!(pass(), (80_000, false));
        buffer.borrow_mut()[79_999] ^= 4;
        assert_eq!(pass(), (80_000, true));
        buffer.replace(expected.repeat(2));
        assert_eq!(pass(), (80_000, true));
    }
}
