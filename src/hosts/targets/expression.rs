//! Set arithmetic on hostlists, left to right: `,` union, `!` difference, `&` intersection, `^` symmetric difference.

use std::collections::HashSet;
use std::mem;
use std::path::Path;

use indexmap::IndexSet;

use super::groups::{Groups, Members};
use super::hostfile::{Dialect, HostFiles};
use super::{TargetError, remove};
use crate::hosts::hostset::{self, HostlistError, MAX_NAMES};

/// Groups that refer to groups more deeply than this are taken to form a loop.
const MAX_GROUP_DEPTH: usize = 16;

type Names = IndexSet<String>;

pub struct Evaluator<'a> {
    dir: &'a Path,
    groups: Groups,
}

#[derive(Clone, Copy, Default)]
struct Context<'a> {
    /// Where a group that names no source is looked up, inside another group's definition.
    source: Option<&'a str>,
    /// Leaving out an empty group, such as the nodes that are down, is no mistake.
    removing: bool,
    depth: usize,
}

impl<'a> Evaluator<'a> {
    pub fn new(dir: &'a Path) -> Self {
        Self { dir, groups: Groups::default() }
    }

    pub fn wanted(&self, lists: &[impl AsRef<str>]) -> Result<Vec<String>, TargetError> {
        self.union(lists, Context::default())
    }

    pub fn unwanted(&self, lists: &[impl AsRef<str>]) -> Result<Vec<String>, TargetError> {
        self.union(lists, Context { removing: true, ..Context::default() })
    }

    fn union(&self, lists: &[impl AsRef<str>], context: Context) -> Result<Vec<String>, TargetError> {
        let mut names = Names::new();
        for list in lists {
            apply(&mut names, ',', self.evaluate(list.as_ref(), context)?)?;
        }
        Ok(names.into_iter().collect())
    }

    fn evaluate(&self, list: &str, context: Context) -> Result<Vec<String>, TargetError> {
        let mut names = Names::new();
        for (operator, operand) in terms(list)? {
            let context = Context { removing: context.removing || operator == '!', ..context };
            apply(&mut names, operator, self.operand(operand, context)?)?;
        }
        Ok(names.into_iter().collect())
    }

    fn operand(&self, operand: &str, context: Context) -> Result<Vec<String>, TargetError> {
        if let Some(path) = operand.strip_prefix('^') {
            return self.file(path.trim());
        }
        let names = hostset::expand(operand)?;
        if !operand.starts_with('@') {
            names.iter().try_for_each(|name| hostset::check_name(name))?;
            return Ok(names);
        }
        let mut members = Names::new();
        for group in names {
            apply(&mut members, ',', self.group(&group[1..], context)?)?;
        }
        Ok(members.into_iter().collect())
    }

    fn file(&self, path: &str) -> Result<Vec<String>, TargetError> {
        let mut files = HostFiles::new(Dialect::Native);
        let names = files.read(&if path == "-" { path.into() } else { self.dir.join(path) })?;
        // Passing over an unclear #include could leave nodes out of a test.
        files.unclear_includes.into_iter().next().map_or(Ok(names), Err)
    }

    fn group(&self, reference: &str, context: Context) -> Result<Vec<String>, TargetError> {
        if context.depth == MAX_GROUP_DEPTH {
            return Err(TargetError::Invalid(format!("the group @{reference} is defined in terms of itself")));
        }
        let (source, name) = match reference.split_once(':') {
            Some((source, name)) => (Some(source), name),
            None => (context.source, reference),
        };
        let mut found: Option<(String, Vec<String>)> = None;
        for Members { source, list } in self.groups.find(source, name)? {
            let names = self.evaluate(&list, Context { source: Some(&source), depth: context.depth + 1, ..context })?;
            if let Some((other, others)) = &found
                && HashSet::<&String>::from_iter(others) != HashSet::from_iter(&names)
            {
                let advice = format!("write @{other}:{name} or @{source}:{name}");
                return Err(TargetError::Invalid(format!("two sources define @{name} differently: {advice}")));
            }
            found = Some((source, names));
        }
        let names = found.map(|(_, names)| names).unwrap_or_default();
        if names.is_empty() && !context.removing && context.depth == 0 {
            return Err(TargetError::Invalid(format!("the group @{reference} has no nodes")));
        }
        Ok(names)
    }
}

fn apply(names: &mut Names, operator: char, operand: Vec<String>) -> Result<(), TargetError> {
    match operator {
        ',' => names.extend(operand),
        '!' => *names = Names::from_iter(remove(Vec::from_iter(mem::take(names)), String::as_str, &operand)?),
        '&' => *names = &*names & &Names::from_iter(operand),
        _ => *names = &*names ^ &Names::from_iter(operand),
    }
    if names.len() > MAX_NAMES { Err(HostlistError::TooMany.into()) } else { Ok(()) }
}

/// Each operand, with the operator before it.
fn terms(list: &str) -> Result<Vec<(char, &str)>, TargetError> {
    let malformed = |what: String| Err(TargetError::Invalid(format!("bad hostlist \"{list}\": {what}")));
    let mut terms = Vec::new();
    let mut pending: Option<char> = None;
    let mut rest = list;
    loop {
        let follows_operand = pending.is_none() && !terms.is_empty();
        let spaced = rest.starts_with(char::is_whitespace);
        rest = rest.trim_start();
        let Some(first) = rest.chars().next() else { break };
        // `a^b` and `a ^ b` are arithmetic; in `a ^b` and `a,^b`, b is a file.
        let is_xor = first == '^' && follows_operand && (!spaced || rest[1..].starts_with(char::is_whitespace));
        if is_xor || matches!(first, ',' | '!' | '&') {
            if let Some(operator) = pending.filter(|&operator| operator != ',') {
                return malformed(format!("nothing follows the {operator}"));
            }
            if first != ',' && terms.is_empty() {
                return malformed(format!("nothing comes before the {first}"));
            }
            pending = Some(first);
            rest = &rest[1..];
        } else {
            let (operand, after) = rest.split_at(operand_len(rest));
            terms.push((pending.take().unwrap_or(','), operand));
            rest = after;
        }
    }
    match pending {
        None | Some(',') => Ok(terms),
        Some(operator) => malformed(format!("nothing follows the {operator}")),
    }
}

fn operand_len(text: &str) -> usize {
    if text.starts_with('^') {
        return text.find([',', '!', '&', '\n']).unwrap_or(text.len());
    }
    text.find(hostset::outside_brackets(|c| c.is_whitespace() || ",!&^".contains(c))).unwrap_or(text.len())
}
