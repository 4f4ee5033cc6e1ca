//! How much of a soak's time its receivers spend on checking data. Reading memory that an adapter writes to may slow
//! the adapter, by an amount that only trying shows.

use std::collections::HashMap;

use crate::acceptance::record::Round;
use crate::acceptance::record::evidence::{Outcome, Reading};
use crate::stats::median;
use crate::units::{Gbps, Percent};

/// So little cannot cost more than 1% of the rate, even if it stopped the traffic outright.
const LEAST: f64 = 0.01;
/// A little under 1%, to leave room for noise.
const ALLOWED_LOSS: f64 = 0.008;
/// A loss that is hidden in a noise of 0.1% stays within what is allowed.
const FASTEST_GROWTH: f64 = 8.0;

pub struct Governor {
    duty: f64,
    /// Each transfer's rate in the latest interval with the least checking.
    undisturbed: HashMap<[usize; 2], Gbps>,
}

impl Default for Governor {
    fn default() -> Self {
        Self { duty: LEAST, undisturbed: HashMap::new() }
    }
}

impl Governor {
    /// For the next interval.
    pub fn duty(&self) -> Percent {
        Percent(self.duty * 100.0)
    }

    /// Takes an interval that ran at `duty`.
    pub fn account(&mut self, interval: &Round) {
        let rates = interval.transfers().filter_map(|(ports, outcome)| match outcome {
            Outcome::Read { reading: Reading::Rate { rate, .. }, .. } => Some((ports, rate)),
            _ => None,
        });
        if self.duty <= LEAST {
            (self.undisturbed, self.duty) = (rates.collect(), LEAST * FASTEST_GROWTH);
            return;
        }
        // The median, since one port that sags is no doing of the checking.
        let kept = median(rates.filter_map(|(ports, rate)| Some(rate / *self.undisturbed.get(&ports)?)));
        let affordable = kept.map_or(LEAST, |kept| ALLOWED_LOSS * (self.duty - LEAST) / (1.0 - kept).max(0.0));
        self.duty = affordable.min(self.duty * FASTEST_GROWTH).clamp(LEAST, 1.0);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::acceptance::record::Purpose;
    use crate::acceptance::record::evidence::TestName;
    use crate::units::Bytes;

    /// The duty of each interval, in percent, where checking all the time costs this share of the rate.
    fn duties(cost: f64) -> [f64; 6] {
        let mut governor = Governor::default();
        [(); 6].map(|()| {
            let (duty, mut round) = (governor.duty(), Round::new(TestName::Soak, Purpose::Planned, Bytes(1)));
            assert!(cost * duty.fraction() < 0.01, "{duty} loses too much");
            let reading = Reading::Rate { rate: Gbps(200.0 * (1.0 - cost * duty.fraction())), window: Duration::ZERO };
            round.push([0, 1], Outcome::Read { reading, corrupt: false });
            governor.account(&round);
            duty.0.round()
        })
    }

    #[test]
    fn checking_grows_as_far_as_keeps_the_rate_within_one_percent() {
        assert_eq!(duties(0.0), [1.0, 8.0, 64.0, 100.0, 100.0, 100.0]);
        assert_eq!(duties(0.02), [1.0, 8.0, 40.0, 40.0, 40.0, 40.0]);
        assert_eq!(duties(0.1), [1.0, 8.0, 8.0, 8.0, 8.0, 8.0]);
    }
}
