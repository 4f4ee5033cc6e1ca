//! Data rates.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Bytes, UnitError, number, serde_as_text};

/// Decimal gigabits per second, the unit that links are rated in.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Gbps(pub f64);

impl Gbps {
    /// `None` when no time passed: an infinite rate would clear any mark.
    pub(crate) fn from_transfer(moved: Bytes, took: Duration) -> Option<Self> {
        (!took.is_zero()).then(|| Self(moved.0 as f64 * 8.0 / took.as_secs_f64() / 1e9))
    }

    pub(crate) fn min(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }

    pub(crate) fn max(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }
}

impl std::ops::Mul<f64> for Gbps {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self(self.0 * factor)
    }
}

impl std::ops::Div for Gbps {
    type Output = f64;

    fn div(self, other: Self) -> f64 {
        self.0 / other.0
    }
}

impl std::iter::Sum for Gbps {
    fn sum<I: Iterator<Item = Self>>(rates: I) -> Self {
        Self(rates.fold(0.0, |total, rate| total + rate.0))
    }
}

impl fmt::Display for Gbps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            gbps if gbps >= 10.0 || gbps == 0.0 => write!(f, "{gbps:.1} Gb/s"),
            gbps if gbps >= 1.0 => write!(f, "{gbps:.2} Gb/s"),
            gbps if gbps >= 0.001 => write!(f, "{:.1} Mb/s", gbps * 1e3),
            gbps => write!(f, "{:.1} kb/s", gbps * 1e6),
        }
    }
}

/// A rate that remembers the unit it was written in.
#[derive(Clone, Debug, PartialEq)]
pub struct Rate {
    value: f64,
    unit: String,
    one_unit: Gbps,
}

impl Rate {
    pub fn gbps(&self) -> Gbps {
        self.one_unit * self.value
    }

    /// Writes another rate in this one's unit, unless that is how rates are shown anyway.
    pub fn in_same_unit(&self, rate: Gbps) -> Option<String> {
        (self.one_unit != Gbps(1.0)).then(|| {
            let value = rate / self.one_unit;
            format!("{value:.*} {}", if value < 100.0 { 2 } else { 0 }, self.unit)
        })
    }
}

impl FromStr for Rate {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let (value, unit) = number::split(text, "180 Gb/s")?;
        let unit: String = unit.split_whitespace().collect();
        let text = text.trim();
        match bits_per_second(&unit) {
            UnitMeaning::Bits(_) if value == 0.0 => {
                Err(UnitError(format!("\"{text}\" is zero, which anything would pass")))
            }
            UnitMeaning::Bits(bits) => Ok(Self { value, unit, one_unit: Gbps(bits / 1e9) }),
            UnitMeaning::BitsOrBytes(prefix) => Err(UnitError(format!(
                "\"{text}\" could mean {value} {prefix}b/s (bits) or {value} {prefix}B/s (bytes); write one of those"
            ))),
            UnitMeaning::Unknown => {
                Err(UnitError(format!("\"{text}\" has no known unit of rate; use Gb/s, Mb/s, GB/s, MB/s or MiB/s")))
            }
        }
    }
}

enum UnitMeaning {
    Bits(f64),
    BitsOrBytes(String),
    Unknown,
}

fn bits_per_second(unit: &str) -> UnitMeaning {
    // perftest printed MiB/s under this label until 2024, and that is where people copy it from.
    if unit == "MB/sec" {
        return UnitMeaning::Bits(8.0 * 1024.0 * 1024.0);
    }
    if unit.is_empty() {
        return UnitMeaning::BitsOrBytes("G".into());
    }
    let lower = unit.to_ascii_lowercase();
    let amount = ["/second", "/sec", "/s", "ps"].iter().find_map(|per| lower.strip_suffix(per)).unwrap_or(&lower);
    let Some((factor, prefix, rest)) = super::size::split_prefix(amount) else { return UnitMeaning::Unknown };
    let has_both_cases = unit.contains(char::is_uppercase) && unit.contains(char::is_lowercase);
    let is_plainly_bits = unit.ends_with("bps") || unit.starts_with("kb");
    let is_capital = unit[amount.len() - rest.len()..].starts_with('B');
    match rest {
        "bit" | "bits" => UnitMeaning::Bits(factor),
        "byte" | "bytes" => UnitMeaning::Bits(factor * 8.0),
        "b" if has_both_cases && is_capital => UnitMeaning::Bits(factor * 8.0),
        // Nobody counts bits in powers of two, so `Mib/s` is as likely a slip for `MiB/s`.
        "b" if !prefix.ends_with('i') && (has_both_cases || is_plainly_bits) => UnitMeaning::Bits(factor),
        "b" | "" => UnitMeaning::BitsOrBytes(prefix.into()),
        _ => UnitMeaning::Unknown,
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.value, self.unit)
    }
}

serde_as_text!(Rate, "a rate such as 180 Gb/s");

/// A share of something, above 0 and at most 100%.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Percent(pub f64);

impl Percent {
    pub fn fraction(self) -> f64 {
        self.0 / 100.0
    }
}

impl FromStr for Percent {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        match number::split(text, "90%")? {
            (value, "%") if value > 0.0 && value <= 100.0 => Ok(Self(value)),
            _ => Err(UnitError(format!("\"{}\" is not a percentage above 0 and up to 100, such as 90%", text.trim()))),
        }
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.0)
    }
}

serde_as_text!(Percent, "a percentage such as 90%");

/// What a measured rate has to reach.
#[derive(Clone, Debug, PartialEq)]
pub enum RateMark {
    Rate(Rate),
    OfCeiling(Percent),
}

impl FromStr for RateMark {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        if text.contains('%') { text.parse().map(Self::OfCeiling) } else { text.parse().map(Self::Rate) }
    }
}

impl fmt::Display for RateMark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rate(rate) => rate.fmt(f),
            Self::OfCeiling(share) => share.fmt(f),
        }
    }
}

serde_as_text!(RateMark, "a rate such as 180 Gb/s, or a share of the ceiling such as 90%");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_gives_the_same_rate() {
        let cases = [
            ("90 Gb/s", 90.0),
            ("90Gbps", 90.0),
            ("90 gbps", 90.0),
            ("90 gbit/s", 90.0),
            ("90 GBit/s", 90.0),
            ("90\u{a0}Gb / sec", 90.0),
            ("11,25 GB/s", 90.0),
            ("11.25 GBytes/sec", 90.0),
            ("10 Mb/s", 0.01),
            ("14000 kb/s", 0.014),
            ("3200 MB/s", 25.6),
            ("1410 MiB/s", 11.828),
            ("3202.92 MB/sec", 26.868),
        ];
        for (text, gbps) in cases {
            let rate: Rate = text.parse().unwrap();
            assert!((rate.gbps().0 - gbps).abs() < 1e-3, "{text} is {}", rate.gbps());
            assert_eq!(rate.to_string().parse(), Ok(rate));
        }
    }

    #[test]
    fn bits_or_bytes_is_never_guessed() {
        for text in ["90 gb/s", "90", "90G", "90 GB/S", "90 GBPS"] {
            let error = text.parse::<Rate>().unwrap_err().to_string();
            assert!(error.contains("90 Gb/s") && error.contains("90 GB/s"), "{error}");
        }
        for text in ["0 Gb/s", "90 furlongs", "90 é/s", "1410 mib/s", "fast"] {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_mark_is_a_rate_or_a_share() {
        assert_eq!("90 %".parse(), Ok(RateMark::OfCeiling(Percent(90.0))));
        assert!("120%".parse::<RateMark>().is_err());
        let rate: Rate = "1410 MiB/s".parse().unwrap();
        assert_eq!(rate.in_same_unit(Gbps(13.1)).as_deref(), Some("1562 MiB/s"));
    }
}
