//! Obeys or refuses each setting that is meant for a launcher, by the rule that the table has for it.

use std::ffi::OsStr;

use itertools::Itertools;
use wildmatch::WildMatch;

use super::options::Options;
use super::table::TABLE;

pub enum Rule {
    /// The value is that of this option.
    Value(&'static str),
    /// When it is on, it means these options.
    Switch(&'static [&'static str]),
    With(fn(&mut Options, &Setting) -> Result<(), String>),
    /// Accepted with these values, which describe what the launcher does anyway, and refused with any other.
    Only(&'static [&'static str]),
    /// It has no bearing on where or how ranks run, or it is for their library to read.
    Harmless,
    Refused,
}

pub const ON: &[&str] = &["1", "true", "t", "yes", "y", "on", "enable", "enabled"];
pub const OFF: &[&str] = &["0", "false", "f", "no", "n", "off", "disable", "disabled"];

/// A variable or an MCA parameter.
pub struct Setting {
    /// Where the user will find it.
    pub origin: String,
    /// A variable's name, or a parameter's as Open MPI 4 spells it.
    pub key: String,
    pub value: String,
}

impl Setting {
    pub fn of_variable(name: &OsStr, value: &OsStr) -> Option<Self> {
        let (name, value) = (name.to_str()?, value.to_string_lossy());
        match name.strip_prefix("OMPI_MCA_").or(name.strip_prefix("PRTE_MCA_")) {
            Some(key) => Some(Self::of_parameter(format!("the MCA parameter {key} ({name})"), key, &value)),
            None if !["HYDRA_", "MPIEXEC_", "I_MPI_"].iter().any(|prefix| name.starts_with(prefix)) => None,
            None => Some(Self { origin: name.into(), key: name.into(), value: value.trim().into() }),
        }
    }

    pub fn of_parameter(origin: String, key: &str, value: &str) -> Self {
        let renamed = [("prte_", "orte_"), ("plm_ssh_", "plm_rsh_"), ("hwloc_default_", "hwloc_base_")];
        let older = renamed.iter().find_map(|(new, old)| Some(format!("{old}{}", key.strip_prefix(new)?)));
        Self { origin, key: older.unwrap_or(key.into()), value: value.trim().into() }
    }

    /// The position in the table of the first row that names it.
    fn row(&self) -> Option<usize> {
        TABLE.iter().position(|(keys, _)| keys.split_whitespace().any(|key| WildMatch::new(key).matches(&self.key)))
    }

    pub fn is_any_of(&self, values: &[&str]) -> bool {
        values.iter().any(|value| value.eq_ignore_ascii_case(&self.value))
    }

    pub fn is_on(&self) -> Result<bool, String> {
        match self.is_any_of(ON) || self.is_any_of(OFF) {
            true => Ok(self.is_any_of(ON)),
            false => Err(format!("`{}` is neither 1 nor 0", self.value)),
        }
    }

    pub fn apply(&self, options: &mut Options) -> Result<(), String> {
        let outcome = match self.row().map_or(&Rule::Harmless, |row| &TABLE[row].1) {
            Rule::Value(option) => options.obey(&[option, &self.value]),
            Rule::Switch(words) => self.is_on().and_then(|on| if on { options.obey(words) } else { Ok(()) }),
            Rule::With(read) => read(options, self),
            Rule::Only(values) if self.is_any_of(values) => Ok(()),
            Rule::Only(values) => Err(format!("`{}` is not supported; unset it, or use {}", self.value, values[0])),
            Rule::Harmless => Ok(()),
            Rule::Refused => Err("this setting is not supported; unset it".into()),
        };
        outcome.map_err(|error| format!("{}: {error}", self.origin))
    }
}

/// What to apply, in order. A stronger source replaces a key's value, and an empty value unsets it.
pub fn in_force(sources: Vec<Vec<Setting>>, given: &Options) -> Vec<Setting> {
    let mut settings: Vec<Setting> = Vec::new();
    for source in sources {
        settings.retain(|weaker| source.iter().all(|stronger| stronger.key != weaker.key));
        let known = source.into_iter().filter_map(|setting| Some((setting.row()?, setting)));
        settings.extend(known.sorted_by_key(|&(row, _)| row).map(|(_, setting)| setting));
    }
    let is_overruled = |setting: &Setting| match setting.row().map(|row| &TABLE[row].1) {
        Some(Rule::Value(option)) => given.has(option),
        _ => false,
    };
    settings.retain(|setting| !setting.value.is_empty() && !is_overruled(setting));
    settings
}
