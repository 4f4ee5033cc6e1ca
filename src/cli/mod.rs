//! The command line.

mod agent;
mod ceiling;
mod connect;
mod fabric;
mod launch;
mod output;
mod targets;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Work out what a link and a slot can give, and judge a measured rate
    Ceiling(ceiling::Args),
    /// Judge every cable, live or from `ibnetdiscover` output
    Fabric(fabric::Args),
    /// Start an MPI or plain parallel job
    Launch(Box<launch::LaunchArgs>),
    #[command(hide = true)]
    Agent(agent::Args),
}

pub fn main() -> ExitCode {
    let program = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
    if let Some(name @ ("mpiexec" | "mpirun")) = program.file_name().and_then(|name| name.to_str()) {
        return launch::mpiexec::main(name, std::env::args_os().skip(1));
    }
    match Cli::parse().command {
        Command::Fabric(args) => fabric::main(&args),
        Command::Launch(args) => launch::main(*args),
        Command::Ceiling(args) => ceiling::main(&args),
        Command::Agent(args) => agent::main(&args),
    }
}
