//! Reads the `ssh` command lines that other launchers are given.

use std::path::Path;

use crate::remote::transport::SshOptions;

/// ssh_config keywords, by how they start, that a launcher's login never follows.
const NEVER_FOLLOWED: [&str; 11] = [
    "forward",
    "localforward",
    "remoteforward",
    "dynamicforward",
    "tunnel",
    "hostname",
    "localcommand",
    "remotecommand",
    "requesttty",
    "stdinnull",
    "sessiontype",
];

/// A command such as `ssh -p 2222`. Open MPI takes the first of several that have ` : ` between them.
pub fn read_command(ssh: &mut SshOptions, commands: &str) -> Result<(), String> {
    let words = split(commands)?;
    let command = words.split(|word| word == ":").next().unwrap_or_default();
    match command.split_first() {
        Some((program, arguments)) if is_system(program, "ssh") => read_words(ssh, arguments),
        _ => Err("nodes are reached only by ssh or Slurm".into()),
    }
}

pub fn read_arguments(ssh: &mut SshOptions, arguments: &str) -> Result<(), String> {
    read_words(ssh, &split(arguments)?)
}

/// Whether `program` is the usual `name`, and not a wrapper that is kept elsewhere.
pub fn is_system(program: &str, name: &str) -> bool {
    ["", "/usr/bin", "/bin"].iter().any(|folder| Path::new(folder).join(name) == Path::new(program))
}

fn split(line: &str) -> Result<Vec<String>, String> {
    shlex::split(line).ok_or("a quote is never closed".into())
}

fn read_words(ssh: &mut SshOptions, words: &[String]) -> Result<(), String> {
    let mut words = words.iter();
    while let Some(word) = words.next() {
        let mut letters = word.strip_prefix('-').ok_or_else(|| format!("`{word}` is not an option of ssh"))?.chars();
        while let Some(letter) = letters.next() {
            match letter {
                // Every login is made this way.
                'a' | 'q' | 'T' | 'x' => {}
                '4' => ssh.settings.push("AddressFamily=inet".into()),
                '6' => ssh.settings.push("AddressFamily=inet6".into()),
                'p' | 'l' | 'i' | 'F' | 'J' | 'o' => {
                    let attached = Some(letters.as_str()).filter(|rest| !rest.is_empty());
                    let value = attached.or_else(|| words.next().map(String::as_str));
                    set(ssh, letter, value.ok_or_else(|| format!("ssh's -{letter} needs a value"))?)?;
                    break;
                }
                _ => return Err(format!("ssh's -{letter} is not supported; use -p, -l, -i, -F, -J, -o, -4 or -6")),
            }
        }
    }
    Ok(())
}

fn set(ssh: &mut SshOptions, letter: char, value: &str) -> Result<(), String> {
    let port = || value.parse().ok().filter(|&port| port > 0).ok_or_else(|| format!("`{value}` is not a port"));
    match letter {
        'p' => ssh.port = Some(port()?),
        'l' => ssh.user = Some(value.into()),
        'i' => ssh.identity_files.push(value.into()),
        'F' => ssh.config_file = Some(value.into()),
        'J' => ssh.settings.push(format!("ProxyJump={value}")),
        _ => {
            let (keyword, wanted) = value.split_once(['=', ' ']).unwrap_or((value, ""));
            let (keyword, wanted) = (keyword.to_lowercase(), wanted.trim_start_matches(['=', ' ']));
            if NEVER_FOLLOWED.iter().any(|start| keyword.starts_with(start)) && wanted != "no" {
                return Err(format!("ssh's -o {value} is not supported"));
            }
            match keyword.as_str() {
                "port" => set(ssh, 'p', wanted)?,
                "user" => set(ssh, 'l', wanted)?,
                _ => ssh.settings.push(value.into()),
            }
        }
    }
    Ok(())
}
