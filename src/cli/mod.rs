//! The command line.

mod agent;
mod connect;
mod fabric;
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
    /// Judge every cable, live or from `ibnetdiscover` output
    Fabric(fabric::Args),
    #[command(hide = true)]
    Agent(agent::Args),
}

pub fn main() -> ExitCode {
    match Cli::parse().command {
        Command::Fabric(args) => fabric::main(&args),
        Command::Agent(args) => agent::main(&args),
    }
}
