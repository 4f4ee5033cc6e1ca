//! From what a user wrote (hostlists, `^file`, `@group`) to the names of nodes.

mod clustershell;
mod expression;
pub mod genders;
mod groups;
pub mod hostfile;
pub mod netgroup;
pub mod slurm;
mod upcall;

use std::collections::HashSet;
use std::io;
use std::path::Path;

use expression::Evaluator;

use crate::hosts::hostset::{HostlistError, find_alike};
use crate::os::files::append_text;
use crate::text::printable;
use crate::units::Bytes;

/// Room for a million long names.
const LARGEST_FILE: Bytes = Bytes::mib(64);

#[derive(Debug, thiserror::Error)]
pub enum TargetError {
    #[error(transparent)]
    Hostlist(#[from] HostlistError),
    #[error("cannot read {}: {cause}", printable(.path))]
    Unreadable { path: String, cause: io::Error },
    #[error("{}, line {line}: {cause}", printable(.path))]
    InFile { path: String, line: usize, cause: Box<TargetError> },
    #[error("{}", printable(.0))]
    Invalid(String),
}

impl TargetError {
    fn unreadable(path: &Path, cause: io::Error) -> Self {
        Self::Unreadable { path: path.display().to_string(), cause }
    }

    fn at(self, path: &Path, line: usize) -> Self {
        Self::InFile { path: path.display().to_string(), line, cause: Box::new(self) }
    }
}

/// The nodes that `include` names and `exclude` does not, each once and in the order written. There may be none.
///
/// A relative `^file` is looked up in `dir`.
pub fn resolve(
    include: &[impl AsRef<str>],
    exclude: &[impl AsRef<str>],
    dir: &Path,
) -> Result<Vec<String>, TargetError> {
    without(Evaluator::new(dir).wanted(include)?, String::as_str, exclude, dir)
}

/// The nodes that `exclude` does not name. Unlike among those that are wanted, a group may be empty.
pub fn without<T>(
    nodes: Vec<T>,
    name_of: impl Fn(&T) -> &str,
    exclude: &[impl AsRef<str>],
    dir: &Path,
) -> Result<Vec<T>, TargetError> {
    remove(nodes, name_of, &Evaluator::new(dir).unwanted(exclude)?)
}

/// An exclusion may name a node that is no target, but not one that is a target under another spelling.
fn remove<T>(nodes: Vec<T>, name_of: impl Fn(&T) -> &str, unwanted: &[String]) -> Result<Vec<T>, TargetError> {
    let lookup: HashSet<&str> = unwanted.iter().map(String::as_str).collect();
    let (left_out, remaining): (Vec<T>, Vec<T>) = nodes.into_iter().partition(|node| lookup.contains(name_of(node)));
    let left_out: HashSet<&str> = left_out.iter().map(&name_of).collect();
    let missed = unwanted.iter().map(String::as_str).filter(|name| !left_out.contains(name));
    let Some((target, exclusion)) = find_alike(remaining.iter().map(&name_of), missed) else { return Ok(remaining) };
    Err(TargetError::Invalid(format!("excluding {exclusion} would not leave out {target}; write it as {target}")))
}

/// Reads a text file, or stdin for `-`.
pub fn read_text(path: &Path) -> Result<String, TargetError> {
    let read = || {
        let mut bytes = Vec::new();
        append_text(path, LARGEST_FILE, &mut bytes)?;
        if bytes.contains(&0) {
            return Err(io::Error::other("it holds zero bytes, so it is not plain text; save it as UTF-8"));
        }
        Ok(String::from_utf8_lossy(&bytes).replace('\u{feff}', "").replace("\r\n", "\n").replace('\r', "\n"))
    };
    read().map_err(|cause| TargetError::unreadable(path, cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(include: &str, exclude: &str) -> Result<String, String> {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("rack one"), "\u{feff}n[1-3] # top\r\n\r\nn2\r\n").unwrap();
        resolve(&[include], &[exclude], dir.path()).map(|names| names.join(" ")).map_err(|error| error.to_string())
    }

    #[test]
    fn names_are_unique_and_keep_their_order() {
        assert_eq!(names("z,^rack one,n1,r[1-2]n[1-2]", "r1n[1-2],n3").unwrap(), "z n1 n2 r2n1 r2n2");
    }

    #[test]
    fn operators_apply_left_to_right() {
        for (list, expected) in [
            ("n[1-5]!n[2-3]", "n1 n4 n5"),
            ("n[1-5] & n[4-9]", "n4 n5"),
            ("n[1-3]^n[3-4]", "n1 n2 n4"),
            ("n[1-3] ^ n[3-4]", "n1 n2 n4"),
            ("n[1-9/2]!n3,n3", "n1 n5 n7 n9 n3"),
            ("n[1-4]!^rack one", "n4"),
            ("n9 ^rack one", "n9 n1 n2 n3"),
        ] {
            assert_eq!(names(list, "").unwrap(), expected, "{list}");
        }
    }

    #[test]
    fn what_is_not_a_host_name_is_refused_with_the_cause() {
        for (list, cause) in [
            ("-oProxyCommand=x", "starts with a dash"),
            ("a\x1bb", r#""a\u{1b}b" is not a host name: it holds a control character"#),
            ("root@n1", "--user"),
            ("n1 slots=4", "letters, digits"),
            ("../n1", "letters, digits"),
            ("n1!", "nothing follows"),
            ("&n1", "nothing comes before"),
            ("^absent", "cannot read"),
            ("a[1-600000],b[1-600000]", "more than 1000000 names"),
        ] {
            let error = names(list, "").unwrap_err();
            assert!(error.contains(cause), "{list}: {error}");
        }
    }
}
