//! The keys about cable health: `cable_health`, the limits on bit error rates, and a simulated cable's faults.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Expect, Plan, Switch, is_default};
use crate::units::{Ber, Dbm, serde_as_text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CableHealth {
    /// Run mlxlink on the nodes through `sudo -n`.
    #[serde(skip_serializing_if = "is_default")]
    pub sudo: bool,
}

impl Plan {
    pub fn reads_cables(&self) -> bool {
        self.cable_health != Switch::Off
    }

    /// Whether a link that cannot be read leaves the run incomplete.
    pub fn requires_cables(&self) -> bool {
        self.cable_health.settings().is_some() || self.expectations().any(Expect::limits_errors)
    }

    /// The plan's own, and then each group's.
    pub fn expectations(&self) -> impl Iterator<Item = &Expect> {
        std::iter::once(&self.expect).chain(self.groups.iter().map(|group| &group.expect))
    }

    pub(super) fn cable_conflict(&self) -> Option<String> {
        (!self.reads_cables() && self.requires_cables())
            .then(|| "expect.ber and expect.raw_ber cannot be checked with `cable_health: false`".to_owned())
    }
}

impl Expect {
    pub fn limits_errors(&self) -> bool {
        self.ber.or(self.raw_ber).is_some()
    }
}

/// A bit error rate as a plan gives it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PlannedBer(pub Ber);

impl FromStr for PlannedBer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = text.replace(char::is_whitespace, "").replace(['−', '–'], "-").replace(',', ".");
        let plain = plain.strip_prefix("10^").map_or(plain.clone(), |exponent| format!("1e{exponent}"));
        match plain.parse() {
            Ok(rate) if (1e-20..=1e-3).contains(&rate) => Ok(Self(Ber(rate))),
            _ => Err(format!("\"{}\" is not a bit error rate from 1e-20 to 1e-3; write it like 1e-15", text.trim())),
        }
    }
}

impl fmt::Display for PlannedBer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:e}", self.0.0)
    }
}

serde_as_text!(PlannedBer, "a bit error rate such as 1e-15");

/// What mlxlink shows at one end of a simulated cable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a signal such as {raw_ber: 6e-5}")]
pub struct PlantedSignal {
    /// The rate of errors that are left after correction.
    #[serde(skip_serializing_if = "is_default")]
    pub ber: Option<PlannedBer>,
    /// The rate of errors before correction.
    #[serde(skip_serializing_if = "is_default")]
    pub raw_ber: Option<PlannedBer>,
    /// The light that the first lane receives, in dBm.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<f64>")]
    pub light: Option<Dbm>,
    /// The status opcode, such as 1024 for unplugged.
    #[serde(skip_serializing_if = "is_default")]
    pub opcode: Option<u16>,
    /// The serial number, as after a replacement.
    #[serde(skip_serializing_if = "is_default")]
    pub serial: Option<String>,
    /// The cable is passive copper, at both ends.
    #[serde(skip_serializing_if = "is_default")]
    pub copper: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(text: &str) -> Result<Plan, String> {
        Plan::parse(&format!("nodes: n1\n{text}\n"), "plan.yaml").map_err(|error| error.to_string())
    }

    #[test]
    fn a_limit_is_read_as_people_write_it_and_asks_for_the_readings() {
        for text in ["1e-15", "1E-15", "1.0e-15", "\"1e-15\"", "10^-15", "1e−15", "0.000000000000001"] {
            let plan = plan(&format!("expect: {{ber: {text}}}")).unwrap();
            assert_eq!((plan.expect.ber, plan.requires_cables()), (Some(PlannedBer(Ber(1e-15))), true), "{text}");
        }
        for text in ["1e15", "0", "-1e-15", "nan", "low"] {
            assert!(plan(&format!("expect: {{ber: {text}}}")).unwrap_err().contains("like 1e-15"), "{text}");
        }
        assert!(plan("expect: {raw_ber: 1e-7}\ncable_health: false").unwrap_err().contains("cannot be checked"));
        assert!(plan("").is_ok_and(|plan| plan.reads_cables() && !plan.requires_cables()));
    }
}
