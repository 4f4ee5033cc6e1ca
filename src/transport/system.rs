//! Starts a command through the system's `ssh`.

use std::path::Path;
use std::process::Command;

use itertools::Itertools;

use super::child::ChildPipes;
use super::remote::PidFilter;
use super::settings::Strictness;
use super::ssh::{Attempt, Setback};
use super::stream::READ_SIZE;
use super::tcp::PROBE_EVERY;
use super::{End, Failure, Output, Stage, Stream};
use crate::sys::process::detach_from_terminal;

/// What ssh exits with when it fails itself.
const SSH_FAILED: End = End::Exited(255);

/// Undoes what an ssh_config written for interactive use may ask for.
const NON_INTERACTIVE: [&str; 6] =
    ["-T", "-x", "-oBatchMode=yes", "-oClearAllForwardings=yes", "-oPermitLocalCommand=no", "-oLogLevel=ERROR"];

/// Returns once the command has started, which its first output shows.
pub fn start(mut ssh: Command, attempt: &Attempt<'_>, filter: PidFilter) -> Result<Stream, Setback> {
    add_arguments(&mut ssh, attempt);
    let child = ChildPipes::spawn(detach_from_terminal(&mut ssh)).map_err(|e| Failure::from_io(Stage::Local, &e))?;
    let mut stream = Stream::new(child.ending_with_stdout());
    stream.remote = Some(filter);
    let deadline = attempt.deadline.renewed(3);
    let mut early = Output::default();
    loop {
        let end = stream.pump(&mut early);
        let started = stream.remote_command().is_some() || !early.stdout.is_empty() || early.stderr.len() > READ_SIZE;
        match end {
            Some(SSH_FAILED) if !started => return Err(explain(&String::from_utf8_lossy(&early.stderr), attempt.user)),
            None if !started => stream.wait(deadline.slice(Stage::Connect)?),
            _ => break,
        }
    }
    stream.early = early;
    Ok(stream)
}

fn add_arguments(ssh: &mut Command, attempt: &Attempt<'_>) {
    let settings = &attempt.profile.settings;
    ssh.args(NON_INTERACTIVE).args(["-l", attempt.user]);
    ssh.arg(format!("-oConnectTimeout={}", attempt.deadline.allowed().as_secs().clamp(1, 86_400)));
    if settings.strictness == Strictness::AcceptNew {
        ssh.arg("-oStrictHostKeyChecking=accept-new");
    }
    if settings.get("serveraliveinterval") == Some("0") {
        ssh.arg(format!("-oServerAliveInterval={}", PROBE_EVERY.as_secs()));
    }
    if settings.get("remotecommand").is_some() {
        ssh.arg("-oRemoteCommand=none");
    }
    if attempt.overrides_files && !settings.user_known_hosts.is_empty() {
        ssh.arg(format!(
            "-oUserKnownHostsFile={}",
            settings.user_known_hosts.iter().map(|file| quoted(file)).join(" ")
        ));
        let present = settings.identity_files.iter().filter(|file| file.exists());
        ssh.args(present.map(|file| format!("-oIdentityFile={}", quoted(file))));
    }
    if let Some(keyring) = attempt.keyring {
        ssh.env("SSH_AUTH_SOCK", &keyring.socket);
    }
    ssh.args(["--", attempt.host, attempt.command]);
}

fn quoted(path: &Path) -> String {
    format!("\"{}\"", path.display())
}

/// Works out the stage from what ssh printed.
fn explain(stderr: &str, user: &str) -> Setback {
    let line_with = |words: &[&str]| stderr.lines().find(|line| words.iter().any(|word| line.contains(word)));
    let reason = |line: &str| line.rsplit(": ").next().unwrap_or(line).trim().to_owned();
    let failure = if line_with(&["REVOKED HOST KEY", "revoked by file"]).is_some() {
        Failure::revoked_host_key()
    } else if line_with(&["Host key verification failed"]).is_some() {
        match (line_with(&["IDENTIFICATION HAS CHANGED"]), line_with(&["Certificate invalid"])) {
            (Some(_), _) => Failure::changed_host_key(),
            (None, Some(line)) => Failure::new(Stage::HostKey, line.trim()),
            (None, None) => Failure::unknown_host_key(),
        }
    } else if let Some(line) = line_with(&["Could not resolve hostname"]) {
        Failure::new(Stage::NameLookup, reason(line))
    } else if let Some(line) = line_with(&["Permission denied (", "Too many authentication failures"]) {
        Failure::new(Stage::Login, format!("{} for {user}", reason(line).trim_end_matches('.')))
    } else if let Some(line) = line_with(&["connect to host", "open failed", "timed out", "Unable to negotiate"]) {
        Failure::new(Stage::Connect, if line.contains("negotiate") { line.trim().to_owned() } else { reason(line) })
    } else if line_with(&["_exchange_identification"]).is_some() {
        // A proxy command that fails looks the same, apart from what it printed.
        let is_ssh_s_own = |line: &str| line.contains("_exchange_identification") || line.starts_with("Connection ");
        return Setback::Dropped(stderr.lines().map(str::trim).rfind(|line| !is_ssh_s_own(line)).map(str::to_owned));
    } else {
        let last = stderr.lines().rfind(|line| !line.trim().is_empty());
        Failure::new(Stage::Connect, last.unwrap_or("ssh failed without a message").trim())
    };
    Setback::Final(failure)
}
