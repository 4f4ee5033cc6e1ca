//! Judges what the plan's commands printed and returned.

use itertools::{EitherOrBoth, Itertools};

use super::{Notes, fail, inconclusive};
use crate::facts::CommandResult;
use crate::finding::{Check, Finding};
use crate::hostset;
use crate::plan::NodeCommand;
use crate::tally::Tally;
use crate::text::counted;
use crate::units::Span;

const LONGEST_EXCERPT: usize = 120;
const SIDES_LISTED: usize = 4;

/// `results` has each node that answered, by name.
pub fn command(command: &NodeCommand, results: &[(&str, &CommandResult)]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut sound = Vec::new();
    for &(node, result) in results {
        match by_itself(command, result) {
            Some(finding) => findings.push(finding.on_node(node)),
            None => sound.push((lines(&result.output), node)),
        }
    }
    if results.is_empty() {
        findings.push(inconclusive(Check::Command, "ran on no node"));
    }
    if command.expect.same {
        findings.extend(odd_ones_out(&sound.into_iter().collect()));
    }
    let mut notes = Notes::default();
    for finding in findings {
        let advice = "run it with `shakedown exec -b` to see all that it prints";
        notes.add(Finding { message: format!("{}: {}", command.name(), finding.message), ..finding }.advise(advice));
    }
    notes.held(Check::Command, format!("{}: holds on {}", command.name(), counted(results.len(), "node")));
    notes.into_findings()
}

fn by_itself(command: &NodeCommand, result: &CommandResult) -> Option<Finding> {
    let (expect, output) = (&command.expect, &result.output);
    let wanted = expect.status.unwrap_or(0);
    let last_words = lines(output).last().map(|line| format!(", after printing {}", excerpt(line))).unwrap_or_default();
    let forbidden = expect.lacks.as_ref().and_then(|pattern| Some((pattern, pattern.0.find(output)?)));
    let unmatched = expect.matches.as_ref().filter(|pattern| !pattern.0.is_match(output));
    let message = if result.timed_out {
        format!("did not end within {}", Span(command.timeout()))
    } else if result.status != Some(wanted) {
        let ending = result.status.map_or("ended with no exit status".into(), |status| format!("exited with {status}"));
        format!("{ending}{last_words}; the plan expects {wanted}")
    } else if let Some((pattern, found)) = forbidden {
        let start = output[..found.start()].rfind('\n').map_or(0, |newline| newline + 1);
        format!("printed {}, and the plan forbids /{pattern}/", excerpt(output[start..].lines().next().unwrap_or("")))
    } else if result.truncated && (expect.same || expect.lacks.is_some() || unmatched.is_some()) {
        return Some(inconclusive(Check::Command, "printed too much to judge; filter or hash its output"));
    } else {
        format!("printed {}, which does not match /{}/", excerpt(output.trim()), unmatched?)
    };
    Some(fail(Check::Command, message))
}

/// Space at the ends of lines, and of the whole, makes no difference.
fn lines(output: &str) -> Vec<&str> {
    output.trim_end().lines().map(str::trim_end).collect()
}

fn odd_ones_out(outputs: &Tally<Vec<&str>, &str>) -> Vec<Finding> {
    let [(usual, _), rest @ ..] = &outputs.0[..] else { return Vec::new() };
    if outputs.is_tied() {
        let side = |(output, nodes): &(Vec<&str>, Vec<&str>)| {
            let other = if output == usual { &rest[0].0 } else { usual };
            format!("{} on {}", difference(output, other).0, hostset::fold(nodes))
        };
        let sides = outputs.0.iter().take(SIDES_LISTED).map(side).join("; ");
        let message = format!("gave {} different outputs, with no majority: {sides}", outputs.0.len());
        return vec![fail(Check::Command, message)];
    }
    let blame = |(output, nodes): &(Vec<&str>, Vec<&str>)| {
        let (own, others) = difference(output, usual);
        fail(Check::Command, format!("printed {own} where most nodes print {others}")).on_nodes(nodes)
    };
    rest.iter().map(blame).collect()
}

/// The first line at which two outputs differ, from each.
fn difference(a: &[&str], b: &[&str]) -> (String, String) {
    let differing = a.iter().zip_longest(b).find(|pair| !matches!(pair, EitherOrBoth::Both(a, b) if a == b));
    let (a, b) = differing.map(EitherOrBoth::left_and_right).unwrap_or_default();
    let show = |line: Option<&&str>| line.map_or("nothing more".to_owned(), |line| excerpt(line));
    (show(a), show(b))
}

fn excerpt(text: &str) -> String {
    match text.char_indices().nth(LONGEST_EXCERPT) {
        _ if text.is_empty() => "nothing".into(),
        Some((end, _)) => format!("\"{}...\"", &text[..end]),
        None => format!("\"{text}\""),
    }
}
