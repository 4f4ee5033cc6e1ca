//! A directory of records, one file a run. Files appear whole or not at all, so it needs no lock.

mod read;

use std::collections::HashSet;
use std::fmt::Display;
use std::fs::{self, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Error, Result, anyhow};
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

pub use self::read::{consistent, export as read_export};
use crate::acceptance::judge::judgement::Judgement;
use crate::acceptance::judge::regression::Summary;
use crate::text::printable;

const SUMMARIES: &str = ".summaries";
const UNFINISHED: &str = ".unfinished-";
/// No run is still writing a file that was last touched this long ago.
const ABANDONED_AFTER: Duration = Duration::from_secs(86_400);
const ID_FORMAT: &str = "%Y%m%dT%H%M%SZ";

pub fn about(path: &Path, why: impl Display) -> Error {
    anyhow!("{}", printable(&format!("{}: {why}", path.display())))
}

/// Told of each file that had to be passed over.
pub type Warn<'a> = &'a dyn Fn(Error);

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

type Unreadable = (String, Error);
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
    pub fn prepare(&self) -> Result<()> {
        let tried = fs::create_dir_all(&self.dir).and_then(|()| unfinished_in(&self.dir));
        tried.map(drop).map_err(|error| self.cannot_write(&error))
    }

    fn cannot_write(&self, error: &io::Error) -> Error {
        let message = about(&self.dir, format!("cannot write the history here: {error}"));
        Error::new(io::Error::from(error.kind())).context(message)
    }

    fn path(&self, id: &str) -> PathBuf {
        self.dir.join(format!("{id}.json"))
    }

    /// Where a run's observations are, beside its JSON.
    pub fn record_path(&self, id: &str) -> PathBuf {
        self.dir.join(format!("{id}.record"))
    }

    fn summary_path(&self, id: &str) -> PathBuf {
        self.dir.join(SUMMARIES).join(id)
    }

    /// Every run that can be read, oldest first.
    pub fn runs(&self, warn: Warn<'_>) -> Result<Vec<Stored>> {
        let (runs, unreadable) = self.read_all()?;
        unreadable.into_iter().for_each(|(_, error)| warn(error));
        Ok(runs)
    }

    /// Also gives the id of each run that cannot be read, with the reason.
    fn read_all(&self) -> Result<(Vec<Stored>, Vec<Unreadable>)> {
        let entries =
            fs::read_dir(&self.dir).map_err(|error| about(&self.dir, format!("cannot read the history: {error}")))?;
        let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let ids =
            names.filter(|name| !name.starts_with('.')).filter_map(|name| Some(name.strip_suffix(".json")?.to_owned()));
        let read = ids.sorted().filter_map(|id| match self.summary(&id) {
            Ok(summary) => Some(Ok(Stored { id, summary })),
            // Another run may have just pruned it.
            Err(_) if !self.path(&id).is_file() => None,
            Err(error) => Some(Err((id, error))),
        });
        let (mut runs, unreadable): (Vec<_>, _) = read.partition_result();
        runs.sort_by_key(|run| run.summary.started);
        Ok((runs, unreadable))
    }

    fn stamp(&self, id: &str) -> io::Result<Stamp> {
        let metadata = fs::metadata(self.path(id))?;
        if !metadata.is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        Ok((env!("CARGO_PKG_VERSION").to_owned(), metadata.len(), metadata.modified()?))
    }

    fn summary(&self, id: &str) -> Result<Summary> {
        let stamp = self.stamp(id).map_err(|error| about(&self.path(id), error))?;
        let cached = fs::read(self.summary_path(id)).ok();
        let cached = cached.and_then(|bytes| serde_json::from_slice::<Cached<Summary>>(&bytes).ok());
        if let Some(cached) = cached.filter(|cached| cached.stamp == stamp) {
            return Ok(cached.summary);
        }
        let summary = Summary::of(&read::export(&self.path(id))?);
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
    pub fn store(&self, record: &Judgement, evidence: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Stored> {
        let cannot_write = |error| self.cannot_write(&error);
        let mut file = self.write(record).map_err(cannot_write)?;
        file.as_file().sync_all().map_err(cannot_write)?;
        let time = record.id.clone().unwrap_or_else(|| id_at(record.started));
        let (mut id, mut twins) = (time.clone(), 1);
        while let Err(refused) = file.persist_noclobber(self.path(&id)) {
            if refused.error.kind() != io::ErrorKind::AlreadyExists {
                return Err(cannot_write(refused.error));
            }
            twins += 1;
            (file, id) = (refused.file, format!("{time}-{twins}"));
        }
        let mut beside = unfinished_in(&self.dir).map_err(cannot_write)?;
        evidence(&mut beside).and_then(|()| beside.as_file().sync_all()).map_err(cannot_write)?;
        beside.persist(self.record_path(&id)).map_err(|refused| cannot_write(refused.error))?;
        let summary = Summary::of(record);
        let _ = self.stamp(&id).and_then(|stamp| self.cache(&id, stamp, &summary));
        Ok(Stored { id, summary })
    }

    /// Removes all but the last `keep` runs of the plan that made `newest`. Those that started at the times in `spared`
    /// stay, and so do files that were put here under other names.
    pub fn prune(&self, earlier: &[Stored], newest: &Stored, keep: usize, spared: &HashSet<Timestamp>, warn: Warn<'_>) {
        let is_own = |run: &Summary| run.workload == newest.summary.workload && run.shares_plan_file(&newest.summary);
        let own = earlier.iter().filter(|run| is_own(&run.summary)).chain([newest]);
        for run in own.rev().skip(keep).filter(|run| !spared.contains(&run.summary.started)) {
            if run.id.starts_with(&id_at(run.summary.started)) {
                for path in [self.record_path(&run.id), self.path(&run.id), self.summary_path(&run.id)] {
                    let failure = fs::remove_file(&path).err().filter(|error| error.kind() != io::ErrorKind::NotFound);
                    failure.into_iter().for_each(|error| warn(about(&path, error)));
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

    /// The run with `back` newer ones. Scripts act on the answer, so neither a simulated run nor, where a newer one is
    /// damaged, an older run stands in.
    fn counting_back(&self, back: usize, name: &str, warn: Warn<'_>) -> Result<Option<Stored>> {
        let (mut runs, unreadable) = self.read_all()?;
        if runs.iter().any(|run| !run.summary.simulated) {
            runs.retain(|run| !run.summary.simulated);
        }
        let run = runs.into_iter().rev().nth(back);
        let found = run.as_ref().map(|run| id_at(run.summary.started)).unwrap_or_default();
        for (id, error) in unreadable {
            if id.starts_with(|c: char| c.is_ascii_digit()) && id >= found {
                return Err(anyhow!("{error}; `{name}` does not pass over it, so name a run by its id"));
            }
            warn(error);
        }
        Ok(run)
    }

    pub fn find(&self, name: &str, warn: Warn<'_>) -> Result<PathBuf> {
        if self.path(name).exists() {
            return Ok(self.path(name));
        }
        let found = match ["latest", "previous"].iter().position(|word| name.eq_ignore_ascii_case(word)) {
            Some(back) => Vec::from_iter(self.counting_back(back, name, warn)?),
            None => self.runs(warn)?.into_iter().filter(|run| run.id.starts_with(name)).collect(),
        };
        let why = match &found[..] {
            [run] => return Ok(self.path(&run.id)),
            [] => format!("there is no run \"{name}\" here, nor a file of that name; `shakedown history` lists them"),
            _ => format!("\"{name}\" could mean {} runs, such as {} and {}", found.len(), found[0].id, found[1].id),
        };
        Err(about(&self.dir, why))
    }
}

pub fn id_at(started: Timestamp) -> String {
    started.strftime(ID_FORMAT).to_string()
}

/// A hidden file that is to be renamed into place, with the permissions of any new file.
fn unfinished_in(dir: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(UNFINISHED).permissions(Permissions::from_mode(0o666)).tempfile_in(dir)
}
