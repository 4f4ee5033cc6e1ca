//! pdcp and rpdcp, both as the program that the user runs and as the one that an original starts on a target.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use itertools::Itertools;

use super::Tool;
use super::flags::Flags;
use super::session::Session;
use crate::shell::copy::rcp::Peer;
use crate::shell::copy::{BOOTSTRAP, CopyOptions, Expansion, Fetch, Push};

pub fn run(session: &Session) -> anyhow::Result<u8> {
    let Session { flags, routes, targets, .. } = session;
    let (destination, sources) = operands(flags)?;
    let fill = |word: &OsString, host: usize| routes.fill(word, &targets[host], host);
    let conclusion = if session.tool == Tool::Rpdcp {
        let fetch = Fetch::new(Path::new(destination), options(flags))?;
        // As in the original, the sources go through the login shell unquoted, so that patterns match there.
        let command =
            |host| [BOOTSTRAP.into()].into_iter().chain(sources.iter().map(|source| fill(source, host))).collect();
        let names = targets.iter().map(|target| target.name.clone()).collect_vec();
        let invocation = |host: usize| routes.remote(&targets[host], host, command(host));
        session.run(&invocation, &|_| Box::new(fetch.input(&[])), Some(&mut fetch.downloads(&names)))?
    } else {
        let push = Push::new(&paths(sources), options(flags))?;
        let invocation = |host: usize| routes.remote(&targets[host], host, vec![BOOTSTRAP.into()]);
        let receipts = &mut push.receipts();
        session.run(
            &invocation,
            &|host| Box::new(push.input(&fill(destination, host), Expansion::Variables)),
            Some(receipts),
        )?
    };
    Ok(conclusion.status)
}

/// `pdcp -z DESTINATION` and `rpdcp -Z SOURCE... HOST`.
pub fn serve(flags: &Flags) -> anyhow::Result<u8> {
    let mut peer = Peer { input: io::stdin().lock(), output: io::stdout().lock() };
    if flags.copy.send {
        let (host, sources) = operands(flags)?;
        peer.send(&paths(sources), host, options(flags))?;
        return Ok(0);
    }
    let [destination] = &flags.words[..] else { bail!("-z takes exactly one destination") };
    Ok(u8::from(!peer.receive(Path::new(destination), flags.copy.into_directory)?))
}

/// The last operand, and those before it.
fn operands(flags: &Flags) -> anyhow::Result<(&OsString, &[OsString])> {
    let operands = flags.words.split_last().filter(|(_, sources)| !sources.is_empty());
    operands.context("a source and a destination are needed")
}

fn options(flags: &Flags) -> CopyOptions {
    CopyOptions { recursive: flags.copy.recursive, preserve: flags.copy.preserve }
}

fn paths(words: &[OsString]) -> Vec<PathBuf> {
    words.iter().map_into().collect()
}
