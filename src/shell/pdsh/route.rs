//! How a command reaches each of pdsh's targets: transports, `%` codes, ssh's arguments and DSHPATH.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::str::FromStr;
use std::time::Duration;

use itertools::Itertools;

use super::flags::Flags;
use super::variable;
use crate::os::account;
use crate::shell::exec::Invocation;

pub const TRANSPORTS: [(Transport, &str, &str); 3] = [
    (Transport::Builtin, "builtin", "shakedown's own SSH client"),
    (Transport::Ssh, "ssh", "the ssh program on the PATH"),
    (Transport::Exec, "exec", "any local command"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Builtin,
    Ssh,
    Exec,
}

impl Transport {
    pub fn name(self) -> &'static str {
        TRANSPORTS[self as usize].1
    }

    /// What a site has asked for, where no flag says.
    pub fn site_default() -> Self {
        let named = fs::read_to_string("/etc/pdsh/rcmd_default").ok().and_then(|name| name.trim().parse().ok());
        // Only ssh itself can honour its arguments.
        let has_ssh_arguments = variable("PDSH_SSH_ARGS").or(variable("PDSH_SSH_ARGS_APPEND")).is_some();
        named.unwrap_or(if has_ssh_arguments { Self::Ssh } else { Self::Builtin })
    }
}

impl FromStr for Transport {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> anyhow::Result<Self> {
        let known = TRANSPORTS.iter().find(|(_, known, _)| *known == name).map(|(transport, ..)| *transport);
        known.ok_or_else(|| anyhow::anyhow!("no such rcmd module \"{name}\": there are builtin, ssh and exec"))
    }
}

#[derive(PartialEq)]
pub struct Target {
    pub name: String,
    pub transport: Option<Transport>,
    pub user: Option<String>,
}

impl Target {
    /// Splits `host:22`. An IPv6 address has more colons.
    fn host_and_port(&self) -> (&str, Option<u16>) {
        let split = self.name.split_once(':').and_then(|(host, port)| Some((host, Some(port.parse().ok()?))));
        split.unwrap_or((&self.name, None))
    }
}

pub struct Routes {
    pub transport: Transport,
    pub local_user: String,
    pub user: Option<String>,
    /// Shell code that sets DSHPATH as the PATH.
    pub path_setting: Option<String>,
    connect_timeout: Duration,
    ssh_arguments: Vec<String>,
}

impl Routes {
    pub fn new(flags: &Flags, connect_timeout: Duration) -> anyhow::Result<Self> {
        let named = flags.transport.clone().or(variable("PDSH_RCMD_TYPE"));
        let account = account::current();
        let uses_csh = account.as_ref().is_some_and(|account| account.shell.as_os_str().as_bytes().ends_with(b"csh"));
        let arguments = [variable("PDSH_SSH_ARGS_APPEND"), variable("PDSH_SSH_ARGS").or(Some("-2 -a -x %h".into()))];
        Ok(Self {
            transport: named.map_or_else(|| Ok(Transport::site_default()), |name| name.trim().parse())?,
            local_user: account.map_or_else(|| rustix::process::getuid().as_raw().to_string(), |account| account.name),
            user: flags.user.clone(),
            path_setting: variable("DSHPATH")
                .map(|path| if uses_csh { format!("setenv PATH {path};") } else { format!("PATH={path};") }),
            connect_timeout,
            ssh_arguments: arguments.iter().flatten().flat_map(|words| words.split_whitespace()).map_into().collect(),
        })
    }

    pub fn transport_of(&self, target: &Target) -> Transport {
        target.transport.unwrap_or(self.transport)
    }

    /// `is_line` says that `words` is one line for a shell, even with exec.
    pub fn command(&self, target: &Target, position: usize, words: &[OsString], is_line: bool) -> Invocation {
        let fill = |word: &OsString| self.fill(word, target, position);
        match self.transport_of(target) {
            Transport::Exec if is_line => {
                Invocation::Local { program: "sh".into(), arguments: vec!["-c".into(), fill(&words[0])] }
            }
            Transport::Exec => {
                Invocation::Local { program: words[0].clone(), arguments: words[1..].iter().map(fill).collect() }
            }
            _ => self.remote(target, position, words.iter().map(fill).collect()),
        }
    }

    /// Starts shell code on a target whose transport is not exec.
    pub fn remote(&self, target: &Target, position: usize, mut command: Vec<OsString>) -> Invocation {
        command.splice(..0, self.path_setting.iter().map_into());
        // The built-in client can send only UTF-8.
        let (Transport::Builtin, Ok(line)) = (self.transport_of(target), command.join(OsStr::new(" ")).into_string())
        else {
            return Invocation::OpenSsh { arguments: self.ssh_arguments(target, position), command };
        };
        let (host, port) = target.host_and_port();
        let user = target.user.as_ref().or(self.user.as_ref());
        let target = user.map_or(host.to_owned(), |user| format!("{user}@{host}"));
        Invocation::Builtin { target, port, command: line }
    }

    /// Replaces `%h`, `%u`, `%n` and `%%`, and leaves any other `%` alone.
    pub fn fill(&self, word: &OsStr, target: &Target, position: usize) -> OsString {
        let mut filled = Vec::new();
        let mut rest = word.as_bytes();
        while !rest.is_empty() {
            match rest {
                [b'%', b'h', ..] => filled.extend(target.name.bytes()),
                [b'%', b'u', ..] => filled.extend(self.user_of(target).bytes()),
                [b'%', b'n', ..] => filled.extend(position.to_string().bytes()),
                [b'%', b'%', ..] => filled.push(b'%'),
                _ => {
                    filled.push(rest[0]);
                    rest = &rest[1..];
                    continue;
                }
            }
            rest = &rest[2..];
        }
        OsString::from_vec(filled)
    }

    fn user_of<'a>(&'a self, target: &'a Target) -> &'a str {
        target.user.as_ref().or(self.user.as_ref()).unwrap_or(&self.local_user)
    }

    fn ssh_arguments(&self, target: &Target, position: usize) -> Vec<OsString> {
        let mut words = self.ssh_arguments.clone();
        let host_at = words.iter().position(|word| word.contains("%h")).unwrap_or_else(|| {
            words.push("%h".into());
            words.len() - 1
        });
        if self.user_of(target) != self.local_user && !words.iter().any(|word| word.contains("%u")) {
            words.insert(host_at, "-l%u".into());
        }
        let (host, port) = target.host_and_port();
        let timeout = Some(self.connect_timeout.as_secs()).filter(|&seconds| seconds > 0);
        let leading =
            [timeout.map(|seconds| format!("-oConnectTimeout={seconds}")), port.map(|port| format!("-p{port}"))];
        let target = Target { name: host.to_owned(), transport: None, user: target.user.clone() };
        leading.iter().flatten().chain(&words).map(|word| self.fill(word.as_ref(), &target, position)).collect()
    }
}
