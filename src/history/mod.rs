//! A directory of records, one file a run. Files appear whole or not at all, so it needs no lock.

mod read;

use std::fmt::Display;
use std::fs::{self, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::judgement::Judgement;
use crate::regression::Summary;
use crate::text::printable;

const SUMMARIES: &str = ".summaries";
const UNFINISHED: &str = ".unfinished-";
/// No run is still writing a file that was last touched this long ago.
const ABANDONED_AFTER: Duration = Duration::from_secs(86_400);
const ID_FORMAT: &str = "%Y%m%dT%H%M%SZ";

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct HistoryError(String, #[source] Option<io::Error>);

impl HistoryError {
    fn about(path: &Path, why: impl Display) -> Self {
        Self(printable(&format!("{}: {why}", path.display())).into_owned(), None)
    }
}

/// Told of each file that had to be passed over.
pub type Warn<'a> = &'a dyn Fn(HistoryError);

pub struct Stored {
    pub id: String,
    pub summary: Summary,
}

/// A summary is only a cache: it counts while its record and the program are the same.
#[derive(Serialize, Deserialize)]
struct Cached<S> {
    stamp: Stamp,
    summary: S,
}

type Stamp = (String, u64, SystemTime);

pub struct History {
    dir: PathBuf,
}

impl History {
    pub fn at(dir: &Path) -> Self {
        Self { dir: dir.to_owned() }
    }

    pub fn exists(&self) -> bool {
        self.dir.is_dir()
    }

    /// Makes the directory, and shows that a run could be stored in it.
    pub fn prepare(&self) -> Result<(), HistoryError> {
        let tried = fs::create_dir_all(&self.dir).and_then(|()| unfinished_in(&self.dir));
        tried.map(drop).map_err(|error| self.cannot_write(&error))
    }

    fn cannot_write(&self, error: &io::Error) -> HistoryError {
        let HistoryError(message, _) =
            HistoryError::about(&self.dir, format!("cannot write the history here: {error}"));
        HistoryError(message, Some(error.kind().into()))
    }

    fn path(&self, id: &str) -> PathBuf {
        self.dir.join(format!("{id}.json"))
    }

    fn summary_path(&self, id: &str) -> PathBuf {
        self.dir.join(SUMMARIES).join(id)
    }

    /// Every run that can be read, oldest first.
    pub fn runs(&self, warn: Warn<'_>) -> Result<Vec<Stored>, HistoryError> {
        let entries = fs::read_dir(&self.dir)
            .map_err(|error| HistoryError::about(&self.dir, format!("cannot read the history: {error}")))?;
        let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let ids =
            names.filter(|name| !name.starts_with('.')).filter_map(|name| Some(name.strip_suffix(".json")?.to_owned()));
        let stored = ids.sorted().filter_map(|id| match self.summary(&id) {
            Ok(summary) => Some(Stored { id, summary }),
            // Another run may have just pruned it.
            Err(_) if !self.path(&id).is_file() => None,
            Err(error) => {
                warn(error);
                None
            }
        });
        Ok(stored.sorted_by_key(|run| run.summary.started).collect())
    }

    fn stamp(&self, id: &str) -> io::Result<Stamp> {
        let metadata = fs::metadata(self.path(id))?;
        if !metadata.is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        Ok((env!("CARGO_PKG_VERSION").to_owned(), metadata.len(), metadata.modified()?))
    }

    fn summary(&self, id: &str) -> Result<Summary, HistoryError> {
        let stamp = self.stamp(id).map_err(|error| HistoryError::about(&self.path(id), error))?;
        let cached = fs::read(self.summary_path(id)).ok();
        let cached = cached.and_then(|bytes| serde_json::from_slice::<Cached<Summary>>(&bytes).ok());
        if let Some(cached) = cached.filter(|cached| cached.stamp == stamp) {
            return Ok(cached.summary);
        }
        let summary = Summary::of(&read::record(&self.path(id))?);
        // Someone who may only read the history just takes longer.
        let _ = self.cache(id, stamp, &summary);
        Ok(summary)
    }

    fn cache(&self, id: &str, stamp: Stamp, summary: &Summary) -> io::Result<()> {
        fs::create_dir_all(self.dir.join(SUMMARIES))?;
        self.write(&Cached { stamp, summary })?.persist(self.summary_path(id))?;
        Ok(())
    }

    fn write(&self, value: &impl Serialize) -> io::Result<NamedTempFile> {
        let mut out = BufWriter::new(unfinished_in(&self.dir)?);
        serde_json::to_writer(&mut out, value)?;
        out.write_all(b"\n")?;
        Ok(out.into_inner()?)
    }

    /// Stores a run under the time at which it started, and gives it back as it would be read.
    pub fn store(&self, record: &Judgement) -> Result<Stored, HistoryError> {
        let cannot_write = |error| self.cannot_write(&error);
        let mut file = self.write(record).map_err(cannot_write)?;
        file.as_file().sync_all().map_err(cannot_write)?;
        let time = record.started.strftime(ID_FORMAT).to_string();
        let (mut id, mut twins) = (time.clone(), 1);
        while let Err(refused) = file.persist_noclobber(self.path(&id)) {
            if refused.error.kind() != io::ErrorKind::AlreadyExists {
                return Err(cannot_write(refused.error));
            }
            twins += 1;
            (file, id) = (refused.file, format!("{time}-{twins}"));
        }
        let summary = Summary::of(record);
        let _ = self.stamp(&id).and_then(|stamp| self.cache(&id, stamp, &summary));
        Ok(Stored { id, summary })
    }

    /// Removes all but the last `keep` of `runs`. Those that started at the times in `spared` stay, and so do files
    /// that were put here under other names.
    pub fn prune(&self, runs: &[&Stored], keep: usize, spared: &[Timestamp], warn: Warn<'_>) {
        for run in runs.iter().rev().skip(keep).filter(|run| !spared.contains(&run.summary.started)) {
            if run.id.starts_with(&run.summary.started.strftime(ID_FORMAT).to_string()) {
                for path in [self.path(&run.id), self.summary_path(&run.id)] {
                    let failure = fs::remove_file(&path).err().filter(|error| error.kind() != io::ErrorKind::NotFound);
                    failure.into_iter().for_each(|error| warn(HistoryError::about(&path, error)));
                }
            }
        }
        for entry in fs::read_dir(&self.dir).into_iter().flatten().flatten() {
            let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
            if entry.file_name().to_string_lossy().starts_with(UNFINISHED) && age() > Some(ABANDONED_AFTER) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    fn find(&self, name: &str, warn: Warn<'_>) -> Result<PathBuf, HistoryError> {
        if self.path(name).exists() {
            return Ok(self.path(name));
        }
        let runs = self.runs(warn)?;
        let found = match ["latest", "previous"].iter().position(|word| name.eq_ignore_ascii_case(word)) {
            Some(back) => runs.iter().rev().nth(back).into_iter().collect_vec(),
            None => runs.iter().filter(|run| run.id.starts_with(name)).collect(),
        };
        let why = match found[..] {
            [run] => return Ok(self.path(&run.id)),
            [] => format!("there is no run \"{name}\" here, nor a file of that name; `shakedown history` lists them"),
            _ => format!("\"{name}\" could mean {} runs, such as {} and {}", found.len(), found[0].id, found[1].id),
        };
        Err(HistoryError::about(&self.dir, why))
    }
}

/// Reads a file, taken from `directory`, or else the history's run of that name.
pub fn open(
    run: &Path,
    directory: &Path,
    history: Option<&History>,
    warn: Warn<'_>,
) -> Result<Judgement, HistoryError> {
    let file = directory.join(run);
    match history {
        _ if file.is_dir() && history.is_none() => {
            Err(HistoryError::about(&file, "this is a directory; name a run in it, as in `latest --history DIR`"))
        }
        _ if file.exists() && !file.is_dir() => read::record(&file),
        Some(history) => read::record(&history.find(&run.to_string_lossy(), warn)?),
        None => Err(HistoryError::about(&file, "no such file; to name a stored run, add --history DIR")),
    }
}

/// A hidden file that is to be renamed into place, with the permissions of any new file.
pub fn unfinished_in(dir: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(UNFINISHED).permissions(Permissions::from_mode(0o666)).tempfile_in(dir)
}
