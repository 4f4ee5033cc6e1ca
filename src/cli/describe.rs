//! `shakedown completions` and `shakedown man`: the command line, described to shells and to `man`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

use super::{exit_status, output};

#[derive(clap::Args)]
pub struct CompletionsArgs {
    /// The shell to print a script for
    shell: Shell,
}

#[derive(clap::Args)]
pub struct ManArgs {
    /// Where to put the pages, such as ~/.local/share/man/man1. It is made if need be
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub fn completions(whole: &Command, args: &CompletionsArgs) -> ExitCode {
    // clap_complete panics if its reader goes away, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut public_part(whole), whole.get_name(), &mut script);
    exit_status(output::print(&String::from_utf8_lossy(&script)).map(|()| 0).map_err(Into::into))
}

pub fn man(whole: Command, args: &ManArgs) -> ExitCode {
    let written = write_pages(whole.disable_help_subcommand(true), &args.directory);
    exit_status(written.map(|()| 0).map_err(|error| output::cannot_write(args.directory.display(), &error).into()))
}

fn public_commands(whole: &Command) -> impl Iterator<Item = &Command> {
    whole.get_subcommands().filter(|command| !command.is_hide_set())
}

/// clap_complete would offer hidden subcommands too.
fn public_part(whole: &Command) -> Command {
    Command::new(env!("CARGO_PKG_NAME"))
        .version(env!("CARGO_PKG_VERSION"))
        .args(whole.get_arguments().cloned())
        .subcommands(public_commands(whole).cloned())
}

fn write_pages(mut whole: Command, directory: &Path) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    whole.build();
    let source = concat!(env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION"));
    for command in public_commands(&whole).chain([&whole]) {
        Man::new(command.clone()).source(source).generate_to(directory)?;
    }
    Ok(())
}
