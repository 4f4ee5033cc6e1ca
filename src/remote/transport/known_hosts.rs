//! OpenSSH's known_hosts files. libssh2's own reader knows no markers or wildcards, and one bad line stops it.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use hmac::{Hmac, Mac};
use sha1::Sha1;
use wildmatch::WildMatch;

use super::public_key::kind_of;

#[derive(Clone, Copy, PartialEq)]
enum Marker {
    Plain,
    Authority,
    Revoked,
}

/// A key on file.
pub struct Entry {
    marker: Marker,
    kind: String,
    key: Vec<u8>,
}

/// Host names that cannot be looked up directly.
enum Names {
    Hashed { salted: Box<Hmac<Sha1>>, hash: Vec<u8> },
    Patterns { wanted: Vec<WildMatch>, excluded: Vec<WildMatch> },
}

#[derive(Default)]
pub struct KnownHosts {
    entries: Vec<Entry>,
    by_name: HashMap<String, Vec<usize>>,
    by_search: Vec<(Names, usize)>,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Known,
    Unknown,
    Changed,
    Revoked,
}

impl KnownHosts {
    /// Lines that make no sense are skipped, as OpenSSH does.
    pub fn parse(text: &str) -> Self {
        let mut known = Self::default();
        for (names, entry) in text.lines().filter_map(parse_line) {
            let index = known.entries.len();
            known.entries.push(entry);
            if names.contains(['|', '*', '?', '!']) {
                known.by_search.extend(Names::parse(names).map(|names| (names, index)));
            } else {
                names.split(',').for_each(|name| known.by_name.entry(name.to_lowercase()).or_default().push(index));
            }
        }
        known
    }

    pub fn revokes_any(&self) -> bool {
        self.entries.iter().any(|entry| entry.marker == Marker::Revoked)
    }

    /// `name` is in lower case, and written `[name]:port` for a port other than 22.
    pub fn keys_of(&self, name: &str) -> HostKeys<'_> {
        let searched = self.by_search.iter().filter(|(names, _)| names.include(name)).map(|(_, index)| index);
        HostKeys(self.by_name.get(name).into_iter().flatten().chain(searched).map(|&i| &self.entries[i]).collect())
    }
}

/// Everything on file for one host.
pub struct HostKeys<'a>(Vec<&'a Entry>);

impl HostKeys<'_> {
    pub fn has_authority(&self) -> bool {
        self.marked(Marker::Authority).next().is_some()
    }

    pub fn has_kind(&self, kind: &str) -> bool {
        self.marked(Marker::Plain).any(|entry| entry.kind == kind)
    }

    pub fn judge(&self, key: &[u8]) -> Verdict {
        if self.marked(Marker::Revoked).any(|entry| entry.key == key) {
            Verdict::Revoked
        } else if self.marked(Marker::Plain).any(|entry| entry.key == key) {
            Verdict::Known
        } else if self.marked(Marker::Plain).next().is_some() {
            Verdict::Changed
        } else {
            Verdict::Unknown
        }
    }

    fn marked(&self, marker: Marker) -> impl Iterator<Item = &&Entry> {
        self.0.iter().filter(move |entry| entry.marker == marker)
    }
}

impl Names {
    fn parse(text: &str) -> Option<Self> {
        if let Some(hashed) = text.strip_prefix("|1|") {
            let (salt, hash) = hashed.split_once('|')?;
            let salted = Box::new(Hmac::new_from_slice(&BASE64.decode(salt).ok()?).ok()?);
            return Some(Self::Hashed { salted, hash: BASE64.decode(hash).ok()? });
        }
        let text = text.to_lowercase();
        let wanted = text.split(',').filter(|pattern| !pattern.starts_with('!')).map(WildMatch::new).collect();
        let excluded = text.split(',').filter_map(|pattern| pattern.strip_prefix('!')).map(WildMatch::new).collect();
        Some(Self::Patterns { wanted, excluded })
    }

    fn include(&self, name: &str) -> bool {
        match self {
            Self::Hashed { salted, hash } => Hmac::clone(salted).chain_update(name).verify_slice(hash).is_ok(),
            Self::Patterns { wanted, excluded } => {
                wanted.iter().any(|pattern| pattern.matches(name))
                    && !excluded.iter().any(|pattern| pattern.matches(name))
            }
        }
    }
}

fn parse_line(line: &str) -> Option<(&str, Entry)> {
    let mut words = line.split_whitespace();
    let (marker, names) = match words.next()? {
        "@cert-authority" => (Marker::Authority, words.next()?),
        "@revoked" => (Marker::Revoked, words.next()?),
        word if word.starts_with(['#', '@']) => return None,
        names => (Marker::Plain, names),
    };
    let (kind, key) = (words.next()?, BASE64.decode(words.next()?).ok()?);
    (kind_of(&key)? == kind).then(|| (names, Entry { marker, kind: kind.to_owned(), key }))
}

/// The line that records `key` for `name`, without its newline.
pub fn line_for(name: &str, key: &[u8], hashed: bool) -> Option<String> {
    let names = if hashed {
        let salt: [u8; 20] = std::array::from_fn(|_| fastrand::u8(..));
        let hash = Hmac::<Sha1>::new_from_slice(&salt).ok()?.chain_update(name).finalize().into_bytes();
        format!("|1|{}|{}", BASE64.encode(salt), BASE64.encode(hash))
    } else {
        name.to_owned()
    };
    Some(format!("{names} {} {}", kind_of(key)?, BASE64.encode(key)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &[u8] = b"\0\0\0\x0bssh-ed25519first";
    const OTHER: &[u8] = b"\0\0\0\x0bssh-ed25519second";

    fn line(names: &str, key: &[u8]) -> String {
        line_for(names, key, false).unwrap() + "\n"
    }

    fn judge(file: &str, name: &str) -> Verdict {
        KnownHosts::parse(file).keys_of(name).judge(KEY)
    }

    #[test]
    fn names_match_as_in_openssh() {
        let file = line("Node1,10.0.0.1", KEY) + &line("gpu*,!gpu9", KEY) + &line("[node2]:2222", KEY);
        for name in ["node1", "10.0.0.1", "gpu12", "[node2]:2222"] {
            assert_eq!(judge(&file, name), Verdict::Known, "{name}");
        }
        for name in ["node", "node11", "gpu9", "node2"] {
            assert_eq!(judge(&file, name), Verdict::Unknown, "{name}");
        }
    }

    #[test]
    fn a_hashed_name_matches_only_itself() {
        let file = line_for("node1", KEY, true).unwrap();
        assert_eq!((judge(&file, "node1"), judge(&file, "node2")), (Verdict::Known, Verdict::Unknown));
    }

    #[test]
    fn another_key_is_a_change_unless_ours_is_also_on_file() {
        assert_eq!(judge(&line("n", OTHER), "n"), Verdict::Changed);
        assert_eq!(judge(&(line("n", OTHER) + &line("n", KEY)), "n"), Verdict::Known);
    }

    #[test]
    fn revocation_wins_and_an_authority_is_not_a_host_key() {
        assert_eq!(judge(&(line("n", KEY) + &line("@revoked *", KEY)), "n"), Verdict::Revoked);
        assert_eq!(judge(&line("@cert-authority *", KEY), "n"), Verdict::Unknown);
    }

    #[test]
    fn bad_lines_comments_and_crlf_are_passed_over() {
        let file =
            format!("junk\n\n# {}n ssh-rsa !!\n|1|x\n  {}", line("n", OTHER), line("n", KEY)).replace('\n', "\r\n");
        assert_eq!(judge(&file, "n"), Verdict::Known);
    }
}
