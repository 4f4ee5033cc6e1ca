//! The files that results go to: checked before the work, and written whole after it.

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{self, Path};

use itertools::Itertools;

use super::output::{buffered, cannot_write, to_stdout};
use crate::history::unfinished_in;

pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

/// So that a long run does not end with nowhere to put its result, nor write it over one of its `inputs`.
pub fn check(outputs: &[&Path], inputs: &[Option<&Path>]) -> Result<(), Box<dyn Error>> {
    let resolved = |path: &Path| fs::canonicalize(path).or_else(|_| path::absolute(path)).unwrap_or_default();
    let (printed, files): (Vec<&Path>, Vec<&Path>) = outputs.iter().partition(|path| is_stdout(path));
    let inputs = inputs.iter().flatten().copied().filter(|path| path.is_file()).unique_by(|path| resolved(path));
    let kept = files.iter().copied().filter(|path| *path != Path::new("/dev/null"));
    let twice = kept.chain(inputs).duplicates_by(|path| resolved(path)).next();
    if let Some(twice) = twice.or(printed.get(1).copied()) {
        return Err(format!("{} is named twice; give each output a file of its own", twice.display()).into());
    }
    Ok(files.iter().try_for_each(|path| try_out(path).map_err(|error| cannot_write(path.display(), &error)))?)
}

/// An existing file is left as it is.
fn try_out(path: &Path) -> io::Result<()> {
    match File::create_new(path) {
        Ok(_) => fs::remove_file(path),
        Err(_) if path.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        Err(_) if path.is_file() => File::options().write(true).open(path).map(drop),
        // Opening a named pipe would end its reader.
        Err(_) => Ok(()),
    }
}

pub fn write(path: &Path, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    match is_stdout(path) {
        true => to_stdout(render),
        false => replace(path, render).map_err(|error| cannot_write(path.display(), &error)),
    }
}

/// By renaming where that is possible, so that a collector or a web server never reads half a file.
fn replace(path: &Path, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let existing = fs::symlink_metadata(path).ok();
    let folder = path.parent().filter(|_| existing.as_ref().is_none_or(fs::Metadata::is_file));
    let Some(unfinished) = folder.and_then(|folder| unfinished_in(&Path::new(".").join(folder)).ok()) else {
        return buffered(File::create(path)?, render);
    };
    existing.map_or(Ok(()), |existing| unfinished.as_file().set_permissions(existing.permissions()))?;
    buffered(unfinished.as_file(), render)?;
    // A file that is mounted into a container cannot be renamed over.
    unfinished.persist(path).map(drop).or_else(|refused| fs::copy(refused.file.path(), path).map(drop))
}
