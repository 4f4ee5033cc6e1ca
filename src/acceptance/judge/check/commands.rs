//! Judges what the plan's commands printed and returned.

use itertools::Itertools;

use crate::acceptance::judge::finding::{Bound, Code, Finding, Observed, Status};
use crate::acceptance::model::facts::CommandResult;
use crate::acceptance::plan::NodeCommand;
use crate::hosts::hostset;
use crate::stats::Tally;
use crate::text::{counted, printable};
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
        findings.push(Finding::of(Code::CommandNoNodes, Status::Inconclusive, "ran on no node"));
    }
    if command.expect.same {
        findings.extend(odd_ones_out(&sound.into_iter().collect()));
    }
    if findings.is_empty() {
        let message = format!("holds on {}", counted(results.len(), "node"));
        findings.push(Finding::of(Code::CommandHeld, Status::Pass, message));
    }
    let message = |finding: &Finding| printable(&format!("{}: {}", command.name(), finding.message)).into_owned();
    findings
        .into_iter()
        .map(|finding| Finding { message: message(&finding), ..finding }.about(command.name()))
        .collect()
}

fn by_itself(command: &NodeCommand, result: &CommandResult) -> Option<Finding> {
    let (expect, output) = (&command.expect, &result.output);
    let wanted = expect.status.unwrap_or(0);
    let last_words = lines(output).last().map(|line| format!(", after printing {}", excerpt(line))).unwrap_or_default();
    let forbidden = expect.lacks.as_ref().and_then(|pattern| Some((pattern, pattern.0.find(output)?)));
    let unmatched = expect.matches.as_ref().filter(|pattern| !pattern.0.is_match(output));
    Some(if result.timed_out {
        Finding::of(Code::CommandTimedOut, Status::Fail, format!("did not end within {}", Span(command.timeout())))
            .expecting(Observed::number(command.timeout().as_secs_f64(), "s").bound(Bound::AtMost))
    } else if result.status != Some(wanted) {
        let ending = result.status.map_or("ended with no exit status".into(), |status| format!("exited with {status}"));
        let finding =
            Finding::of(Code::CommandFailed, Status::Fail, format!("{ending}{last_words}; the plan expects {wanted}"));
        let number = |status: i32| Observed::number(status.into(), "");
        Finding { observed: result.status.map(number), ..finding }.expecting(number(wanted).bound(Bound::Equal))
    } else if let Some((pattern, found)) = forbidden {
        let start = output[..found.start()].rfind('\n').map_or(0, |newline| newline + 1);
        let line = output[start..].lines().next().unwrap_or("");
        let message = format!("printed {}, and the plan forbids /{pattern}/", excerpt(line));
        Finding::of(Code::CommandForbidden, Status::Fail, message).seeing(Observed::text(shortened(line)))
    } else if result.truncated && (expect.same || expect.lacks.is_some() || unmatched.is_some()) {
        Finding::of(Code::CommandTooLong, Status::Inconclusive, "printed too much to judge")
    } else {
        let message = format!("printed {}, which does not match /{}/", excerpt(output.trim()), unmatched?);
        Finding::of(Code::CommandUnmatched, Status::Fail, message).seeing(Observed::text(shortened(output.trim())))
    })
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
            format!("{} on {}", quoted(difference(output, other).0), hostset::fold(nodes))
        };
        let sides = outputs.0.iter().take(SIDES_LISTED).map(side).join("; ");
        let message = format!("gave {} different outputs, with no majority: {sides}", outputs.0.len());
        return vec![Finding::of(Code::CommandMixed, Status::Fail, message)];
    }
    let blame = |output: &[&str], node| {
        let (own, others) = difference(output, usual);
        let message = format!("printed {} where most nodes print {}", quoted(own), quoted(others));
        let [own, others] = [own, others].map(|line| shortened(line.unwrap_or_default()));
        Finding::of(Code::CommandDiffers, Status::Fail, message).with_names(own, Bound::Equal, others).on_node(node)
    };
    rest.iter().flat_map(|(output, nodes)| nodes.iter().map(|node| blame(output, node))).collect()
}

/// The first line at which two outputs differ, from each that has not ended by then.
fn difference<'a>(a: &[&'a str], b: &[&'a str]) -> (Option<&'a str>, Option<&'a str>) {
    let same = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    (a.get(same).copied(), b.get(same).copied())
}

fn quoted(line: Option<&str>) -> String {
    line.map_or("nothing more".to_owned(), excerpt)
}

fn excerpt(text: &str) -> String {
    if text.is_empty() { "nothing".into() } else { format!("\"{}\"", shortened(text)) }
}

fn shortened(text: &str) -> String {
    text.char_indices().nth(LONGEST_EXCERPT).map_or(text.to_owned(), |(end, _)| format!("{}...", &text[..end]))
}
