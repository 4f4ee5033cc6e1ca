//! ClusterShell's group sources: `groups.conf`, the commands that it names, and YAML and flat files of groups.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use itertools::Itertools;
use serde_json::Value;

use super::{TargetError, read_text, upcall};
use crate::hosts::hostset::bare_line;

type Section = HashMap<String, String>;

#[derive(Default)]
pub struct ClusterShell {
    default: Option<String>,
    sources: BTreeMap<String, Source>,
}

enum Source {
    Listed(BTreeMap<String, String>),
    /// Shell commands by purpose (`map`, `all`, `list`), and the directory of the file that gave them.
    Upcalls(Section, PathBuf),
}

impl ClusterShell {
    pub fn load() -> Result<Self, TargetError> {
        let home = env::home_dir().unwrap_or_default();
        let config = env::var_os("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from);
        let mut dirs =
            vec!["/etc/clustershell".into(), home.join(".local/etc/clustershell"), config.join("clustershell")];
        dirs.extend(env::var_os("CLUSTERSHELL_CFGDIR").map(PathBuf::from));
        Self::from_dirs(&dirs)
    }

    /// Later directories win.
    fn from_dirs(dirs: &[PathBuf]) -> Result<Self, TargetError> {
        let mut this = Self::default();
        for dir in dirs {
            let mut main = Section::new();
            if dir.join("groups.conf").is_file() {
                main = this.add_upcalls(&dir.join("groups.conf"), dir)?;
            } else if let Some(flat) =
                ["groups", "groups.d/local.cfg"].map(|name| dir.join(name)).iter().find(|path| path.is_file())
            {
                this.add_flat(flat)?;
            }
            for file in files(main.get("confdir").map_or("", String::as_str), dir, "conf") {
                this.add_upcalls(&file, dir)?;
            }
            for file in files(main.get("autodir").map_or("$CFGDIR/groups.d", String::as_str), dir, "yaml") {
                this.add_yaml(&file)?;
            }
            this.default = main.remove("default").or(this.default);
        }
        Ok(this)
    }

    /// Adds a file's sources, and returns its `[Main]` section.
    fn add_upcalls(&mut self, path: &Path, dir: &Path) -> Result<Section, TargetError> {
        let mut sections = sections(&read_text(path)?);
        let main = sections.remove("Main").unwrap_or_default();
        for (names, upcalls) in sections {
            let source = |name: &str| (name.trim().to_owned(), Source::Upcalls(upcalls.clone(), dir.to_owned()));
            self.sources.extend(names.split(',').map(source));
        }
        Ok(main)
    }

    fn add_flat(&mut self, path: &Path) -> Result<(), TargetError> {
        let mut groups: BTreeMap<String, String> = BTreeMap::new();
        for line in read_text(path)?.lines().map(bare_line) {
            let Some((name, list)) = line.split_once(':') else { continue };
            groups.entry(name.trim().to_owned()).or_default().extend([list, ","]);
        }
        self.sources.insert("local".into(), Source::Listed(groups));
        self.default = Some("local".into());
        Ok(())
    }

    fn add_yaml(&mut self, path: &Path) -> Result<(), TargetError> {
        let text = read_text(path)?;
        // Only serde_yaml's `Value` refuses a key that is given twice.
        let sources: Option<BTreeMap<String, BTreeMap<String, Value>>> =
            serde_yaml::from_str::<serde_yaml::Value>(&text)
                .and_then(|_| serde_yaml::from_str(&text))
                .map_err(|error| TargetError::Invalid(format!("{}: {error}", path.display())))?;
        for (name, groups) in sources.unwrap_or_default() {
            let groups = groups.into_iter().map(|(group, members)| (group, hostlist(&members)));
            self.sources.insert(name, Source::Listed(groups.collect()));
        }
        Ok(())
    }

    pub fn default_source(&self) -> Option<&str> {
        self.default.as_deref().filter(|source| self.has(source))
    }

    pub fn has(&self, source: &str) -> bool {
        self.sources.contains_key(source)
    }

    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.sources.keys().map(String::as_str)
    }

    /// A group's definition. `*` is the source's `all`, or else all of its groups.
    pub fn members(&self, source: &str, group: &str) -> Result<Option<String>, TargetError> {
        match &self.sources[source] {
            Source::Listed(groups) if group == "*" => {
                Ok(Some(groups.get("all").cloned().unwrap_or_else(|| every_group(groups.keys().map(String::as_str)))))
            }
            Source::Listed(groups) => Ok(groups.get(group).cloned()),
            Source::Upcalls(upcalls, dir) => {
                let call = |purpose| upcalls.get(purpose).map(|script| call(script, source, group, dir)).transpose();
                match group {
                    "*" if upcalls.contains_key("all") => call("all"),
                    "*" => Ok(call("list")?.map(|groups| every_group(groups.split_whitespace()))),
                    _ => call("map"),
                }
            }
        }
    }
}

fn every_group<'a>(groups: impl Iterator<Item = &'a str>) -> String {
    groups.map(|group| format!("@{group}")).join(",")
}

fn call(script: &str, source: &str, group: &str, dir: &Path) -> Result<String, TargetError> {
    let script = substitute(script, &[("GROUP", group), ("SOURCE", source), ("CFGDIR", &dir.to_string_lossy())]);
    upcall::output(Command::new("sh").args(["-c", &script]).current_dir(dir))
        .map_err(|error| TargetError::Invalid(format!("cannot look up @{source}:{group}: {error}")))
}

/// As Python's templates do: `$NAME`, `${NAME}`, and `$$` for a dollar sign.
fn substitute(template: &str, values: &[(&str, &str)]) -> String {
    let fill = |part: &str| {
        values.iter().fold(part.to_owned(), |text, (name, value)| {
            text.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value)
        })
    };
    template.split("$$").map(fill).join("$")
}

fn hostlist(members: &Value) -> String {
    match members {
        Value::Null => String::new(),
        Value::String(list) => list.clone(),
        Value::Array(lists) => lists.iter().map(hostlist).join(","),
        other => other.to_string(),
    }
}

/// The files with this extension in a blank-separated list of directories.
fn files(dirs: &str, config_dir: &Path, extension: &str) -> Vec<PathBuf> {
    let dirs = dirs.split_whitespace().map(|dir| substitute(dir, &[("CFGDIR", &config_dir.to_string_lossy())]));
    let entries = dirs.flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
    entries.filter(|path| path.extension().is_some_and(|actual| actual == extension)).sorted().dedup().collect()
}

/// Python's INI dialect: `key: value` or `key = value`, continued on indented lines.
fn sections(text: &str) -> BTreeMap<String, Section> {
    let mut sections: BTreeMap<String, Section> = BTreeMap::new();
    let (mut title, mut key, mut key_indent) = ("", None, 0);
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';'])) {
        let indent = line.len() - line.trim_start().len();
        if let Some(key) = key.clone().filter(|_| indent > key_indent) {
            sections.entry(title.to_owned()).or_default().entry(key).or_default().extend(["\n", line.trim()]);
        } else if let Some((name, _)) = line.trim().strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            (title, key) = (name, None);
        } else if let Some((name, value)) = line.split_once([':', '=']) {
            let name = name.trim().to_lowercase();
            sections.entry(title.to_owned()).or_default().insert(name.clone(), value.trim().to_owned());
            (key, key_indent) = (Some(name), indent);
        }
    }
    sections
}
