//! The genders database: lines of `hostlist attr,attr=value`, and queries on it.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use itertools::Itertools;

use super::{TargetError, read_text, without_comment};
use crate::hostset::{self, HostlistError, MAX_NAMES, natural_cmp};

const OPERATORS: [&str; 3] = ["||", "&&", "--"];
const MAX_NESTING: usize = 64;

/// Each node's attributes, with the nodes in natural order.
#[derive(Default)]
pub struct Genders(IndexMap<String, HashMap<String, String>>);

/// For each node of the database, whether it matches.
type Matches = Vec<bool>;

/// Where the database is, given the file that the user named, if any.
pub fn path(named: Option<&str>) -> PathBuf {
    let name = named.map(str::to_owned).or(env::var("PDSH_GENDERS_FILE").ok()).unwrap_or("genders".into());
    if name.starts_with('.') {
        return name.into();
    }
    PathBuf::from(env::var_os("PDSH_GENDERS_DIR").unwrap_or("/etc".into())).join(name)
}

impl Genders {
    pub fn load(path: &Path) -> Result<Self, TargetError> {
        Self::parse(&read_text(path)?, path)
    }

    fn parse(text: &str, path: &Path) -> Result<Self, TargetError> {
        let mut genders = Self::default();
        for (number, line) in (1..).zip(text.lines()) {
            genders.add(without_comment(line)).map_err(|error| error.at(path, number))?;
        }
        genders.0.sort_by(|a, _, b, _| natural_cmp(a, b));
        Ok(genders)
    }

    fn add(&mut self, line: &str) -> Result<(), TargetError> {
        let (nodes, attributes) = split_line(line);
        let attributes = attributes.split(',').map(str::trim).filter(|attribute| !attribute.is_empty());
        let attributes = attributes.map(|attribute| attribute.split_once('=').unwrap_or((attribute, "")));
        let attributes = attributes.map(|(key, value)| (key.trim(), value.trim())).collect_vec();
        if let Some((key, _)) = attributes.iter().find(|(key, _)| key.contains(char::is_whitespace)) {
            return Err(TargetError::Invalid(format!("\"{key}\" needs a comma between its attributes")));
        }
        for node in hostset::expand(nodes)? {
            let value_here = |value: &str| value.split("%%").map(|part| part.replace("%n", &node)).join("%");
            let values = attributes.iter().map(|&(key, value)| (key.to_owned(), value_here(value))).collect_vec();
            self.0.entry(node).or_default().extend(values);
        }
        if self.0.len() > MAX_NAMES { Err(HostlistError::TooMany.into()) } else { Ok(()) }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// An attribute's value on a node: empty if it has the attribute with no value.
    pub fn value(&self, node: &str, attribute: &str) -> Option<&str> {
        self.0.get(node)?.get(attribute).map(String::as_str)
    }

    /// The nodes that match, in natural order.
    pub fn query(&self, query: &str) -> Result<Vec<&str>, TargetError> {
        let mut rest = query;
        let matches = self.expression(&mut rest, 0).filter(|_| rest.trim().is_empty());
        let matches = matches.ok_or_else(|| TargetError::Invalid(format!("bad genders query \"{query}\"")))?;
        Ok(self.nodes().zip(matches).filter_map(|(node, matches)| matches.then_some(node)).collect())
    }

    /// Binary operators have equal precedence, and apply left to right.
    fn expression(&self, rest: &mut &str, depth: usize) -> Option<Matches> {
        let mut matches = self.term(rest, depth)?;
        while let Some(operator) = OPERATORS.into_iter().find(|operator| eat(rest, operator)) {
            for (left, right) in matches.iter_mut().zip(self.term(rest, depth)?) {
                match operator {
                    "||" => *left |= right,
                    "&&" => *left &= right,
                    _ => *left &= !right,
                }
            }
        }
        Some(matches)
    }

    fn term(&self, rest: &mut &str, depth: usize) -> Option<Matches> {
        if depth > MAX_NESTING {
            return None;
        }
        if eat(rest, "~") {
            return Some(self.term(rest, depth + 1)?.into_iter().map(|matches| !matches).collect());
        }
        if eat(rest, "(") {
            return self.expression(rest, depth + 1).filter(|_| eat(rest, ")"));
        }
        let stops = OPERATORS.into_iter().chain(["(", ")", "~", " ", "\t"]);
        let (test, after) = rest.split_at(stops.filter_map(|stop| rest.find(stop)).min().unwrap_or(rest.len()));
        *rest = after;
        let holds = |attributes: &HashMap<String, String>| match test.split_once('=') {
            Some((key, value)) => attributes.get(key).is_some_and(|actual| actual == value),
            None => attributes.contains_key(test),
        };
        (!test.is_empty()).then(|| self.0.values().map(holds).collect())
    }
}

/// The attributes start at the first blank that is not inside the hostlist's brackets or after one of its commas.
fn split_line(line: &str) -> (&str, &str) {
    let ends_hostlist = |&at: &usize| {
        let before = line[..at].trim_end();
        !before.ends_with(',') && before.rfind('[') <= before.rfind(']')
    };
    line.split_at(line.match_indices(char::is_whitespace).map(|(at, _)| at).find(ends_hostlist).unwrap_or(line.len()))
}

fn eat(rest: &mut &str, token: &str) -> bool {
    *rest = rest.trim_start();
    rest.strip_prefix(token).map(|after| *rest = after).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site() -> Genders {
        let text = "c[10, 9], c1 node, os=deb # old\nc[9-10]\tgpu,altname=%n-eth%%\nhead\nhead big-mem\n";
        Genders::parse(text, Path::new("genders")).unwrap()
    }

    #[test]
    fn queries_combine_left_to_right() {
        for (query, nodes) in [
            ("node", "c1 c9 c10"),
            ("os=deb--gpu", "c1"),
            ("big-mem||node&&gpu", "c9 c10"),
            ("big-mem || (node && gpu)", "c9 c10 head"),
            ("~gpu", "c1 head"),
            ("unknown", ""),
        ] {
            assert_eq!(site().query(query).unwrap().join(" "), nodes, "{query}");
        }
    }

    #[test]
    fn bad_queries_are_refused() {
        for query in ["", "(gpu", "gpu)", "gpu&&", "gpu node", &"(".repeat(100_000)] {
            assert!(site().query(query).is_err());
        }
    }

    #[test]
    fn values_name_their_node() {
        assert_eq!(site().value("c9", "altname"), Some("c9-eth%"));
    }
}
