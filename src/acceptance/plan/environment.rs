//! A job's variables. Their values may be secrets, so a plan that is written out has only their names.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

/// What is written in place of every value.
const WITHHELD: &str = "(withheld)";

#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// The names and values, or why there are none: the plan was read back from a report.
    pub fn variables(&self) -> Result<&BTreeMap<String, String>, String> {
        match self.0.iter().find(|(_, value)| *value == WITHHELD) {
            Some((name, _)) => Err(format!("reports do not hold the value of {name}")),
            None => Ok(&self.0),
        }
    }
}

impl Serialize for Environment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.keys().map(|name| (name, WITHHELD)))
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
