//! Shell code sent on a command's stdin, one line at a time, so that file data can follow any line.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// Means the same to sh, csh and fish. `read` takes no byte past its line, and a line cut short is never run.
pub const BOOTSTRAP: &str = r#"exec /bin/sh -c 'while IFS= read -r line; do eval "$line"; done; exit 1' sh"#;

/// What keeps its shell meaning in a remote path, besides a leading `~`.
#[derive(Clone, Copy)]
pub enum Expansion {
    None,
    Globs,
    Variables,
}

/// The lines that load a script's functions.
pub fn load(script: &str) -> Vec<u8> {
    [&br#"newline=$(printf '\n.'); newline=${newline%.}; eval "#[..], &quote(script), b"\n"].concat()
}

/// A shell word for exactly this text, on one line.
pub fn quote(text: impl AsRef<OsStr>) -> Vec<u8> {
    let mut word = vec![b'\''];
    for &byte in text.as_ref().as_bytes() {
        match byte {
            b'\'' => word.extend(br"'\''"),
            b'\n' => word.extend(br#"'"$newline"'"#),
            _ => word.push(byte),
        }
    }
    word.push(b'\'');
    word
}

/// A shell word for a path on a host.
pub fn remote_path(path: &OsStr, expansion: Expansion) -> Vec<u8> {
    static SPECIAL: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        ["", r"|[*?]|\[[!\w.-]+\]", r"|\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\}"]
            .map(|more| Regex::new(&format!(r"(?-u)^~[\w.-]*(/|$){more}")).expect("the patterns are valid"))
    });
    let (path, mut word, mut done) = (path.as_bytes(), Vec::new(), 0);
    for special in SPECIAL[expansion as usize].find_iter(path) {
        if special.start() > done {
            word.extend(quote(OsStr::from_bytes(&path[done..special.start()])));
        }
        word.extend(special.as_bytes());
        done = special.end();
    }
    if done < path.len() || path.is_empty() {
        word.extend(quote(OsStr::from_bytes(&path[done..])));
    }
    word
}

/// Random hex digits, which no file holds and no other host picks.
pub fn token() -> String {
    format!("{:032x}", fastrand::u128(..))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_asked_for_is_left_to_the_shell() {
        for (path, expansion, word) in [
            ("~/a b*$x", Expansion::None, "~/'a b*$x'"),
            ("/log/*.[0-9];x", Expansion::Globs, "'/log/'*'.'[0-9]';x'"),
            ("$HOME/$(id)`id`", Expansion::Variables, "$HOME'/$(id)`id`'"),
            ("it's\n~", Expansion::None, r#"'it'\''s'"$newline"'~'"#),
        ] {
            assert_eq!(String::from_utf8(remote_path(OsStr::new(path), expansion)).unwrap(), word);
        }
    }
}
