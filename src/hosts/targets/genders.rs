//! The genders database: lines of `hostlist attr,attr=value`, and queries on it.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use itertools::Itertools;

use super::{TargetError, read_text};
use crate::hosts::hostset::{self, HostlistError, MAX_NAMES, natural_cmp, without_comment};

const OPERATORS: [&str; 3] = ["||", "&&", "--"];
const MAX_NESTING: usize = 64;
/// Every node of a line gets its own copy of the attributes, so a short file could fill any memory.
const MAX_EXPANDED_BYTES: usize = 512 << 20;
/// About what a node or an attribute takes besides its text.
const ENTRY_BYTES: usize = 64;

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

    pub fn parse(text: &str, path: &Path) -> Result<Self, TargetError> {
        let (mut genders, mut room) = (Self::default(), MAX_EXPANDED_BYTES);
        for (number, line) in (1..).zip(text.lines()) {
            genders.add(without_comment(line), &mut room).map_err(|error| error.at(path, number))?;
        }
        genders.0.sort_by(|a, _, b, _| natural_cmp(a, b));
        Ok(genders)
    }

    fn add(&mut self, line: &str, room: &mut usize) -> Result<(), TargetError> {
        let (nodes, attributes) = split_line(line);
        if nodes.contains(['"', ';', '=']) {
            return Err(TargetError::Invalid("a blank or a tab must come between nodes and their attributes".into()));
        }
        let attributes = attributes.split(',').map(str::trim).filter(|attribute| !attribute.is_empty());
        let attributes = attributes.map(|attribute| attribute.split_once('=').unwrap_or((attribute, "")));
        let attributes = attributes.map(|(key, value)| (key.trim(), value.trim())).collect_vec();
        if let Some((key, _)) = attributes.iter().find(|(key, _)| key.contains(char::is_whitespace)) {
            return Err(TargetError::Invalid(format!("\"{key}\" needs a comma between its attributes")));
        }
        let nodes = hostset::expand(nodes)?;
        *room = room.checked_sub(expanded_bytes(&nodes, &attributes)).ok_or_else(|| {
            TargetError::Invalid(format!("the nodes' attributes take more than {} MiB", MAX_EXPANDED_BYTES >> 20))
        })?;
        for node in nodes {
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
        let is_stop = |&at: &usize| stops.clone().any(|stop| rest[at..].starts_with(stop));
        let (test, after) = rest.split_at(rest.char_indices().map(|(at, _)| at).find(is_stop).unwrap_or(rest.len()));
        *rest = after;
        let holds = |attributes: &HashMap<String, String>| match test.split_once('=') {
            Some((key, value)) => attributes.get(key).is_some_and(|actual| actual == value),
            None => attributes.contains_key(test),
        };
        (!test.is_empty()).then(|| self.0.values().map(holds).collect())
    }
}

fn expanded_bytes(nodes: &[String], attributes: &[(&str, &str)]) -> usize {
    let name = nodes.iter().map(String::len).max().unwrap_or(0);
    let bytes =
        |(key, value): &(&str, &str)| ENTRY_BYTES + key.len() + value.len() + value.matches("%n").count() * name;
    nodes.len().saturating_mul(ENTRY_BYTES + name + attributes.iter().map(bytes).sum::<usize>())
}

/// The attributes start at the first blank that is not inside the hostlist's brackets or after one of its commas.
fn split_line(line: &str) -> (&str, &str) {
    let mut after_comma = false;
    let ends_hostlist = hostset::outside_brackets(|c| {
        after_comma = c == ',' || (after_comma && c.is_whitespace());
        c.is_whitespace() && !after_comma
    });
    let (nodes, attributes) = line.split_at(line.find(ends_hostlist).unwrap_or(line.len()));
    // A spreadsheet quotes a cell that holds commas.
    let unquoted = attributes.trim().strip_prefix('"').map(|rest| rest.trim_end_matches(['"', ' ', '\t']));
    (nodes.trim_matches('"'), unquoted.unwrap_or(attributes))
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
    fn a_short_file_cannot_fill_the_memory() {
        for attributes in ["a,".repeat(10_000), format!("a={}", "%n".repeat(100_000))] {
            let refusal = Genders::parse(&format!("head\nnode[1-1000] {attributes}"), Path::new("genders")).err();
            assert_eq!(refusal.unwrap().to_string(), "genders, line 2: the nodes' attributes take more than 512 MiB");
        }
    }

    #[test]
    fn long_lines_and_queries_are_read_in_one_pass() {
        let line = format!("n1,{}n2 gpu", " ".repeat(200_000));
        let genders = Genders::parse(&line, Path::new("genders")).unwrap();
        assert_eq!(genders.query(&["gpu"; 20_000].join("||")).unwrap(), ["n1", "n2"]);
    }

    #[test]
    fn a_spreadsheets_table_is_read_if_tabs_part_its_columns() {
        let parse = |text| Genders::parse(text, Path::new("genders")).map_err(|error| error.to_string());
        let genders = parse("\"c[1,3]\"\t\"gpu,os=deb\"\t\nc2\tgpu,os=deb\n\t\t\n").unwrap();
        assert_eq!(genders.query("gpu&&os=deb").unwrap(), ["c1", "c2", "c3"]);
        for text in ["c1;gpu", "c1,\"gpu,big\"", "c1,os=deb"] {
            assert!(parse(text).err().unwrap().contains("line 1: a blank or a tab must come"), "{text}");
        }
    }

    #[test]
    fn values_name_their_node() {
        assert_eq!(site().value("c9", "altname"), Some("c9-eth%"));
    }
}
