//! Host files as pdsh reads them: hostlists, `#` comments and `#include`.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{TargetError, read_text};
use crate::hosts::hostset::{self, MAX_NAMES, Steps};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Native,
    /// No steps in ranges, and any harmless word is a name, since `-R exec` makes no hosts of them.
    Pdsh,
}

/// Reads host files, and notes the lines that it passed over.
pub struct HostFiles {
    dialect: Dialect,
    pub unclear_includes: Vec<TargetError>,
    pub repeated_includes: Vec<TargetError>,
}

/// One top-level file, part read.
struct OpenFile<'a> {
    search: &'a [PathBuf],
    seen: HashSet<PathBuf>,
    names: Vec<String>,
}

impl HostFiles {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, unclear_includes: Vec::new(), repeated_includes: Vec::new() }
    }

    /// The names in a file (`-` is stdin), with repeats. A bare `#include` name is looked up beside it.
    pub fn read(&mut self, path: &Path) -> Result<Vec<String>, TargetError> {
        self.read_top(path, &[path.parent().unwrap_or(path).to_owned()])
    }

    /// The names in the first file called `name` along `search`, which `#include` uses too.
    pub fn read_along(&mut self, name: &str, search: &[PathBuf]) -> Result<Vec<String>, TargetError> {
        self.read_top(&locate(name, search)?, search)
    }

    fn read_top(&mut self, path: &Path, search: &[PathBuf]) -> Result<Vec<String>, TargetError> {
        let mut reading = OpenFile { search, seen: path.canonicalize().into_iter().collect(), names: Vec::new() };
        self.splice(path, &mut reading)?;
        Ok(reading.names)
    }

    fn splice(&mut self, path: &Path, reading: &mut OpenFile) -> Result<(), TargetError> {
        let text = if self.dialect == Dialect::Native { read_names(path)? } else { read_text(path)? };
        for (number, line) in (1..).zip(text.lines()) {
            let outcome = match line.split_whitespace().next() {
                Some("#include") if line.starts_with('#') => self.include(line, (path, number), reading),
                _ => self.add(line, &mut reading.names),
            };
            outcome.map_err(|error| error.at(path, number))?;
        }
        Ok(())
    }

    fn add(&self, line: &str, names: &mut Vec<String>) -> Result<(), TargetError> {
        let steps = if self.dialect == Dialect::Native { Steps::Allowed } else { Steps::Refused };
        let listed = hostset::expand_with(&hostset::bare_line(line), steps, MAX_NAMES - names.len())?;
        let mut each = listed.iter().map(String::as_str);
        match self.dialect {
            Dialect::Native => hostset::check_one_column(each.clone()).and(each.try_for_each(hostset::check_name))?,
            Dialect::Pdsh => each.try_for_each(hostset::check_harmless)?,
        }
        names.extend(listed);
        Ok(())
    }

    fn include(&mut self, line: &str, place: (&Path, usize), reading: &mut OpenFile) -> Result<(), TargetError> {
        let note = |text: String| TargetError::Invalid(text).at(place.0, place.1);
        let Ok(name) = line.split_whitespace().skip(1).exactly_one() else {
            self.unclear_includes.push(note("#include takes exactly one file name".into()));
            return Ok(());
        };
        let path = locate(name, reading.search)?;
        let identity = path.canonicalize().map_err(|cause| TargetError::unreadable(&path, cause))?;
        if reading.seen.insert(identity) {
            return self.splice(&path, reading);
        }
        self.repeated_includes.push(note(format!("{name} is already included")));
        Ok(())
    }
}

/// A host file's text without its heading. A table of several columns is refused.
pub fn read_names(path: &Path) -> Result<String, TargetError> {
    hostset::only_names(&read_text(path)?).map_err(|(line, why)| TargetError::Invalid(why).at(path, line))
}

fn locate(name: &str, search: &[PathBuf]) -> Result<PathBuf, TargetError> {
    if ["/", "./", "../"].iter().any(|start| name.starts_with(start)) {
        return Ok(name.into());
    }
    search.iter().map(|dir| dir.join(name)).find(|path| path.exists()).ok_or_else(|| {
        let dirs = search.iter().map(|dir| if dir == Path::new("") { Path::new(".") } else { dir }.display());
        TargetError::unreadable(Path::new(name), io::Error::other(format!("no such file in {}", dirs.format(" or "))))
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn includes_are_spliced_once_even_in_a_loop() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("top"), "a\n#include rack\n#include rack\n#include two words\n #include no\nz")
            .unwrap();
        fs::write(dir.path().join("rack"), "n[1-2] # spare\r#include top\r").unwrap();
        let mut files = HostFiles::new(Dialect::Pdsh);
        assert_eq!(files.read(&dir.path().join("top")).unwrap(), ["a", "n1", "n2", "z"]);
        assert_eq!((files.repeated_includes.len(), files.unclear_includes.len()), (2, 1));
    }

    #[test]
    fn errors_name_the_line() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "a\r\n\r\nn[1-\r\n").unwrap();
        let error = HostFiles::new(Dialect::Pdsh).read(file.path()).unwrap_err().to_string();
        assert!(error.ends_with(r#"line 3: bad hostlist "n[1-": a [ is never closed"#), "{error}");
    }
}
