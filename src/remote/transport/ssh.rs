//! Chooses how to reach each host: libssh2 where it will do, and otherwise the system's `ssh`.

use std::collections::HashMap;
use std::hash::Hash;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tracing::{debug, info};

use super::config_scan::{Class, ConfigScan};
use super::deadline::Deadline;
use super::host_key::Trust;
use super::keyring::Keyring;
use super::keys::{AgentKeys, Keys};
use super::remote::{PidFilter, reporting_pid};
use super::settings::{LocalUser, Settings, WITHOUT_OPENSSH};
use super::stream::SHORT_OUTPUT;
use super::{CommandEnd, Failure, SshOptions, Stage, Stream, algorithms, builtin, system};
use crate::os::lock;
use crate::os::process::raise_open_file_limit;

/// An SSH client for many hosts. Clones share the configuration and keys, which are read once.
#[derive(Clone)]
pub struct Ssh(Arc<Shared>);

struct Shared {
    options: SshOptions,
    local: LocalUser,
    config_file: Option<PathBuf>,
    scan: ConfigScan,
    /// By class and by the user that a target names, whom a `Match` block may test.
    profiles: Memo<(Class, Option<String>), Profile>,
    trust: Memo<Vec<PathBuf>, Trust>,
    unlocked: OnceLock<Option<(Keyring, AgentKeys)>>,
    has_kerberos_ticket: OnceLock<bool>,
}

/// What the hosts of one class have in common.
pub(super) struct Profile {
    pub settings: Settings,
    pub trust: Arc<Trust>,
    pub keys: Keys,
    pub environment: Vec<(String, String)>,
    /// The name after ssh_config's `HostName`, in a class of one host.
    hostname: Option<String>,
    has_openssh: bool,
    /// Whether an encrypted key is the only way in.
    needs_passphrase: bool,
    /// Set where the settings call for `ssh`, and once it got in where libssh2 did not. Since OpenSSH 9.8, a few
    /// failed logins shut out the whole head node.
    prefers_openssh: AtomicBool,
}

/// One try at starting a command.
#[derive(Clone, Copy)]
pub(super) struct Attempt<'a> {
    pub host: &'a str,
    /// The name after ssh_config's `HostName`.
    pub hostname: &'a str,
    pub user: &'a str,
    pub command: &'a str,
    pub profile: &'a Profile,
    pub keyring: Option<&'a AgentKeys>,
    /// Whether `ssh` would not find the key and known_hosts files by itself.
    pub overrides_files: bool,
    pub deadline: Deadline,
}

impl Attempt<'_> {
    pub fn agent(&self) -> Option<&AgentKeys> {
        self.keyring.or(self.profile.keys.agent.as_ref())
    }
}

/// Why an attempt failed, by what to do next.
pub(super) enum Setback {
    Final(Failure),
    /// The failure stands only if there is no `ssh` to try.
    NeedsOpenSsh(Failure),
    /// The server hung up before the handshake, as a busy sshd does past `MaxStartups`.
    Dropped(Failure),
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self::Final(failure)
    }
}

impl Ssh {
    /// Also raises the open-file limit, since each host takes a descriptor or three.
    pub fn new(options: &SshOptions) -> Self {
        raise_open_file_limit();
        let local = LocalUser::current();
        let under_home =
            Some(local.home.join(".ssh/config")).filter(|file| local.home != local.account_home && file.exists());
        let config_file = options.config_file.clone().or(under_home);
        let mut scan = ConfigScan::default();
        let own = local.account_home.join(".ssh");
        scan.add_file(config_file.as_deref().unwrap_or(&own.join("config")), &own, &local.home);
        if config_file.is_none() {
            scan.add_file(Path::new("/etc/ssh/ssh_config"), Path::new("/etc/ssh"), &local.home);
        }
        Self(Arc::new(Shared {
            options: options.clone(),
            local,
            config_file,
            scan,
            profiles: Memo::new(),
            trust: Memo::new(),
            unlocked: OnceLock::new(),
            has_kerberos_ticket: OnceLock::new(),
        }))
    }

    /// Logs in to `[user@]host` and has its login shell run `command`. Blocks until that has begun.
    pub fn start(&self, target: &str, command: &str) -> Result<Stream, Failure> {
        let given = self.0.options.connect_timeout;
        let node = split_target(target).1;
        info!(node, waiting = true, "reading the SSH settings and keys");
        let started = self.profile_of(target, Deadline::after(given)).and_then(|profile| {
            let configured =
                profile.settings.connect_timeout().filter(|_| given == SshOptions::default().connect_timeout);
            self.start_within(target, command, Deadline::after(configured.unwrap_or(given)))
        });
        started.inspect(|_| info!(node, "the session is open")).inspect_err(|failure| info!(node, "{failure}"))
    }

    pub(super) fn start_within(&self, target: &str, command: &str, deadline: Deadline) -> Result<Stream, Failure> {
        let profile = self.profile_of(target, deadline)?;
        let (user, host) = split_target(target);
        let attempt = Attempt {
            host,
            hostname: profile.hostname.as_deref().unwrap_or(host),
            user: user.unwrap_or(&profile.settings.user),
            command: &reporting_pid(command),
            profile: &profile,
            keyring: None,
            overrides_files: self.0.options.known_hosts.is_some() || self.0.local.home != self.0.local.account_home,
            deadline,
        };
        self.offer_keys(target, &attempt).map_err(|failure| match self.unreadable_key() {
            Some(cause) if failure.stage == Stage::Login => cause,
            _ => failure,
        })
    }

    /// Asks for a passphrase only once it is clear that nothing else gets in.
    fn offer_keys(&self, target: &str, attempt: &Attempt<'_>) -> Result<Stream, Failure> {
        let (profile, deadline) = (attempt.profile, attempt.deadline);
        if let Some(keyring) = profile.needs_passphrase.then(|| self.unlock(profile, deadline)).flatten() {
            return self.persist(target, &Attempt { keyring: Some(keyring), ..*attempt });
        }
        // Once a passphrase has been needed, the keys that failed are not offered first to every other host.
        let unlocked = self.0.unlocked.get().and_then(Option::as_ref).map(|(_, keys)| keys);
        match self.persist(target, &Attempt { keyring: unlocked, ..*attempt }) {
            Err(refusal) if refusal.stage == Stage::Login && unlocked.is_some() => self.persist(target, attempt),
            Err(refusal) if refusal.stage == Stage::Login && !profile.keys.encrypted.is_empty() => {
                let advice =
                    format!("{} needs its passphrase: load it with ssh-add", profile.keys.encrypted[0].display());
                let keyring = self.unlock(profile, deadline).ok_or_else(|| refusal.advise(advice))?;
                self.persist(target, &Attempt { keyring: Some(keyring), ..*attempt })
            }
            outcome => outcome,
        }
    }

    fn unreadable_key(&self) -> Option<Failure> {
        self.0.options.identity_files.iter().find_map(|file| {
            let failure = Failure::from_io(Stage::Local, &std::fs::read(file).err()?);
            Some(Failure { message: format!("cannot read the key {}: {}", file.display(), failure.message), ..failure })
        })
    }

    /// The allowance for each stage of a login that ends a command, while the user waits to be rid of it.
    pub(super) fn time_to_clean_up(&self) -> Deadline {
        let allowed = self.0.options.connect_timeout.clamp(Duration::from_secs(3), Duration::from_secs(30));
        Deadline::after(allowed).uninterruptible()
    }

    fn unlock(&self, profile: &Profile, deadline: Deadline) -> Option<&AgentKeys> {
        let unlock = || {
            let keyring = Keyring::unlock(&profile.keys.encrypted)?;
            let keys = AgentKeys::list(keyring.socket(), &profile.settings, deadline.renewed(1))?;
            Some((keyring, keys))
        };
        self.0.unlocked.get_or_init(unlock).as_ref().map(|(_, keys)| keys)
    }

    /// Tries again, at growing random intervals, for as long as the server drops the connection.
    fn persist(&self, target: &str, attempt: &Attempt<'_>) -> Result<Stream, Failure> {
        let deadline = attempt.deadline.renewed(1);
        let mut longest_pause = Duration::from_millis(100);
        loop {
            match self.try_once(target, attempt) {
                Ok(stream) => return Ok(stream),
                Err(Setback::Final(failure) | Setback::NeedsOpenSsh(failure)) => return Err(failure),
                Err(Setback::Dropped(failure)) if deadline.left().is_zero() => return Err(failure),
                Err(Setback::Dropped(_)) => info!(node = attempt.host, "the server hung up; trying again"),
            }
            std::thread::sleep(longest_pause.mul_f32(fastrand::f32()));
            longest_pause = (longest_pause * 2).min(Duration::from_millis(800));
        }
    }

    fn try_once(&self, target: &str, attempt: &Attempt<'_>) -> Result<Stream, Setback> {
        let profile = attempt.profile;
        let has_keys = attempt.agent().is_some() || !profile.keys.plain.is_empty();
        let mut was_refused = false;
        if !profile.has_openssh || (has_keys && !profile.prefers_openssh.load(Ordering::Relaxed)) {
            match builtin::start(attempt) {
                Ok(mut stream) => {
                    stream.remote = Some(PidFilter::new(self, target));
                    return Ok(stream);
                }
                Err(Setback::NeedsOpenSsh(failure)) if profile.has_openssh => {
                    info!(node = attempt.host, "the built-in client gave up: {failure}");
                    was_refused = failure.stage == Stage::Login
                }
                Err(setback) => return Err(setback),
            }
        }
        let stream = system::start(self, target, attempt, was_refused)?;
        profile.prefers_openssh.store(true, Ordering::Relaxed);
        Ok(stream)
    }

    /// `ssh`, with the options that affect which settings apply.
    pub(super) fn openssh(&self) -> Command {
        let (mut ssh, options) = (Command::new("ssh"), &self.0.options);
        if let Some(file) = &self.0.config_file {
            ssh.arg("-F").arg(file);
        }
        ssh.args(options.settings.iter().flat_map(|setting| ["-o", setting]));
        for file in &options.identity_files {
            ssh.arg("-i").arg(file);
        }
        ssh.args(options.port.map(|port| format!("-p{port}")));
        ssh
    }

    fn profile_of(&self, target: &str, deadline: Deadline) -> Result<Arc<Profile>, Failure> {
        deadline.slice(Stage::Local)?;
        let (user, host) = split_target(target);
        let class = self.0.scan.class_of(host);
        let is_alone = matches!(class, Class::Alone(_));
        self.0.profiles.get((class, user.map(str::to_owned)), || self.read_profile(target, is_alone, deadline))
    }

    fn read_profile(&self, target: &str, is_alone: bool, deadline: Deadline) -> Result<Profile, Failure> {
        let printed = self.ask_openssh(target, deadline.renewed(1))?;
        let settings = Settings::parse(printed.as_deref().unwrap_or(WITHOUT_OPENSSH), &self.0.options, &self.0.local);
        let files = settings.known_hosts_files();
        let read_trust = || Trust::read(&files).map_err(|error| Failure::from_io(Stage::Local, &error));
        let keys = Keys::read(&settings, &self.0.local, deadline.renewed(1));
        let has_other_login = settings.has_other_login()
            || settings.is_on("gssapiauthentication") && self.has_kerberos_ticket(deadline.renewed(1));
        let lacks_chosen_exchange = (settings.list("kexalgorithms").next())
            .is_some_and(|first| self.0.scan.names_key_exchange(first) && !algorithms::has_key_exchange(first));
        Ok(Profile {
            hostname: settings.get("hostname").filter(|_| is_alone).map(str::to_owned),
            trust: self.0.trust.get(files.clone(), read_trust)?,
            environment: settings.environment(),
            has_openssh: printed.is_some(),
            needs_passphrase: keys.are_all_locked() && !has_other_login,
            prefers_openssh: AtomicBool::new(
                settings.needs_openssh() || has_other_login || keys.has_certificate || lacks_chosen_exchange,
            ),
            keys,
            settings,
        })
    }

    /// Most distributions turn GSSAPI on for everyone, so only a ticket shows that it is in use.
    fn has_kerberos_ticket(&self, deadline: Deadline) -> bool {
        *self.0.has_kerberos_ticket.get_or_init(|| {
            let Ok(mut klist) = Stream::local(Command::new("klist").arg("-s")) else { return false };
            matches!(klist.collect(deadline, SHORT_OUTPUT), Ok((CommandEnd::Exited(0), _)))
        })
    }

    /// What `ssh -G` prints, or nothing if there is no `ssh`.
    fn ask_openssh(&self, target: &str, deadline: Deadline) -> Result<Option<String>, Failure> {
        let (user, host) = split_target(target);
        let user = user.or(self.0.options.user.as_deref());
        let mut ssh = self.openssh();
        ssh.args(user.iter().flat_map(|user| ["-l", user])).args(["-G", "-T", "--", host]);
        debug!(node = host, "running {ssh:?}");
        let mut stream = match Stream::local(&mut ssh) {
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && self.0.options.config_file.is_none()
                    && self.0.options.settings.is_empty() =>
            {
                return Ok(None);
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(Failure::new(Stage::Local, "reading an ssh_config needs OpenSSH's ssh on the PATH"));
            }
            spawned => spawned.map_err(|error| Failure::from_io(Stage::Local, &error))?,
        };
        match stream.collect(deadline, SHORT_OUTPUT)? {
            (CommandEnd::Exited(0), output) => Ok(Some(String::from_utf8_lossy(&output.stdout).into_owned())),
            (_, output) => {
                let stderr = String::from_utf8_lossy(&output.stderr);
                let reason = stderr.lines().next().unwrap_or_default().trim();
                let stage = if reason.contains("hostname") { Stage::NameLookup } else { Stage::Local };
                Err(Failure::new(stage, format!("ssh -G: {reason}")))
            }
        }
    }
}

fn split_target(target: &str) -> (Option<&str>, &str) {
    target.rsplit_once('@').map_or((None, target), |(user, host)| (Some(user), host))
}

/// Values made once for each key, by whichever thread asks first. A failure is not kept.
struct Memo<K, V>(Mutex<HashMap<K, Arc<Slot<V>>>>);
type Slot<V> = Mutex<Option<Arc<V>>>;

impl<K: Hash + Eq, V> Memo<K, V> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn get(&self, key: K, make: impl FnOnce() -> Result<V, Failure>) -> Result<Arc<V>, Failure> {
        let slot = Arc::clone(lock(&self.0).entry(key).or_default());
        let mut slot = lock(&slot);
        match &*slot {
            Some(value) => Ok(Arc::clone(value)),
            None => Ok(Arc::clone(slot.insert(Arc::new(make()?)))),
        }
    }
}
