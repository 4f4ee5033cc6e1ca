//! Amounts of data.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{UnitError, number};

/// Stored as a plain count. Plans, which need a unit, read it through [`FromStr`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Bytes(pub u64);

impl Bytes {
    pub const fn kib(count: u64) -> Self {
        Self(count << 10)
    }

    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }
}

/// Each prefix as it is properly written, the longer spelling first.
const PREFIXES: [(&str, f64); 8] = [
    ("Ki", (1u64 << 10) as f64),
    ("Mi", (1u64 << 20) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Ti", (1u64 << 40) as f64),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
];

/// Splits a lower-case unit into its prefix's factor, the prefix's proper spelling, and the rest.
pub(super) fn split_prefix(unit: &str) -> Option<(f64, &'static str, &str)> {
    PREFIXES
        .iter()
        .find_map(|&(prefix, factor)| Some((factor, prefix, unit.strip_prefix(&prefix.to_ascii_lowercase())?)))
        .or_else(|| unit.starts_with('b').then_some((1.0, "", unit)))
}

impl FromStr for Bytes {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let (value, unit) = number::split(text, "64KiB")?;
        let text = text.trim();
        let bytes = match split_prefix(&unit.to_ascii_lowercase()) {
            Some((factor, _, "b" | "byte" | "bytes")) => value * factor,
            Some((factor, prefix, "")) if prefix.ends_with('i') => value * factor,
            Some((_, prefix, "")) => {
                let binary = prefix.to_ascii_uppercase();
                return Err(UnitError(format!(
                    "\"{text}\" could mean {value} {binary}iB or {value} {prefix}B; write one of those"
                )));
            }
            _ if unit.is_empty() => {
                return Err(UnitError(format!("\"{text}\" could mean {value} B or {value} KiB; write the unit")));
            }
            _ => return Err(UnitError(format!("\"{text}\" has no known unit of size; use B, KiB, MiB, kB or MB"))),
        };
        if bytes > number::LARGEST {
            return Err(UnitError(format!("\"{text}\" is too large")));
        }
        Ok(Self(bytes.round() as u64))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = [(30, "GiB"), (20, "MiB"), (10, "KiB")]
            .into_iter()
            .find(|&(shift, _)| self.0 != 0 && self.0.trailing_zeros() >= shift);
        let (shift, unit) = whole.unwrap_or((0, "B"));
        write!(f, "{} {unit}", self.0 >> shift)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_need_a_whole_unit() {
        for (text, bytes) in [("64KiB", 65536), ("64 kib", 65536), ("64Ki", 65536), ("1 MB", 1_000_000), ("8 bytes", 8)]
        {
            assert_eq!(text.parse(), Ok(Bytes(bytes)), "{text}");
            assert_eq!(Bytes(bytes).to_string().parse(), Ok(Bytes(bytes)));
        }
        assert!("64k".parse::<Bytes>().unwrap_err().to_string().contains("64 KiB or 64 kB"));
        assert!("65536".parse::<Bytes>().is_err());
    }

    #[test]
    fn a_size_is_refused_rather_than_cut_to_fit() {
        assert!("99999999 TiB".parse::<Bytes>().unwrap_err().to_string().ends_with("is too large"));
    }
}
