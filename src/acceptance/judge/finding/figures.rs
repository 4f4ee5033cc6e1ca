//! What a finding saw and what it expected, for programs to read.

use serde::{Deserialize, Serialize};

use crate::units::Gbps;

/// A number, or a name such as `4xHDR`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Number(f64),
    Text(String),
}

/// What was seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Observed {
    pub value: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
}

/// How the observed value has to stand to the expected one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Bound {
    AtLeast(Value),
    AtMost(Value),
    Equal(Value),
}

/// What should have been seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Expected {
    #[serde(flatten)]
    pub bound: Bound,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
}

impl Observed {
    /// To five digits. More would be noise.
    pub(crate) fn number(value: f64, unit: &str) -> Self {
        let rounded = format!("{value:.4e}").parse().unwrap_or(value);
        Self { value: Value::Number(rounded), unit: (!unit.is_empty()).then(|| unit.to_owned()) }
    }

    pub(crate) fn rate(rate: Gbps) -> Self {
        Self::number(rate.0, "Gb/s")
    }

    pub(crate) fn text(value: impl ToString) -> Self {
        Self { value: Value::Text(value.to_string()), unit: None }
    }

    pub(crate) fn as_number(&self) -> Option<f64> {
        if let Value::Number(number) = self.value { Some(number) } else { None }
    }

    /// This value as an expectation, as in `Observed::rate(mark).bound(Bound::AtLeast)`.
    pub(crate) fn bound(self, bound: fn(Value) -> Bound) -> Expected {
        Expected { bound: bound(self.value), unit: self.unit }
    }
}
