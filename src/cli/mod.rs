//! The command line.

mod agent;
mod connect;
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
    #[command(hide = true)]
    Agent(agent::Args),
}

pub fn main() -> ExitCode {
    match Cli::parse().command {
        Command::Agent(args) => agent::main(&args),
    }
}
