//! Runs one of the plan's commands.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use crate::acceptance::model::facts::CommandResult;
use crate::acceptance::protocol::OUTPUT_PIECE;
use crate::os::fd::{read_available, wait_readable};
use crate::os::interrupt::CHECK_EVERY;
use crate::remote::agent::reaper;
use crate::units::Bytes;

const READ_SIZE: usize = 64 << 10;

/// Nothing that the command started outlives it.
pub fn run(command: &str, timeout: Duration, most_output: Bytes) -> CommandResult {
    let result = run_shell(command, timeout, most_output.0 as usize);
    reaper::sweep();
    result.unwrap_or_else(|error| CommandResult { output: format!("sh did not start: {error}"), ..Default::default() })
}

/// Leaves the first piece in `output`, and gives the others, last first.
pub fn split_off_pieces(output: &mut String) -> Vec<String> {
    let starts = (0..output.len()).step_by(OUTPUT_PIECE.0 as usize).skip(1).rev();
    let split = |start: usize| {
        let start = (0..=start).rfind(|&at| output.is_char_boundary(at));
        output.split_off(start.unwrap_or_default())
    };
    starts.map(split).collect()
}

fn run_shell(command: &str, timeout: Duration, most_output: usize) -> io::Result<CommandResult> {
    let (reader, writer) = io::pipe()?;
    rustix::io::ioctl_fionbio(&reader, true)?;
    let mut shell = Command::new("sh")
        .args(["-c", command])
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .process_group(0)
        .spawn()?;

    let (start, mut pipe, mut output, mut truncated) = (Instant::now(), Some(reader), Vec::new(), false);
    let status = loop {
        read_available(&mut pipe, READ_SIZE, &mut output);
        truncated |= output.len() > most_output;
        output.truncate(most_output);
        let status = shell.try_wait()?.filter(|_| pipe.is_none());
        reaper::collect_orphans(shell.id());
        let wait = timeout.saturating_sub(start.elapsed()).min(CHECK_EVERY);
        match &pipe {
            _ if status.is_some() || wait.is_zero() => break status,
            Some(pipe) => drop(wait_readable(pipe.as_fd(), wait)),
            None => thread::sleep(wait.min(start.elapsed() / 8)),
        }
    };
    let _ = shell.kill();
    Ok(CommandResult {
        status: status.and_then(|status| status.code()),
        output: String::from_utf8_lossy(&output).into_owned(),
        truncated,
        timed_out: status.is_none(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(60);
    const LONGEST_OUTPUT: usize = 64 << 10;

    fn run(command: &str, timeout: Duration) -> CommandResult {
        super::run(command, timeout, Bytes(LONGEST_OUTPUT as u64))
    }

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
    fn output_is_split_between_characters() {
        let whole = "€".repeat(OUTPUT_PIECE.0 as usize);
        let mut first = whole.clone();
        let others = split_off_pieces(&mut first);
        assert_eq!(others.len(), 2);
        assert!(first + &others[1] + &others[0] == whole);
        assert_eq!(split_off_pieces(&mut String::new()), [""; 0]);
    }

    #[test]
    fn a_command_cannot_run_or_print_without_end() {
        assert!(run("exec sleep 600", Duration::from_millis(50)).timed_out);
        let flood = run("head -c 1000000 /dev/zero", LONG);
        assert!(flood.truncated && flood.output.len() == LONGEST_OUTPUT && flood.status == Some(0));
    }
}
