//! The flags that say how to reach nodes, shared by every native command.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};

use crate::remote::transport::{SshOptions, Via};
use crate::units::Span;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Reaching nodes")]
pub struct ConnectArgs {
    /// Log in as this user [default: from ssh_config, or else yours]
    #[arg(short = 'l', long)]
    user: Option<String>,

    /// Connect to this SSH port [default: from ssh_config, or else 22]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,

    /// Offer this private key; may be repeated
    #[arg(short, long, value_name = "FILE", value_parser = existing_file)]
    identity: Vec<PathBuf>,

    /// Use this file in place of ~/.ssh/known_hosts
    #[arg(long, value_name = "FILE")]
    known_hosts: Option<PathBuf>,

    /// Use this file in place of ~/.ssh/config and /etc/ssh/ssh_config
    #[arg(long, value_name = "FILE", value_parser = existing_file)]
    ssh_config: Option<PathBuf>,

    /// Trust and record the keys of hosts not seen before. A changed key is still refused
    #[arg(long)]
    accept_new_host_keys: bool,

    /// Time allowed for each of connecting, logging in and starting [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    connect_timeout: Option<Duration>,

    /// Work on this many nodes at once [default: 64]
    #[arg(short, long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    fanout: Option<usize>,

    /// How to reach nodes. auto is Slurm inside an allocation that holds them all, and otherwise SSH [default: auto]
    #[arg(long, value_name = "WAY", value_parser = via())]
    via: Option<Via>,

    /// The shakedown binary for nodes whose `uname -m` is ARCH, such as aarch64=./shakedown-arm; may be repeated
    #[arg(long, value_name = "ARCH=FILE", value_parser = agent)]
    agent: Vec<(String, PathBuf)>,
}

impl ConnectArgs {
    pub fn options(&self) -> SshOptions {
        self.apply(SshOptions::default())
    }

    /// `base`, with whatever the flags set in its place.
    pub fn apply(&self, base: SshOptions) -> SshOptions {
        let flags = self.clone();
        SshOptions {
            user: flags.user.or(base.user),
            port: flags.port.or(base.port),
            identity_files: if flags.identity.is_empty() { base.identity_files } else { flags.identity },
            known_hosts: flags.known_hosts.or(base.known_hosts),
            config_file: flags.ssh_config.or(base.config_file),
            settings: base.settings,
            accept_new_host_keys: flags.accept_new_host_keys || base.accept_new_host_keys,
            connect_timeout: flags.connect_timeout.unwrap_or(base.connect_timeout),
            fanout: flags.fanout.unwrap_or(base.fanout),
            via: flags.via.unwrap_or(base.via),
            agents: base.agents.into_iter().chain(flags.agent).collect(),
        }
    }
}

fn existing_file(text: &str) -> Result<PathBuf, std::io::Error> {
    if std::fs::metadata(text)?.is_dir() { Err(std::io::ErrorKind::IsADirectory.into()) } else { Ok(text.into()) }
}

fn timeout(text: &str) -> Result<Duration, String> {
    let timeout = text.parse::<Span>().map_err(|error| error.to_string())?.0;
    if timeout.is_zero() { Err("must be more than zero".into()) } else { Ok(timeout) }
}

fn via() -> impl TypedValueParser<Value = Via> {
    PossibleValuesParser::new(["auto", "ssh", "slurm"]).map(|word| match word.as_str() {
        "ssh" => Via::Ssh,
        "slurm" => Via::Slurm,
        _ => Via::Auto,
    })
}

fn agent(text: &str) -> Result<(String, PathBuf), String> {
    let (architecture, file) = text.split_once('=').ok_or("expected ARCH=FILE, such as aarch64=./shakedown-arm")?;
    Ok((architecture.to_owned(), existing_file(file).map_err(|error| error.to_string())?))
}
