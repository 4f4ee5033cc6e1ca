//! `shakedown exec`: a parallel shell.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::bail;

use super::exit_status;
use crate::hosts::flags::TargetArgs;
use crate::output::Style;
use crate::remote::flags::ConnectArgs;
use crate::remote::transport::SshOptions;
use crate::shell::exec::{self, Broadcast, Input, Limits, NodeJob};
use crate::shell::{Layout, Printout};
use crate::units::Span;

const AFTER_HELP: &str = "\
Examples:
  shakedown exec -w 'node[001-064]' -b uname -r
  shakedown exec -w 'node[001-064]' --timeout 30s --diff 'ulimit -l'

Exits with 0 if every node succeeded, 1 if any failed, 2 for wrong usage, and 3 if it was interrupted.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    targets: TargetArgs,

    /// Show identical output once, under the nodes that gave it
    #[arg(short = 'b', long, conflicts_with = "json")]
    fold: bool,

    /// Show only how nodes differ from the majority
    #[arg(long, conflicts_with = "json")]
    diff: bool,

    /// Print a line of JSON for each node, with its status, time and output
    #[arg(long)]
    json: bool,

    /// Print lines without their node's name
    #[arg(short = 'N', long, conflicts_with_all = ["fold", "diff", "json"])]
    no_labels: bool,

    /// Save each node's output as DIR/NODE and DIR/NODE.stderr
    #[arg(long, value_name = "DIR")]
    outdir: Option<PathBuf>,

    /// Do not send stdin to the nodes. A terminal is never sent
    #[arg(short, long)]
    no_stdin: bool,

    #[command(flatten)]
    limits: LimitArgs,

    /// The command, for each node's shell. Its words are joined by spaces, as ssh does. Flags go before it
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,

    #[command(flatten)]
    connect: ConnectArgs,
}

#[derive(clap::Args)]
pub struct LimitArgs {
    /// Stop a node that has not finished after this long, such as 30s
    #[arg(short = 'u', long, value_name = "TIME")]
    timeout: Option<Span>,

    /// Stop every node at the first failure
    #[arg(short = 'k', long)]
    fail_fast: bool,
}

impl LimitArgs {
    pub fn limits(&self, options: &SshOptions) -> Limits {
        let timeout = self.timeout.map(|span| span.0).filter(|timeout| !timeout.is_zero());
        Limits { fanout: options.fanout, timeout, linger: Duration::MAX, fail_fast: self.fail_fast }
    }
}

pub fn main(args: &Args) -> ExitCode {
    exit_status(args.run())
}

impl Args {
    fn run(&self) -> anyhow::Result<u8> {
        let command = self.command_line()?;
        let (hosts, options) = (self.targets.resolve()?, self.connect.options());
        let stdin = (!self.no_stdin && !io::stdin().is_terminal()).then(|| io::stdin().as_fd().try_clone_to_owned());
        let stdin = stdin.transpose()?.map(Broadcast::new);
        let input = |_| -> Box<dyn Input> {
            match &stdin {
                Some(stdin) => Box::new(stdin.reader()),
                None => Box::new(io::empty()),
            }
        };
        let limits = self.limits.limits(&options);
        let job = NodeJob { hosts: &hosts, options: &options, command: &command, input: &input, limits };
        let printout = Printout::new(&hosts, self.layout(), self.outdir.as_deref())?;
        Ok(printout.of(|board, sink| exec::run_on_nodes(&job, board, sink))?)
    }

    fn command_line(&self) -> anyhow::Result<String> {
        // Other commands take `--json FILE`, and its file must not be run on every node.
        let words = match &self.command[..] {
            [first, rest @ ..] if self.json && first == "-" => rest,
            [first, ..]
                if self.json && !first.contains(' ') && [".json", ".jsonl"].iter().any(|end| first.ends_with(end)) =>
            {
                bail!("--json takes no file here; write `> {first}`");
            }
            words => words,
        };
        match words.join(" ") {
            command if command.trim().is_empty() => bail!("the command is empty"),
            command if command.starts_with('-') => bail!("\"{command}\" is not a command"),
            command => Ok(command),
        }
    }

    fn layout(&self) -> Layout {
        match self {
            Self { json: true, .. } => Layout::Json,
            Self { diff: true, .. } => Layout::Gathered(Style::Diff),
            Self { fold: true, .. } => Layout::Gathered(Style::Folded),
            Self { outdir: Some(_), .. } => Layout::FilesOnly,
            _ => Layout::Lines { labelled: !self.no_labels },
        }
    }
}
