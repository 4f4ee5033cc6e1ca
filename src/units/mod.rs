//! Quantities with their units, read as people write them.
//!
//! Spelling is lenient, but what could mean two things is refused with both readings.

mod link;
mod number;
mod pcie;
mod rate;
mod signal;
mod size;
mod span;

pub use link::{Lanes, Link, LinkSpec, Mtu, Speed};
pub use pcie::PcieLink;
pub use rate::{Gbps, Percent, Rate, RateMark};
pub use signal::{Ber, Dbm};
pub use size::Bytes;
pub use span::Span;

/// Why a quantity was refused, and how to write it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct UnitError(String);

/// Stores a type as the text that its `Display` writes and its `FromStr` reads.
macro_rules! serde_as_text {
    ($name:ty, $expecting:literal) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                // An error raised inside the visitor carries the value's line and column.
                struct Text;
                impl serde::de::Visitor<'_> for Text {
                    type Value = $name;

                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str($expecting)
                    }

                    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<$name, E> {
                        text.parse().map_err(E::custom)
                    }
                }
                deserializer.deserialize_str(Text)
            }
        }
    };
}
pub(crate) use serde_as_text;
