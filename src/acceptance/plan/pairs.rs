//! Which pairs of nodes a test covers.

use std::fmt;

use schemars::JsonSchema;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use super::Count;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Pairs {
    /// Every ordered pair.
    All,
    /// Each node to the next, and the last to the first.
    Ring,
    /// Few pairs that cross every cable that the routes use.
    Cover,
    /// As `Cover`, and each port with several partners in both directions.
    Spread,
    #[serde(untagged)]
    Sample(Sample),
    #[serde(untagged)]
    Rotation(Rotation),
    /// Exactly these, each as sender and receiver.
    #[serde(untagged)]
    List(Vec<(String, String)>),
}

/// A random share of all ordered pairs, spread evenly over the nodes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Sample {
    pub sample: Count<{ u32::MAX as u64 }>,
    pub seed: u64,
}

/// What a time budget makes of all pairs: each node with its neighbours, and with `rings` more partners.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Rotation {
    pub rings: Count<{ u32::MAX as u64 }>,
    pub turn: u64,
}

/// The keys of a random sample, or of a rotating one.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("dependencies" = {"seed": ["sample"], "turn": ["rings"]}))]
pub(super) struct Keys {
    /// This many pairs, drawn at random.
    sample: Option<Count<{ u32::MAX as u64 }>>,
    /// The same seed draws the same sample.
    seed: Option<u64>,
    /// Both neighbours, and this many more partners for each node.
    rings: Option<Count<{ u32::MAX as u64 }>>,
    /// Where the further partners begin.
    turn: Option<u64>,
}

impl<'de> Deserialize<'de> for Pairs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PairsVisitor)
    }
}

struct PairsVisitor;

impl<'de> Visitor<'de> for PairsVisitor {
    type Value = Pairs;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "all, ring, cover, spread, {sample: 100, seed: 1}, or a list such as [[node1, node2], [node2, node1]]",
        )
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<Pairs, E> {
        match word.to_lowercase().as_str() {
            "all" => Ok(Pairs::All),
            "ring" => Ok(Pairs::Ring),
            "cover" => Ok(Pairs::Cover),
            "spread" => Ok(Pairs::Spread),
            _ => Err(E::invalid_value(de::Unexpected::Str(word), &self)),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Pairs, A::Error> {
        match Keys::deserialize(de::value::MapAccessDeserializer::new(map))? {
            Keys { sample: Some(sample), seed, rings: None, turn: None } => {
                Ok(Pairs::Sample(Sample { sample, seed: seed.unwrap_or(0) }))
            }
            Keys { sample: None, seed: None, rings: Some(rings), turn } => {
                Ok(Pairs::Rotation(Rotation { rings, turn: turn.unwrap_or(0) }))
            }
            _ => Err(de::Error::invalid_value(de::Unexpected::Map, &self)),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Pairs, A::Error> {
        let pairs: Vec<(String, String)> = Deserialize::deserialize(de::value::SeqAccessDeserializer::new(list))?;
        match pairs.iter().find(|(from, to)| from == to) {
            Some((node, _)) => Err(de::Error::custom(format!("{node} is paired with itself, which tests no cable"))),
            None if pairs.is_empty() => Err(de::Error::invalid_length(0, &self)),
            None => Ok(Pairs::List(pairs)),
        }
    }
}

impl fmt::Display for Pairs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("all pairs"),
            Self::Ring => f.write_str("a ring"),
            Self::Cover => f.write_str("pairs that cover the cables"),
            Self::Spread => f.write_str("pairs spread over every port and cable"),
            Self::Sample(Sample { sample, seed }) => write!(f, "a sample of {} pairs (seed {seed})", sample.0),
            Self::Rotation(Rotation { rings, .. }) => {
                write!(f, "a rotating sample of {} partners each", rings.0.saturating_add(2))
            }
            Self::List(_) => f.write_str("listed pairs"),
        }
    }
}
