//! Lengths of time.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::{UnitError, number, serde_as_text};

/// A duration that is written with its unit, such as `200ms`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

/// Nanoseconds in each unit and its spellings, the usual one first.
const UNITS: [(u64, &[&str]); 7] = [
    (86_400_000_000_000, &["d", "day", "days"]),
    (3_600_000_000_000, &["h", "hr", "hrs", "hour", "hours"]),
    (60_000_000_000, &["min", "m", "mins", "minute", "minutes"]),
    (1_000_000_000, &["s", "sec", "secs", "second", "seconds"]),
    (1_000_000, &["ms", "msec", "millisecond", "milliseconds"]),
    (1_000, &["us", "µs", "μs", "usec", "µsec", "microsecond", "microseconds"]),
    (1, &["ns", "nsec", "nanosecond", "nanoseconds"]),
];

/// Keeps every sum of spans and instants far from overflow.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);
/// From a day up, the last digits of a count of nanoseconds would be rounding error, so whole milliseconds are kept.
const COARSE_FROM: f64 = 86_400e9;

impl FromStr for Span {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let (value, unit) = number::split(text, "10s or 200ms")?;
        let text = text.trim();
        if unit.is_empty() {
            return Err(UnitError(format!(
                "\"{text}\" could mean {value} s, {value} ms or {value} us; write the unit"
            )));
        }
        let unit = unit.to_lowercase();
        let Some((nanoseconds, _)) = UNITS.iter().find(|(_, spellings)| spellings.contains(&unit.as_str())) else {
            return Err(UnitError(format!("\"{text}\" has no known unit of time; use one of us, ms, s, min, h or d")));
        };
        match rounded(value * *nanoseconds as f64) {
            span if span > LONGEST => Err(UnitError(format!("\"{text}\" is more than a hundred years"))),
            span => Ok(Self(span)),
        }
    }
}

fn rounded(nanoseconds: f64) -> Duration {
    if nanoseconds < COARSE_FROM {
        Duration::from_nanos(nanoseconds.round() as u64)
    } else {
        Duration::from_millis((nanoseconds / 1e6).round() as u64)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanoseconds = self.0.as_nanos() as u64;
        // Decimals read well in the small units, and no one wants 1.025 h.
        let fits = |unit: u64| nanoseconds >= unit && (unit <= 1_000_000_000 || nanoseconds.is_multiple_of(unit));
        let (unit, spellings) = UNITS.into_iter().find(|&(unit, _)| fits(unit)).unwrap_or(UNITS[3]);
        write!(f, "{} {}", nanoseconds as f64 / unit as f64, spellings[0])
    }
}

serde_as_text!(Span, "a time such as 10s or 200ms");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_and_written_with_their_unit() {
        let cases = [("1,5 µs", 1_500, "1.5 us"), ("200MS", 200_000_000, "200 ms"), ("1.5m", 90_000_000_000, "90 s")];
        for (text, nanoseconds, shown) in cases {
            let span: Span = text.parse().unwrap();
            assert_eq!((span.0, span.to_string().as_str()), (Duration::from_nanos(nanoseconds), shown));
            assert_eq!(shown.parse(), Ok(span));
        }
        for text in ["10", "10 parsecs", "999999999999999999999 h", "-1s"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_long_time_gains_no_stray_nanoseconds() {
        let span: Span = "400.4444425 days".parse().unwrap();
        assert_eq!(span.0, Duration::from_millis(34_598_399_832));
        assert_eq!(span.to_string().parse(), Ok(span));
    }
}
