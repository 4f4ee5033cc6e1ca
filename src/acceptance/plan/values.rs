//! Shapes of value that several keys share. Errors are raised inside visitors, where they get a line and column.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::str::FromStr;

use serde::de::{self, Deserializer, IntoDeserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use crate::hosts::hostset;
use crate::units::{Mtu, serde_as_text};

/// One piece of text, or a list of them.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OneOrMany<T>(pub Vec<T>);

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for OneOrMany<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a name, or a list of names")
            }

            fn visit_unit<E: de::Error>(self) -> Result<Vec<T>, E> {
                Ok(Vec::new())
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
                T::deserialize(text.into_deserializer()).map(|one| vec![one])
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(list))
            }
        }
        deserializer.deserialize_any(Either(PhantomData)).map(Self)
    }
}

pub type Hostlists = OneOrMany<Hostlist>;

/// A hostlist, `^file` or `@group`, as it was written.
#[derive(Clone, Debug, PartialEq)]
pub struct Hostlist(String);

impl FromStr for Hostlist {
    type Err = hostset::HostlistError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Files, groups and set arithmetic are checked when they are resolved.
        if !text.contains(['^', '@', '!', '&', '/']) {
            hostset::expand(text)?;
        }
        Ok(Self(text.to_owned()))
    }
}

impl AsRef<str> for Hostlist {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Hostlist {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(Hostlist, "a hostlist such as node[01-16]");

/// Reads a whole number, quoted or not, through `convert`.
struct Number<T>(fn(u64) -> Result<T, String>);

impl<T> Visitor<'_> for Number<T> {
    type Value = Option<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a whole number")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Option<T>, E> {
        Ok(None)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Option<T>, E> {
        self.0(number).map(Some).map_err(E::custom)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Option<T>, E> {
        let number = text.trim().parse().map_err(|_| E::invalid_value(de::Unexpected::Str(text), &self))?;
        self.visit_u64(number)
    }
}

pub fn within<'de, D: Deserializer<'de>, T: TryFrom<u64>, const LEAST: u64, const MOST: u64>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    deserializer.deserialize_any(Number(|number| {
        let fitting = T::try_from(number).ok().filter(|_| (LEAST..=MOST).contains(&number));
        fitting.ok_or_else(|| format!("{number} is out of range; use {LEAST} to {MOST}"))
    }))
}

pub fn mtu<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Mtu>, D::Error> {
    deserializer.deserialize_any(Number(|bytes| bytes.to_string().parse::<Mtu>().map_err(|error| error.to_string())))
}
