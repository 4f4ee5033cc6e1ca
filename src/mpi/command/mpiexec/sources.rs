//! Gathers settings from parameter files, the environment and the command line.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::settings::Setting;
use crate::hosts::hostset::without_comment;
use crate::hosts::targets::read_text;
use crate::mpi::command::request::Request;

/// Inside an allocation, Slurm itself sets the launchers' variables to these, which ask for what is done anyway.
const SET_BY_SLURM: [&str; 2] = ["slurm", "--external-launcher"];

pub struct Environment(BTreeMap<OsString, OsString>);

impl FromIterator<(OsString, OsString)> for Environment {
    fn from_iter<T: IntoIterator<Item = (OsString, OsString)>>(variables: T) -> Self {
        Self(variables.into_iter().collect())
    }
}

impl Environment {
    pub fn get(&self, name: &str) -> Option<&OsString> {
        self.0.get(OsStr::new(name)).filter(|value| !value.is_empty())
    }
}

/// The settings of each source, from the weakest source to the strongest. `given` is the command line.
pub fn gather(given: &Request, environment: &Environment) -> Result<Vec<Vec<Setting>>, String> {
    refuse_hydra_file(environment)?;
    let is_slurms =
        |value: &OsString| environment.get("SLURM_JOB_ID").is_some() && SET_BY_SLURM.iter().any(|usual| value == usual);
    let exported = environment.0.iter().filter(|(_, value)| !is_slurms(value));
    let exported: Vec<_> = exported.filter_map(|(name, value)| Setting::of_variable(name, value)).collect();
    let passed = given.variables.iter().chain(given.sections.iter().flat_map(|section| &section.variables));
    let passed: Vec<_> = passed.filter_map(|(name, value)| Setting::of_variable(name, value)).collect();

    let chosen = exported
        .iter()
        .chain(&passed)
        .rfind(|setting| matches!(setting.key.as_str(), "mca_base_param_files" | "mca_param_files"));
    let installed = open_mpi_folder(environment);
    let files = match chosen {
        Some(list) => list.value.rsplit([',', ':']).map(PathBuf::from).collect(),
        None => {
            let system = [installed.join("prte-mca-params.conf"), installed.join("openmpi-mca-params.conf")];
            let own = [".prte", ".openmpi"].map(|folder| in_home(environment, &format!("{folder}/mca-params.conf")));
            system.into_iter().chain(own.into_iter().flatten()).collect::<Vec<_>>()
        }
    };
    let mut sources = files.iter().map(|file| read_parameters(file)).collect::<Result<Vec<_>, _>>()?;
    sources.extend([exported, passed, read_parameters(&installed.join("openmpi-mca-params-override.conf"))?]);
    Ok(sources)
}

/// Where the Open MPI whose compiler and tools are on the PATH keeps its files.
pub fn open_mpi_folder(environment: &Environment) -> PathBuf {
    let on_path = || {
        let mut folders = std::env::split_paths(environment.get("PATH")?);
        folders.find(|folder| folder.join("ompi_info").exists())?.parent().map(Path::to_owned)
    };
    let own = environment.get("OPAL_PREFIX").map(PathBuf::from).or_else(on_path).map(|prefix| prefix.join("etc"));
    own.filter(|folder| folder.join("openmpi-mca-params.conf").exists()).unwrap_or("/etc/openmpi".into())
}

fn in_home(environment: &Environment, path: &str) -> Option<PathBuf> {
    Some(Path::new(environment.get("HOME")?).join(path))
}

/// A file of `KEY = VALUE` lines, which need not exist.
fn read_parameters(file: &Path) -> Result<Vec<Setting>, String> {
    if !file.is_file() {
        return Ok(Vec::new());
    }
    let text = read_text(file).map_err(|error| error.to_string())?;
    let lines = text.lines().map(|line| without_comment(line).trim()).enumerate().filter(|(_, line)| !line.is_empty());
    let read = |(index, line): (usize, &str)| {
        let place = format!("{}, line {}", file.display(), index + 1);
        let pair = match line.split_once(char::is_whitespace) {
            Some(("-mca" | "--mca", rest)) => rest.trim().split_once(char::is_whitespace),
            Some(("-x" | "--x", variable)) => Some(("mca_base_env_list", variable)),
            _ => line.split_once('='),
        };
        let (key, value) = pair.ok_or_else(|| format!("{place}: write KEY = VALUE"))?;
        let (key, value) = (key.trim(), value.trim());
        let unquoted = ['"', '\''].iter().find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote));
        Ok(Setting::of_parameter(format!("{place}: {key}"), key, unquoted.unwrap_or(value)))
    };
    lines.map(read).collect()
}

/// Hydra takes further options from this file unasked.
fn refuse_hydra_file(environment: &Environment) -> Result<(), String> {
    let has_options = |file: &PathBuf| {
        read_text(file).is_ok_and(|text| text.lines().any(|line| !without_comment(line).trim().is_empty()))
    };
    match in_home(environment, ".mpiexec.hydra.conf").filter(has_options) {
        Some(file) => Err(format!("{} is not supported; give its options on the command line", file.display())),
        None => Ok(()),
    }
}
