//! The parts, ports, groups and pairs that a waiver's `matching` names.

use std::collections::HashSet;

use itertools::Itertools;
use regex::Regex;

use crate::acceptance::judge::finding::{Finding, Part, PartKind, is_same_group};
use crate::hosts::hostset;

/// Any of several names, as in `sim_0, node003 to node008`.
pub struct Matching {
    names: Vec<Name>,
    /// The whole text, since a subject may hold any word that separates names.
    listed: String,
    /// The run's nodes, in lower case.
    planned: HashSet<String>,
}

enum Name {
    One(Place),
    /// `A to B` takes in both directions, and the id `A>B` only one.
    Pair {
        from: Place,
        to: Place,
        is_one_way: bool,
    },
}

/// Words that all have to fit one thing, as in `node003 mlx5_0`.
struct Place(Vec<Word>);

struct Word {
    text: String,
    /// What it gives as a hostlist.
    hosts: HashSet<String>,
}

impl Matching {
    pub fn new(text: &str, planned: &[String]) -> Self {
        let pattern = |pattern| Regex::new(pattern).expect("the pattern is valid");
        let listed = as_list(text);
        let text = text.to_lowercase().split_whitespace().join(" ");
        let text = pattern(r" port (\d+)\b").replace_all(&text, ":$1");
        let text = pattern(r"\bbetween (\S+) and ").replace_all(&text, "$1 to ");
        let text = pattern(r"<->|~|(^| )from ").replace_all(&text, " ");
        let name = |text: &str| match (text.split_once(" to "), text.split_once('>')) {
            (Some((from, to)), _) => Name::Pair { from: Place::new(from), to: Place::new(to), is_one_way: false },
            (_, Some((from, to))) => Name::Pair { from: Place::new(from), to: Place::new(to), is_one_way: true },
            (None, None) => Name::One(Place::new(text)),
        };
        let names = pattern(r"[,;] | and ").split(&text).filter(|text| !text.trim().is_empty()).map(name).collect();
        Self { names, listed, planned: planned.iter().map(|name| name.to_lowercase()).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub fn names_subject(&self, failure: &Finding) -> bool {
        !failure.subject.is_empty() && self.listed.contains(&as_list(&failure.subject))
    }

    /// For a failure that has no parts.
    pub fn names_test(&self, failure: &Finding) -> bool {
        self.places().any(|place| !place.0.is_empty() && place.words(failure).next().is_none())
    }

    /// `is_node_named` says that the waiver's `nodes` hold the part's node, so that `mlx5_0` is enough.
    pub fn names(&self, part: &Part, failure: &Finding, is_node_named: bool) -> bool {
        let part = Part { kind: part.kind, id: part.id.to_lowercase() };
        let Some(node) = part.owner() else {
            return self.names.iter().any(|name| self.fits_between(name, &part, failure));
        };
        let fits = |id: &str| self.places().any(|place| place.fits(id, failure, !is_node_named));
        let ports = failure.ports.iter().map(|port| Part::port(port).id.to_lowercase());
        let mut ports = ports.filter(|id| id.split('/').next() == Some(node)).peekable();
        fits(&part.id)
            || match part.kind {
                PartKind::Pcie => ports.any(|id| fits(&id)),
                PartKind::Node => ports.peek().is_some() && ports.all(|id| fits(&id)),
                _ => false,
            }
    }

    fn places(&self) -> impl Iterator<Item = &Place> {
        self.names.iter().filter_map(|name| if let Name::One(place) = name { Some(place) } else { None })
    }

    /// For a part that belongs to no node.
    fn fits_between(&self, name: &Name, part: &Part, failure: &Finding) -> bool {
        match (name, part.kind, part.ends(), part.group()) {
            (Name::One(place), PartKind::Path, Some(ends), _) => ends.iter().any(|end| place.fits(end, failure, true)),
            (Name::Pair { from, to, is_one_way }, PartKind::Path, Some([a, b]), _) => {
                let fits = |a, b| from.fits(a, failure, true) && to.fits(b, failure, true);
                fits(a, b) || !is_one_way && fits(b, a)
            }
            (Name::One(place), _, _, Some(group)) => self.is_side(place, &group, failure),
            (Name::Pair { from, to, .. }, _, _, Some(group)) => {
                [from, to].iter().any(|side| self.is_side(side, &group, failure))
            }
            (Name::One(place), _, Some(ends), _) => place.fits_cable(&ends, failure),
            (Name::Pair { from, to, .. }, _, Some([a, b]), _) => {
                [[a, b], [b, a]].iter().any(|&[a, b]| from.fits_cable(&[a], failure) && to.fits_cable(&[b], failure))
            }
            (Name::One(place), ..) => place.words(failure).map(|word| &word.text).join(" ") == part.id,
            (Name::Pair { .. }, ..) => false,
        }
    }

    /// Whether `place` is the nodes behind an uplink, or all the others, which makes the same cut.
    fn is_side(&self, place: &Place, group: &HashSet<String>, failure: &Finding) -> bool {
        place.words(failure).exactly_one().is_ok_and(|word| {
            let others = &self.planned - &word.hosts;
            let is_rest =
                others.len() < self.planned.len() && group.is_subset(&others) && others.len() - group.len() <= 1;
            is_same_group(&word.hosts, group) || is_rest
        })
    }
}

/// In lower case and between commas, so that only whole items are found in it.
fn as_list(text: &str) -> String {
    format!(", {}, ", text.to_lowercase().split_whitespace().join(" "))
}

impl Place {
    fn new(text: &str) -> Self {
        let words = text.split_whitespace().map(|word| word.trim_matches(['(', ')', ',', ';', ':']));
        let word = |text: &str| {
            let hosts = hostset::expand(text.split('/').next().unwrap_or(text)).unwrap_or_default();
            Word { text: text.to_owned(), hosts: hosts.into_iter().collect() }
        };
        Self(words.filter(|word| !word.is_empty()).map(word).collect())
    }

    /// All but the name of the failure's own test, which may stand anywhere.
    fn words(&self, failure: &Finding) -> impl Iterator<Item = &Word> + Clone {
        let test = failure.test.map(|test| test.to_string());
        self.0.iter().filter(move |word| Some(&word.text) != test.as_ref())
    }

    /// `id` is that of a node, or of something in one.
    fn fits(&self, id: &str, failure: &Finding, needs_node: bool) -> bool {
        let (node, local) = id.split_once('/').unwrap_or((id, ""));
        // A device's name takes in its ports, and lspci leaves out the usual domain.
        let spellings = [Some(local), local.rsplit_once(':').unzip().0, local.strip_prefix("0000:")];
        let is_local = |text: &str| !text.is_empty() && spellings.contains(&Some(text));
        let fits = |word: &Word| match word.text.split_once('/') {
            Some((_, rest)) => word.hosts.contains(node) && is_local(rest),
            None => word.hosts.contains(node) || is_local(&word.text),
        };
        let has_node = !needs_node || self.0.iter().any(|word| word.hosts.contains(node));
        !self.0.is_empty() && has_node && self.words(failure).all(fits)
    }

    /// Each word has to be one of the `ends`, or its switch.
    fn fits_cable(&self, ends: &[&str], failure: &Finding) -> bool {
        let names = ends.iter().flat_map(|&end| [Some(end), end.rsplit_once(':').unzip().0]).flatten().collect_vec();
        let text = self.words(failure).map(|word| &word.text).join(" ");
        // A switch's name may hold spaces.
        let is_both = names.iter().permutations(2).any(|both| both.iter().join(" ") == text);
        is_both || names.contains(&text.as_str())
    }
}
