//! `shakedown hosts`: hostlist arithmetic.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::bail;

use super::exit_status;
use crate::hosts::flags::TargetArgs;
use crate::hosts::{hostset, targets};
use crate::output::Console;

const AFTER_HELP: &str = "\
Examples:
  shakedown hosts --expand 'node[001-064]!node017'
  shakedown hosts r1n1 r1n2 r2n1 r2n2";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// Print one short hostlist, sorted. This is the default
    #[arg(short, long, group = "form")]
    fold: bool,

    /// Print every name, in the order written
    #[arg(short, long, group = "form")]
    expand: bool,

    /// Print how many names there are
    #[arg(short, long, group = "form")]
    count: bool,

    /// What to put between expanded names [default: a newline]
    #[arg(short = 'S', long, value_name = "TEXT", requires = "expand")]
    separator: Option<String>,

    #[command(flatten)]
    targets: TargetArgs,

    /// Hostlists, ^FILE or @GROUP, joined by , (union) ! (difference) & (intersection) or ^ (either, not both) [default: stdin]
    #[arg(value_name = "NODES")]
    lists: Vec<String>,
}

pub fn main(args: &Args) -> ExitCode {
    exit_status(args.run())
}

impl Args {
    fn run(&self) -> anyhow::Result<u8> {
        let mut lists: Vec<&str> = self.lists.iter().chain(&self.targets.nodes).map(String::as_str).collect();
        if lists.is_empty() && io::stdin().is_terminal() {
            bail!("no nodes given: name them, as in `shakedown hosts --expand 'node[01-16]'`");
        }
        if lists.is_empty() || lists == ["-"] {
            lists = vec!["^-"];
        }
        let names = targets::resolve(&lists, &self.targets.exclude, Path::new(""))?;
        let text = match self {
            Self { count: true, .. } => names.len().to_string(),
            Self { expand: true, .. } => names.join(self.separator.as_deref().unwrap_or("\n")),
            _ => hostset::fold(names),
        };
        let mut console = Console::raw("shakedown");
        if !text.is_empty() {
            writeln!(console.stdout, "{text}")?;
        }
        Ok(console.loss().unwrap_or(0))
    }
}
