//! Starts a command through the system's `ssh`.

use std::path::Path;
use std::process::Command;

use itertools::Itertools;
use tracing::{debug, info};

use super::child::ChildPipes;
use super::complaint::explain;
use super::remote::PidFilter;
use super::settings::Strictness;
use super::ssh::{Attempt, Setback, Ssh};
use super::stream::READ_SIZE;
use super::tcp::PROBE_EVERY;
use super::{CommandEnd, Failure, Output, Stage, Stream};
use crate::os::process::detach_from_terminal;

/// What ssh exits with when it fails itself.
const SSH_FAILED: CommandEnd = CommandEnd::Exited(255);

/// Undoes what an ssh_config written for interactive use may ask for.
const NON_INTERACTIVE: [&str; 6] =
    ["-T", "-a", "-x", "-oBatchMode=yes", "-oClearAllForwardings=yes", "-oPermitLocalCommand=no"];
/// More of the same, with the value that we need. Older versions lack these, so each is passed only if it has another.
const PLAIN_SESSION: [(&str, &str); 4] =
    [("remotecommand", "none"), ("sessiontype", "default"), ("stdinnull", "no"), ("forkafterauthentication", "no")];

/// What can differ between two runs of `ssh` for one attempt.
#[derive(Clone, Copy)]
struct Manner {
    /// A banner gives the reason for a refusal, but after a login it cannot be told from the command's stderr.
    shows_banner: bool,
    strictness: Strictness,
}

/// Returns once the command has started. `expects_refusal` saves a second failed login to fetch the banner.
pub fn start(client: &Ssh, target: &str, attempt: &Attempt<'_>, expects_refusal: bool) -> Result<Stream, Setback> {
    let (settings, trust) = (&attempt.profile.settings, &attempt.profile.trust);
    // With checking off, ssh warns of a revoked key and goes on. So it is turned off only for a key that has changed.
    let may_be_revoked = trust.revokes_any() || !settings.shows_all_host_keys();
    let strictness = match settings.strictness {
        Strictness::Off if may_be_revoked => Strictness::AcceptNew,
        configured => configured,
    };
    let mut manner = Manner { shows_banner: expects_refusal, strictness };
    loop {
        match run(client.openssh(), attempt, manner, PidFilter::new(client, target)) {
            Err(Setback::Final(failure)) if failure.stage == Stage::Login && !manner.shows_banner => {
                manner.shows_banner = true;
            }
            Err(Setback::Final(failure))
                if failure == Failure::changed_host_key() && manner.strictness != settings.strictness =>
            {
                manner.strictness = settings.strictness;
            }
            outcome => return outcome,
        }
    }
}

/// The command's first output shows that it has started.
fn run(mut ssh: Command, attempt: &Attempt<'_>, manner: Manner, filter: PidFilter) -> Result<Stream, Setback> {
    add_arguments(&mut ssh, attempt, manner);
    info!(node = attempt.host, waiting = true, "connecting and logging in as {} with the system's ssh", attempt.user);
    debug!(node = attempt.host, "running {ssh:?}");
    // The command may hold secrets, so it is kept out of the log.
    ssh.arg(attempt.command);
    let has_proxy = attempt.profile.settings.has_proxy();
    let child = ChildPipes::spawn(detach_from_terminal(&mut ssh)).map_err(|e| Failure::from_io(Stage::Local, &e))?;
    let mut stream = Stream::new(child.ending_with_stdout());
    stream.remote = Some(filter);
    let deadline = attempt.deadline.renewed(3);
    let mut early = Output::default();
    loop {
        let end = stream.pump(&mut early);
        let started = stream.remote_command().is_some() || !early.stdout.is_empty() || early.stderr.len() > READ_SIZE;
        match end {
            Some(SSH_FAILED) if !started => {
                return Err(explain(&String::from_utf8_lossy(&early.stderr), attempt.user, has_proxy));
            }
            None if !started => stream.wait(deadline.slice(if has_proxy { Stage::Proxy } else { Stage::Connect })?),
            _ => break,
        }
    }
    stream.early = early;
    Ok(stream)
}

fn add_arguments(ssh: &mut Command, attempt: &Attempt<'_>, manner: Manner) {
    let settings = &attempt.profile.settings;
    ssh.args(NON_INTERACTIVE).args(["-l", attempt.user]);
    ssh.arg(if manner.shows_banner { "-oLogLevel=INFO" } else { "-oLogLevel=ERROR" });
    ssh.arg(format!("-oConnectTimeout={}", attempt.deadline.allowed().as_secs().clamp(1, 86_400)));
    if manner.strictness == Strictness::AcceptNew {
        ssh.arg("-oStrictHostKeyChecking=accept-new");
    }
    if settings.get("serveraliveinterval") == Some("0") {
        ssh.arg(format!("-oServerAliveInterval={}", PROBE_EVERY.as_secs()));
    }
    for (key, needed) in PLAIN_SESSION {
        ssh.args(settings.differs(key, needed).then(|| format!("-o{key}={needed}")));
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
        // A control master would outlive us, with a login made by keys that were unlocked only for us.
        ssh.env("SSH_AUTH_SOCK", &keyring.socket).arg("-oControlMaster=no");
        ssh.args(settings.differs("identityagent", "SSH_AUTH_SOCK").then_some("-oIdentityAgent=SSH_AUTH_SOCK"));
    }
    ssh.args(["--", attempt.host]);
}

fn quoted(path: &Path) -> String {
    format!("\"{}\"", path.display())
}
