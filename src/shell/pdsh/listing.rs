//! What `-q`, `-Q`, `-V` and `-L` print. Scripts read these lines, so they keep the original's labels and blanks.

use std::env;
use std::ffi::OsString;
use std::io::Write;

use itertools::Itertools;

use super::flags::Flags;
use super::modules::MODULES;
use super::route::{TRANSPORTS, Transport};
use super::session::Session;
use super::{Tool, variable};
use crate::hosts::hostset;
use crate::output::Console;

pub fn about(flags: &Flags, speaker: &str) -> anyhow::Result<u8> {
    let mut console = Console::raw(speaker);
    let out = &mut console.stdout;
    let transports = TRANSPORTS.map(|(_, name, purpose)| (name, purpose));
    if flags.version {
        let names = |modules: &[(&str, &str)]| modules.iter().map(|(name, _)| name).join(",");
        writeln!(out, "pdsh-2.34 (shakedown {})", env!("CARGO_PKG_VERSION"))?;
        writeln!(out, "rcmd modules: {} (default: {})", names(&transports), Transport::site_default().name())?;
        writeln!(out, "misc modules: {}", names(&MODULES))?;
    } else {
        writeln!(out, "{} modules loaded:\n", transports.len() + MODULES.len())?;
        let modules =
            transports.iter().map(|module| ("rcmd", module)).chain(MODULES.iter().map(|module| ("misc", module)));
        for (kind, (name, purpose)) in modules {
            writeln!(out, "Module: {kind}/{name}\nAuthor: shakedown\nDescr:  {purpose}\nActive: yes\n")?;
        }
    }
    Ok(console.loss().unwrap_or(0))
}

pub fn settings(session: &Session) -> anyhow::Result<u8> {
    let Session { flags, routes, pace, .. } = session;
    let mut console = Console::raw(session.speaker);
    let out = &mut console.stdout;
    let program = env::current_exe()?.display().to_string();
    let remote_program = flags.copy.remote_program.clone().or(variable("PDSH_REMOTE_PDCP_PATH"));
    writeln!(out, "{}", tool_settings(session))?;
    writeln!(out, "Full program pathname\t{program}")?;
    writeln!(out, "Remote program path\t{}", remote_program.as_ref().unwrap_or(&program))?;
    writeln!(out, "\n-- Generic options --")?;
    writeln!(out, "Local username\t\t{}", routes.local_user)?;
    writeln!(out, "Local uid     \t\t{}", rustix::process::getuid().as_raw())?;
    writeln!(out, "Remote username\t\t{}", routes.user.as_ref().unwrap_or(&routes.local_user))?;
    writeln!(out, "Rcmd type\t\t{}", routes.transport.name())?;
    writeln!(out, "one ^C will kill pdsh   {}", yes_or_no(flags.batch))?;
    writeln!(out, "Connect timeout (secs)\t{}", pace.connect_timeout.as_secs())?;
    writeln!(out, "Command timeout (secs)\t{}", pace.command_timeout.as_secs())?;
    writeln!(out, "Fanout\t\t\t{}", pace.fanout)?;
    writeln!(out, "Display hostname labels\t{}", yes_or_no(!flags.no_labels))?;
    writeln!(out, "Debugging       \t{}", yes_or_no(flags.debug))?;
    let mut names = session.targets.iter().map(|target| &target.name);
    let names = if flags.query_expanded { names.join(",") } else { hostset::fold_neighbours(names) };
    writeln!(out, "\n-- Target nodes --\n{names}")?;
    Ok(console.loss().unwrap_or(0))
}

fn tool_settings(Session { tool, flags, routes, .. }: &Session) -> String {
    let listed = |words: &[OsString], between| match words {
        [] => "none".to_owned(),
        _ => words.iter().map(|word| word.display()).join(between),
    };
    let (sources, destination) = flags.words.split_at(flags.words.len().saturating_sub(1));
    let lines = match tool {
        Tool::Pdsh => [
            "-- DSH-specific options --".into(),
            "Separate stderr/stdout\tYes".into(),
            format!("Path prepended to cmd\t{}", routes.path_setting.as_deref().unwrap_or("none")),
            "Appended to cmd         none".into(),
            format!("Command:\t\t{}", listed(&flags.words, " ")),
        ],
        Tool::Pdcp | Tool::Rpdcp => [
            "-- PCP-specific options --".into(),
            format!("Infile(s)\t\t{}", listed(sources, ", ")),
            format!("Outfile\t\t\t{}", listed(destination, "")),
            format!("Recursive\t\t{}", yes_or_no(flags.copy.recursive)),
            format!("Preserve mod time/mode\t{}", yes_or_no(flags.copy.preserve)),
        ],
    };
    lines.join("\n")
}

fn yes_or_no(setting: bool) -> &'static str {
    if setting { "Yes" } else { "No" }
}
