//! Runs one of the plan's commands.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::facts::CommandResult;
use crate::transport::{End, Output, Stream};

const LONGEST_OUTPUT: usize = 64 << 10;

pub fn run(command: &str, timeout: Duration) -> CommandResult {
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(format!("exec 2>&1\n{command}"));
    let mut stream = match Stream::local(&mut shell) {
        Ok(stream) => stream,
        Err(error) => {
            return CommandResult { output: format!("sh did not start: {error}"), ..CommandResult::default() };
        }
    };
    stream.close_input();

    let (start, mut output, mut truncated) = (Instant::now(), Output::default(), false);
    let end = loop {
        let end = stream.pump(&mut output);
        // Only the shell's complaint about the command's syntax comes this way.
        output.stdout.append(&mut output.stderr);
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
    fn a_command_cannot_run_or_print_without_end() {
        assert!(run("sleep 600", Duration::from_millis(50)).timed_out);
        let flood = run("head -c 1000000 /dev/zero", LONG);
        assert!(flood.truncated && flood.output.len() == LONGEST_OUTPUT && flood.status == Some(0));
    }
}
