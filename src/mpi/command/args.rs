//! The flags of `shakedown launch`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::slice;

use anyhow::{Error, anyhow, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use itertools::Itertools;

use super::printer::Style;
use super::request::{self, Request, Section};
use super::{NATIVE, execute};
use crate::hosts::flags::TargetArgs;
use crate::hosts::{hostset, targets};
use crate::mpi::placement::{Host, Order, hosts};
use crate::remote::flags::ConnectArgs;
use crate::units::Span;

const AFTER_HELP: &str = "\
Examples:
  shakedown launch -n 128 -w 'node[001-016]' ./app
  shakedown launch -w 'node[001-016]:8' --dry-run ./app

Exits as the first rank to fail did, or with 124 at the time limit, 127 if the program cannot start, and 255 if a node \
cannot be reached or is lost.";

#[derive(Debug, clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct LaunchArgs {
    /// How many ranks to start [default: one for each slot]
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    ranks: Option<u32>,

    /// Put this many ranks on each node
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    ranks_per_node: Option<u32>,

    #[command(flatten)]
    targets: TargetArgs,

    /// Take nodes and slots from lines of `HOST`, `HOST:N` or `HOST slots=N`
    #[arg(long, value_name = "FILE", conflicts_with = "nodes")]
    hostfile: Option<PathBuf>,

    /// block puts neighbouring ranks on one node, and cyclic deals them out in turn [default: block]
    #[arg(long, value_parser = order())]
    order: Option<Order>,

    /// Allow more ranks than slots
    #[arg(long)]
    oversubscribe: bool,

    /// Bind each rank to a part of its node [default: none]
    #[arg(long, value_name = "UNIT", value_parser = ["none", "hwthread", "core", "numa", "socket"])]
    bind_to: Option<String>,

    /// Bind each rank to this many cores
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), conflicts_with = "bind_to")]
    cores_per_rank: Option<u32>,

    /// Print each node's ranks, and start nothing
    #[arg(long)]
    dry_run: bool,

    /// Set a variable, or with no value pass it on from here (may be repeated)
    #[arg(short, long, value_name = "NAME[=VALUE]", help_heading = "Environment")]
    env: Vec<OsString>,

    /// Pass on only the variables named with --env
    #[arg(long, help_heading = "Environment")]
    clean_env: bool,

    /// Run in this directory [default: the current one, which every node must have]
    #[arg(long, value_name = "DIR", help_heading = "Environment")]
    wdir: Option<OsString>,

    /// Copy the program to the nodes for the length of the job
    #[arg(long, help_heading = "Environment")]
    copy: bool,

    /// The libpmix for Open MPI to start through [default: the program's own, or else the system's]
    #[arg(long, value_name = "FILE", help_heading = "Environment")]
    pmix_library: Option<OsString>,

    /// Start each line of output with its rank
    #[arg(long, help_heading = "Life cycle")]
    label: bool,

    /// Print identical output once, when the job has ended
    #[arg(short = 'b', long, conflicts_with = "label", help_heading = "Life cycle")]
    fold: bool,

    /// Do not pass stdin to rank 0
    #[arg(long, help_heading = "Life cycle")]
    no_stdin: bool,

    /// End the job after this long, such as 30min
    #[arg(long, value_name = "TIME", help_heading = "Life cycle")]
    timeout: Option<Span>,

    /// Time between telling ranks to end and killing them [default: 3s]
    #[arg(long, value_name = "TIME", help_heading = "Life cycle")]
    kill_after: Option<Span>,

    /// Succeed even if the program has an MPI library and no rank joins the job
    #[arg(long, help_heading = "Life cycle")]
    allow_singletons: bool,

    /// The program and its arguments. Flags go before it
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub fn main(args: LaunchArgs) -> ExitCode {
    execute(args.into_request().map_err(|error| error.to_string()), &NATIVE)
}

impl LaunchArgs {
    fn into_request(self) -> anyhow::Result<Request> {
        let variables =
            self.env.iter().map(|setting| request::variable(setting)).collect::<Result<_, _>>().map_err(Error::msg)?;
        let unit = self.bind_to.as_deref().or(self.cores_per_rank.map(|_| "core"));
        if self.timeout.is_some_and(|limit| limit.0.is_zero()) {
            bail!("--timeout must be more than zero");
        }
        let mut request = Request {
            hosts: self.hosts()?,
            per_node: self.ranks_per_node,
            order: self.order.unwrap_or_default(),
            oversubscribe: self.oversubscribe,
            unit: unit.map(request::cpu_unit).transpose().map_err(Error::msg)?.flatten(),
            units_per_rank: self.cores_per_rank,
            sections: vec![Section { ranks: self.ranks, command: self.command, ..Section::default() }],
            variables,
            clean_environment: self.clean_env,
            directory: self.wdir,
            copy: self.copy,
            pmix_library: self.pmix_library,
            style: if self.fold {
                Style::Folded
            } else if self.label {
                Style::Labelled
            } else {
                Style::Plain
            },
            no_stdin: self.no_stdin,
            time_limit: self.timeout.map(|limit| limit.0),
            grace: self.kill_after.map(|grace| grace.0),
            allow_singletons: self.allow_singletons,
            dry_run: self.dry_run,
            ..Request::default()
        };
        request.reach_as(&self.connect);
        Ok(request)
    }

    fn hosts(&self) -> anyhow::Result<Option<Vec<Host>>> {
        let TargetArgs { nodes, exclude } = &self.targets;
        let hosts = match &self.hostfile {
            Some(file) => request::read_host_file(file).map_err(Error::msg)?,
            None if !nodes.is_empty() => listed_hosts(nodes)?,
            None => match request::allocation() {
                Some(allocation) => allocation.map_err(Error::msg)?,
                None if exclude.is_empty() => return Ok(None),
                None => bail!("-x leaves out nodes, but none were given; to set a variable, use -e"),
            },
        };
        Ok(Some(targets::without(hosts, |host| &host.name, exclude, Path::new(""))?))
    }
}

/// The hosts of every `-w`. A name that is repeated adds a slot only once some list states slots.
fn listed_hosts(lists: &[String]) -> anyhow::Result<Vec<Host>> {
    let states_slots =
        |list: &String| hostset::items(list).any(|item| item.contains(':') && !item.contains(['@', '^']));
    let plain = |lists: &[String]| -> anyhow::Result<Vec<Host>> {
        Ok(targets::resolve(lists, &[""], Path::new(""))?.into_iter().map(Host::named).collect())
    };
    if !lists.iter().any(states_slots) {
        return plain(lists);
    }
    let each = lists.iter().map(|list| match states_slots(list) {
        true => hosts::parse_list(list).map_err(|error| anyhow!("-w: {error}")),
        false => plain(slice::from_ref(list)),
    });
    each.flatten_ok().collect()
}

fn order() -> impl TypedValueParser<Value = Order> {
    PossibleValuesParser::new(["block", "cyclic"])
        .map(|word| if word == "block" { Order::Block } else { Order::Cyclic })
}
