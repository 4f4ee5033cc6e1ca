//! Runs one of the plan's commands.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::facts::CommandResult;
use crate::transport::{End, Output, Stream};

const LONGEST_OUTPUT: usize = 64 << 10;
/// Runs `$1` beside a watcher that kills their process group once stdin closes, as it does however the agent ends.
const WATCHED: &str = r#"exec 3<&0 </dev/null 2>&1
( (read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & )
exec sh -c "$1" 3<&-"#;

pub fn run(command: &str, timeout: Duration) -> CommandResult {
    let mut shell = Command::new("sh");
    shell.args(["-c", WATCHED, "sh", command]);
    let mut stream = match Stream::local(&mut shell) {
        Ok(stream) => stream,
        Err(error) => {
            return CommandResult { output: format!("sh did not start: {error}"), ..CommandResult::default() };
        }
    };

    let (start, mut output, mut truncated) = (Instant::now(), Output::default(), false);
    let end = loop {
        let end = stream.pump(&mut output);
        truncated |= output.stdout.len() > LONGEST_OUTPUT;
        output.stdout.truncate(LONGEST_OUTPUT);
        if end.is_some() || start.elapsed() >= timeout {
            break end;
        }
        stream.wait(timeout.saturating_sub(start.elapsed()));
    };
    CommandResult {
        status: if let Some(End::Exited(status)) = end { Some(status) } else { None },
        output: String::from_utf8_lossy(&output.stdout).into_owned(),
        truncated,
        timed_out: end.is_none(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(60);

    #[test]
    fn both_streams_and_the_status_come_back() {
        let result = run("echo out; echo err >&2; exit 3", LONG);
        assert_eq!((result.status, result.output.as_str(), result.timed_out), (Some(3), "out\nerr\n", false));
    }

    #[test]
    fn a_command_has_no_input_and_no_child_but_its_own() {
        let result = run("cat; true & wait; fi", LONG);
        assert!(result.status == Some(2) && result.output.contains("fi"), "{result:?}");
        assert_eq!(run("cat; true & wait", LONG).status, Some(0));
    }

    #[test]
    fn a_command_cannot_run_or_print_without_end() {
        assert!(run("sleep 600", Duration::from_millis(50)).timed_out);
        let flood = run("head -c 1000000 /dev/zero", LONG);
        assert!(flood.truncated && flood.output.len() == LONGEST_OUTPUT && flood.status == Some(0));
    }
}
