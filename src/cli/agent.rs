//! `agent`: the hidden command that a controller runs on each node.

use std::io;
use std::process::ExitCode;

use crate::{agent, exec};

#[derive(clap::Args)]
pub struct Args {
    role: String,

    /// Serve the role through a Slurm step's shared stream
    #[arg(long)]
    relay: bool,
}

pub fn main(args: &Args) -> ExitCode {
    let outcome = match args.role.as_str() {
        role if args.relay => agent::relay::serve(role),
        "launch" => agent::launch::serve(),
        "measure" => agent::measure::serve(),
        "exec" => agent::exec::serve(),
        "undertaker" => exec::undertaker::serve(),
        role => Err(io::Error::other(format!("there is no agent role \"{role}\""))),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
