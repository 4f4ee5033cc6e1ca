//! Bit error rates and optical power.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Gbps;

/// Errors for each bit on the wire.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Ber(pub f64);

/// A link at a given rate shows no error in this many errors' worth of bits only one time in twenty.
const UNSEEN_ERRORS: f64 = 3.0;
/// The normal distribution's one-sided 95% point.
const Z_95: f64 = 1.645;

impl Ber {
    /// `None` when no bits passed.
    pub fn of(errors: u64, bits: f64) -> Option<Self> {
        (bits > 0.0).then(|| Self(errors as f64 / bits))
    }

    /// The highest rate that could well have given so few errors: the Poisson bound at 95%, by Wilson and Hilferty.
    pub fn ruled_out_by(errors: u64, bits: f64) -> Option<Self> {
        let next = errors as f64 + 1.0;
        let most = next * (1.0 - 1.0 / (9.0 * next) + Z_95 / (3.0 * next.sqrt())).powi(3);
        (bits > 0.0).then(|| Self(most.max(UNSEEN_ERRORS) / bits))
    }

    /// How long a link has to go without an error to rule this rate out, in whole seconds or, if long, minutes.
    pub fn time_to_rule_out(self, link: Gbps) -> Duration {
        let seconds = UNSEEN_ERRORS / self.0 / (link.0 * 1e9);
        let step = if seconds > 120.0 { 60.0 } else { 1.0 };
        Duration::from_secs(((seconds / step - 1e-9).ceil() * step) as u64)
    }
}

impl fmt::Display for Ber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&if self.0 == 0.0 { "0".to_owned() } else { format!("{:.1e}", self.0).replace(".0e", "e") })
    }
}

/// Decibels above a milliwatt.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Dbm(pub f64);

impl fmt::Display for Dbm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1} dBm", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bounds_are_those_of_the_poisson_tables() {
        for (errors, most) in [(0, 3.0), (1, 4.74), (10, 16.96), (100, 118.08)] {
            assert!((Ber::ruled_out_by(errors, 1.0).unwrap().0 / most - 1.0).abs() < 0.005, "{errors}");
        }
        assert_eq!(Ber::ruled_out_by(0, 0.0), None);
        let times = [1e-12, 1e-15].map(|limit| Ber(limit).time_to_rule_out(Gbps(400.0)).as_secs());
        assert_eq!(times, [8, 125 * 60]);
        assert_eq!([0.0, 1e-15, 5.64e-10].map(|rate| Ber(rate).to_string()), ["0", "1e-15", "5.6e-10"]);
    }
}
