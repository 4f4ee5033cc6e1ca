//! The items of `-w` and `-x`.

use anyhow::{anyhow, bail};
use regex::Regex;

use super::route::Transport;

pub enum Item<'a> {
    Hosts { transport: Option<Transport>, user: Option<&'a str>, list: &'a str },
    File(&'a str),
    Pattern(Regex),
}

/// Each item of a list, after whether a `-` marks it for removal.
pub fn parse(list: &str) -> impl Iterator<Item = anyhow::Result<(bool, Item<'_>)>> {
    split(if list == "-" { "^-" } else { list }).map(|text| match text.strip_prefix('-') {
        Some(removed) => Ok((true, item(removed.trim_start())?)),
        None => Ok((false, item(text)?)),
    })
}

/// Cuts at the commas that are outside a hostlist's brackets and a regex's braces.
fn split(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0usize;
    let is_cut = move |c| {
        match c {
            '[' | '{' => depth += 1,
            ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        c == ',' && depth == 0
    };
    list.split(is_cut).map(str::trim).filter(|text| !text.is_empty())
}

fn item(text: &str) -> anyhow::Result<Item<'_>> {
    if let Some(path) = text.strip_prefix('^') {
        return Ok(Item::File(path));
    }
    if let Some(pattern) = text.strip_prefix('/') {
        let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
        return Ok(Item::Pattern(Regex::new(pattern).map_err(|_| anyhow!("bad regular expression /{pattern}/"))?));
    }
    let typed = text.split_once(':').and_then(|(name, rest)| Some((name.parse().ok()?, rest)));
    let (transport, rest) = typed.map_or((None, text), |(transport, rest)| (Some(transport), rest));
    // A user name may hold an @, as with Active Directory.
    let (user, list) = rest.rsplit_once('@').map_or((None, rest), |(user, list)| (Some(user), list));
    if let Some((name, _)) =
        user.and_then(|user| user.split_once(':')).or(mistaken_type(list).filter(|_| transport.is_none()))
    {
        name.parse::<Transport>()?;
        bail!("\"{text}\" is not of the form [type:][user@]hosts");
    }
    Ok(Item::Hosts { transport, user: user.filter(|user| !user.is_empty()), list })
}

/// The text around a colon that belongs neither to an IPv6 address nor to a port.
fn mistaken_type(list: &str) -> Option<(&str, &str)> {
    list.split_whitespace().filter_map(|name| name.split_once(':')).find(|(before, after)| {
        let is_address = after.contains(':') && before.chars().all(|c| c.is_ascii_hexdigit());
        let is_port = !after.is_empty() && after.chars().all(|c| c.is_ascii_digit() || "[-,]".contains(c));
        !is_address && !is_port
    })
}
