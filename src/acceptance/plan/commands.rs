//! `tests.commands`: shell commands that run on every node.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize};

use super::is_default;
use super::schema::word_or_rules_schema;
use super::values::within;
use crate::units::{Span, serde_as_text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a command such as {name: same kernel, run: uname -r, expect: same}")]
pub struct NodeCommand {
    /// What the report calls it. Left out, it is the command.
    #[serde(default, skip_serializing_if = "is_default")]
    name: Option<String>,
    /// The command, for `sh -c`.
    pub run: String,
    /// What must hold. Left out, it only has to exit with 0.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "word_or_rules")]
    #[schemars(schema_with = "word_or_rules_schema")]
    pub expect: CommandExpect,
    /// Left out, it is 30 s.
    #[serde(default, skip_serializing_if = "is_default")]
    timeout: Option<Span>,
}

impl NodeCommand {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(self.run.trim())
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.map_or(Duration::from_secs(30), |span| span.0)
    }
}

/// Findings and waivers know a command by its name, so a name that repeats gets a number, as in `dmesg (2)`.
pub(super) fn with_distinct_names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<NodeCommand>, D::Error> {
    let (mut commands, mut taken) = (Vec::<NodeCommand>::deserialize(deserializer)?, HashSet::new());
    for command in &mut commands {
        let (name, mut number) = (command.name().to_owned(), 1);
        while !taken.insert(command.name().to_owned()) {
            number += 1;
            command.name = Some(format!("{name} ({number})"));
        }
    }
    Ok(commands)
}

/// All that is given must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CommandExpect {
    /// The exit code. Left out, it is 0.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "within::<_, _, 0, 255>")]
    #[schemars(range(min = 0, max = 255))]
    pub status: Option<i32>,
    /// The output has a match of this regular expression.
    #[serde(skip_serializing_if = "is_default")]
    pub matches: Option<Pattern>,
    /// The output has no match of this regular expression.
    #[serde(skip_serializing_if = "is_default")]
    pub lacks: Option<Pattern>,
    /// Every node prints the same.
    #[serde(skip_serializing_if = "is_default")]
    pub same: bool,
}

fn word_or_rules<'de, D: Deserializer<'de>>(deserializer: D) -> Result<CommandExpect, D::Error> {
    struct Either;
    impl<'de> Visitor<'de> for Either {
        type Value = CommandExpect;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("success, same, {status: 1}, {matches: PATTERN} or {lacks: PATTERN}")
        }

        fn visit_str<E: de::Error>(self, word: &str) -> Result<CommandExpect, E> {
            match word.trim().to_lowercase().as_str() {
                "success" => Ok(CommandExpect::default()),
                "same" => Ok(CommandExpect { same: true, ..CommandExpect::default() }),
                _ => Err(E::invalid_value(de::Unexpected::Str(word), &self)),
            }
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<CommandExpect, A::Error> {
            CommandExpect::deserialize(de::value::MapAccessDeserializer::new(map))
        }
    }
    deserializer.deserialize_any(Either)
}

/// A regular expression in which `^` and `$` match at each line.
#[derive(Clone, Debug)]
pub struct Pattern(pub Regex);

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        RegexBuilder::new(text).multi_line(true).crlf(true).build().map(Self).map_err(|error| {
            // The lines before the last one draw the pattern.
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("\"{text}\" is not a regular expression: {cause}")
        })
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(Pattern, "a regular expression");
