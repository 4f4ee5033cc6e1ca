//! Reads YAML strictly, and words its errors for someone who is not thinking about YAML.

use std::collections::HashSet;
use std::fmt;

use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::text::printable;

/// The parser's time grows with the square of the depth of brackets.
const DEEPEST_BRACKETS: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct YamlError {
    /// Line and column, from 1.
    place: Option<(usize, usize)>,
    message: String,
}

impl YamlError {
    /// In the form that editors jump to.
    pub fn in_file(&self, file: &str) -> String {
        let place = self.place.map(|(line, column)| format!(":{line}:{column}")).unwrap_or_default();
        format!("{}{place}: {}", printable(file), self.message)
    }

    fn explain(error: &serde_yaml::Error, text: &str) -> Self {
        let place = error.location().map(|place| (place.line(), place.column()));
        let mut message = error.to_string();
        if let Some((line, column)) = place {
            message = message.replacen(&format!(" at line {line} column {column}"), "", 1);
        }
        let message = unknown_key(&message).unwrap_or(message);
        Self { place, message: printable(&message).into_owned() }.with_hint(text)
    }

    fn with_hint(mut self, text: &str) -> Self {
        // Text pasted from a web page has these, and the parser trips some lines later.
        if let Some((line, (before, _))) =
            (1..).zip(text.lines()).find_map(|(n, line)| Some((n, line.split_once(":\u{a0}")?)))
        {
            let message = "a no-break space follows the colon; type a plain space".into();
            return Self { place: Some((line, before.chars().count() + 2)), message };
        }
        let line = self.place.and_then(|(line, _)| text.lines().nth(line - 1)).unwrap_or_default();
        let is_syntax =
            ["while parsing", "while scanning", "not allowed in this"].iter().any(|s| self.message.contains(s));
        if let Some(hint) = hint(line, is_syntax) {
            self.message = format!("{}; {}", self.message, printable(&hint));
        }
        self
    }
}

impl fmt::Display for YamlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place {
            Some((line, column)) => write!(f, "line {line}, column {column}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// Reads one document, and refuses a key that is given twice.
pub fn from_yaml<T: DeserializeOwned>(text: &str) -> Result<T, YamlError> {
    refuse_blanks(text, |_| true)?;
    serde_yaml::from_str(without_bom(text)).map_err(|error| YamlError::explain(&error, text))
}

/// Refuses a key with no value, unless `may_be_blank` allows the keys that lead to it.
pub fn refuse_blanks(text: &str, may_be_blank: fn(&[String]) -> bool) -> Result<(), YamlError> {
    let mut depths = text.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(b"[{".contains(&byte))).saturating_sub(usize::from(b"]}".contains(&byte)));
        Some(*depth)
    });
    if depths.any(|depth| depth > DEEPEST_BRACKETS) {
        return Err(YamlError { place: None, message: format!("brackets are nested over {DEEPEST_BRACKETS} deep") });
    }
    Walk { keys: &mut Vec::new(), may_be_blank }
        .deserialize(serde_yaml::Deserializer::from_str(without_bom(text)))
        .map_err(|error| YamlError::explain(&error, text))
}

fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// Rewords serde's "unknown field `x`, expected one of `a`, `b`".
fn unknown_key(message: &str) -> Option<String> {
    let (section, rest) = message.split_once("unknown field `")?;
    let (key, expected) = rest.rsplit_once("`, expected ")?;
    let valid: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    let likeness = |valid: &str| strsim::jaro_winkler(&key.to_lowercase().replace('-', "_"), valid);
    let nearest = valid.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
    let belongs_to_expect = serde_json::from_value::<super::Expect>(serde_json::json!({ key: null })).is_ok();
    Some(if section.is_empty() && belongs_to_expect {
        format!("unknown key `{key}`; did you mean to indent it under `expect`?")
    } else if likeness(nearest) > 0.8 {
        format!("{section}unknown key `{key}`; did you mean `{nearest}`?")
    } else {
        format!("{section}unknown key `{key}`; the nearest is `{nearest}`, and the keys here are {}", valid.join(", "))
    })
}

/// The likely slip in the line that was refused.
fn hint(line: &str, is_syntax: bool) -> Option<String> {
    let line = line.split(" #").next().unwrap_or_default();
    let indent = &line[..line.len() - line.trim_start().len()];
    let mut words = line.split([' ', '{', '}']).map(|word| word.trim_start_matches('[').trim_end_matches(','));
    if indent.contains(|c| c != ' ') {
        Some("indent with plain spaces, not tabs or no-break spaces".into())
    } else if line.starts_with("```") {
        Some("remove the Markdown fence lines".into())
    } else if line.contains(['“', '”', '‘', '’']) {
        Some("use straight quotes, not curly ones".into())
    } else if !is_syntax {
        (line.contains(':') && !line.contains(": ") && !line.trim_end().ends_with(':'))
            .then(|| "put a space after the colon".into())
    } else if let Some(hostlist) = words.find(|word| word.starts_with('@') || word.contains('[')) {
        let closes_list = hostlist.matches(']').count() > hostlist.matches('[').count();
        let hostlist = hostlist.strip_suffix(']').filter(|_| closes_list).unwrap_or(hostlist);
        Some(format!("YAML gives [ and @ its own meaning, so quote the hostlist: \"{hostlist}\""))
    } else {
        line.contains(['>', '*', '%']).then(|| "put the value in quotes, like \">= 20.39\"".into())
    }
}

/// Visits every value, since serde itself keeps the last of two equal keys and takes a blank for "not given".
struct Walk<'a> {
    keys: &'a mut Vec<String>,
    may_be_blank: fn(&[String]) -> bool,
}

impl Walk<'_> {
    fn inner(&mut self) -> Walk<'_> {
        Walk { keys: self.keys, may_be_blank: self.may_be_blank }
    }

    fn blank<E: de::Error>(&self) -> Result<(), E> {
        if (self.may_be_blank)(self.keys) { Ok(()) } else { Err(E::custom("this is empty; give a value or remove it")) }
    }
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($visit:ident($value:ty)),*) => {$(
        fn $visit<E: de::Error>(self, _: $value) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a plain value; quote one that starts with !")
    }

    accept!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128), visit_f64(f64));

    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        self.blank()
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.blank()
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        if text.trim().is_empty() { self.blank() } else { Ok(()) }
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<(), A::Error> {
        let mut is_empty = true;
        while list.next_element_seed(self.inner())?.is_some() {
            is_empty = false;
        }
        let names_nothing = self.keys.last().is_some_and(|key| key == "nodes" || key == "devices");
        if is_empty && names_nothing { self.blank() } else { Ok(()) }
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        let mut seen = HashSet::new();
        while let Some(key) = map.next_key_seed(NewKey(&mut seen))? {
            self.keys.push(key);
            map.next_value_seed(self.inner())?;
            self.keys.pop();
        }
        Ok(())
    }
}

/// A key that its map has not had yet.
struct NewKey<'a>(&'a mut HashSet<String>);

impl<'de> DeserializeSeed<'de> for NewKey<'_> {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<String, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for NewKey<'_> {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<String, E> {
        if self.0.insert(key.to_owned()) {
            Ok(key.to_owned())
        } else {
            Err(E::custom(format!("the key `{key}` is given twice; keep one")))
        }
    }
}
