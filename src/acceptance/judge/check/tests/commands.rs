//! The plan's own commands.

use super::Judged;
use crate::acceptance::judge::check::command;
use crate::acceptance::model::facts::CommandResult;
use crate::acceptance::plan::from_yaml;

fn printed(output: &str) -> CommandResult {
    CommandResult { status: Some(0), output: output.into(), ..CommandResult::default() }
}

fn run(expect: &str, results: &[CommandResult]) -> Judged {
    let results: Vec<_> = ["n1", "n2", "n3", "n4"].into_iter().zip(results).collect();
    Judged::only(command(&from_yaml(&format!("{{name: it, run: x, expect: {expect}}}")).unwrap(), &results))
}

#[test]
fn same_fails_the_minority_and_a_tie_fails_nobody() {
    let outputs = ["a\n6.8\n", "a\n6.1\n", "a\r\n6.8", "a\n6.1"].map(printed);
    run("same", &outputs[..3]).is(&["fail command n2"]).says(&["it: printed \"6.1\" where most nodes print \"6.8\""]);
    run("same", &outputs).is(&["fail command"]).says(&["\"6.8\" on n[1,3]; \"6.1\" on n[2,4]"]);
}

#[test]
fn a_command_that_fails_everywhere_is_not_the_same_everywhere() {
    let missing = CommandResult { status: Some(127), ..printed("x: not found\n") };
    run("same", &[missing.clone(), missing.clone()]).is(&["fail command n[1-2]"]).says(&["127", "not found"]);
    run("{status: 127}", &[missing]).is(&[]);
}

#[test]
fn patterns_match_line_by_line() {
    let outputs = ["x\nperformance\n", "powersave \x1b[2J\n"].map(printed);
    run("{matches: '^performance$'}", &outputs).is(&["fail command n2"]).says(&[r"powersave \u{1b}[2J"]);
    run("{lacks: form}", &outputs).is(&["fail command n1"]).says(&["\"performance\""]);
}

#[test]
fn what_was_not_seen_to_the_end_never_passes() {
    run("success", &[CommandResult { timed_out: true, ..printed("") }]).is(&["fail command n1"]);
    run("{lacks: error}", &[CommandResult { truncated: true, ..printed("fine") }]).is(&["inconclusive command n1"]);
    run("success", &[]).is(&["inconclusive command"]);
}
