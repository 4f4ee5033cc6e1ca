//! A program on this machine, read to be copied to the nodes.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::units::Bytes;

const LARGEST: Bytes = Bytes::mib(2048);

pub struct ProgramFile {
    pub name: OsString,
    /// Never empty.
    pub bytes: Vec<u8>,
}

impl ProgramFile {
    /// A bare name is looked up on PATH, and then in the current directory.
    pub fn read(program: &OsStr) -> Result<Self, String> {
        let search = env::var_os("PATH").filter(|_| !program.as_encoded_bytes().contains(&b'/'));
        let on_path =
            search.iter().flat_map(env::split_paths).map(|folder| folder.join(program)).find(|file| file.is_file());
        let file = on_path.unwrap_or_else(|| PathBuf::from(program));
        let bytes = contents(&file).map_err(|error| format!("cannot copy {}: {error}", program.display()))?;
        Ok(Self { name: file.file_name().unwrap_or_default().into(), bytes })
    }
}

fn contents(file: &Path) -> io::Result<Vec<u8>> {
    let about = fs::metadata(file)?;
    if !about.is_file() || !(1..=LARGEST.0).contains(&about.len()) {
        return Err(io::Error::other(format!("it is not a file of 1 B to {LARGEST}")));
    }
    fs::read(file)
}
