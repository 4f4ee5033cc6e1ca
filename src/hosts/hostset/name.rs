//! What passes for a host's name, on a command line and in a file.

use super::HostlistError;
use crate::text::printable;

/// Refuses what another program could take for an option, and what would garble a terminal.
pub fn check_harmless(name: &str) -> Result<(), HostlistError> {
    if name.starts_with('-') {
        refuse(name, "it starts with a dash, like an option")
    } else if printable(name) != name {
        refuse(name, "it holds a control character")
    } else {
        Ok(())
    }
}

pub fn check_name(name: &str) -> Result<(), HostlistError> {
    check_harmless(name)?;
    if name.starts_with(['@', '^']) {
        refuse(name, "a group or a file cannot be named here")
    } else if name.contains('@') {
        refuse(name, "give the user with --user, or under ssh: in a plan")
    } else if name.starts_with('.') || !name.chars().all(|c| c.is_ascii_alphanumeric() || "._-:%+".contains(c)) {
        refuse(name, "names are made of letters, digits, dashes, underscores and dots")
    } else {
        Ok(())
    }
}

/// Refuses a line of a file such as `node1,4`. Its number is a table's second column, and would pass for an address.
pub fn check_one_column<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Result<(), HostlistError> {
    let is_number = |name: &&str| name.bytes().all(|byte| byte.is_ascii_digit());
    match names.clone().find(is_number) {
        Some(number) if !names.into_iter().all(|name| is_number(&name)) => {
            refuse(number, "it looks like a column of numbers")
        }
        _ => Ok(()),
    }
}

/// A line of a file without its comment, and without the quotes and empty cells that a spreadsheet adds.
pub fn bare_line(line: &str) -> String {
    without_comment(line).replace('"', "").trim_end_matches([';', ' ', '\t']).to_owned()
}

pub fn without_comment(line: &str) -> &str {
    line.split('#').next().unwrap_or_default().trim()
}

fn refuse(name: &str, reason: &'static str) -> Result<(), HostlistError> {
    Err(HostlistError::BadName { name: printable(name).into_owned(), reason })
}
