//! A directory with each host's output, in which earlier files stay until new ones are whole.

use std::collections::HashMap;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::os::files::about;
use crate::os::pipe::Pipe;
use crate::os::replacement::{Replacement, USUAL_MODE};
use crate::output::gather::file_name;

pub struct Outdir<'a> {
    directory: &'a Path,
    /// The hosts that have printed, with `None` once a write has failed.
    unfinished: HashMap<String, Option<HashMap<Pipe, Replacement>>>,
}

impl<'a> Outdir<'a> {
    /// Makes the directory, and shows that it takes files before any command runs.
    pub fn create(directory: &'a Path) -> io::Result<Self> {
        fs::create_dir_all(directory).and_then(|()| tempfile::tempfile_in(directory)).map_err(about(directory))?;
        Ok(Self { directory, unfinished: HashMap::new() })
    }

    pub fn append(&mut self, host: &str, pipe: Pipe, bytes: &[u8]) -> io::Result<()> {
        let path = self.path(host, pipe);
        let slot = self.unfinished.entry(host.to_owned()).or_insert_with(|| Some(HashMap::new()));
        let Some(mut files) = slot.take() else { return Ok(()) };
        let file = files.remove(&pipe).map_or_else(|| Replacement::create(&path, USUAL_MODE), Ok);
        files.insert(pipe, file.and_then(|mut file| file.write_all(bytes).map(|()| file)).map_err(about(&path))?);
        *slot = Some(files);
        Ok(())
    }

    /// Replaces the host's files, if it printed anything or its command ran to its end. Returns whether it did.
    pub fn close(&mut self, host: &str, has_ended: bool) -> io::Result<bool> {
        let Some(mut files) = self.unfinished.remove(host).unwrap_or(has_ended.then(HashMap::new)) else {
            return Ok(false);
        };
        let [stdout, stderr] = Pipe::BOTH.map(|pipe| self.path(host, pipe));
        let file = files.remove(&Pipe::Stdout).map_or_else(|| Replacement::create(&stdout, USUAL_MODE), Ok);
        file.and_then(Replacement::keep).map_err(about(&stdout))?;
        match files.remove(&Pipe::Stderr).map_or_else(|| fs::remove_file(&stderr), Replacement::keep) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(about(&stderr)(error)),
            _ => Ok(true),
        }
    }

    pub fn has_output_of(&self, host: &str) -> bool {
        self.path(host, Pipe::Stdout).is_file()
    }

    fn path(&self, host: &str, pipe: Pipe) -> PathBuf {
        self.directory.join(file_name(host) + if pipe == Pipe::Stderr { ".stderr" } else { "" })
    }
}
