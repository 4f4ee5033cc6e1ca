//! The user's state directory, in which every run leaves its record.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufReader};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use itertools::Itertools;
use jiff::Timestamp;
use rustix::fs::{FlockOperation, flock};

use crate::acceptance::record::{Opening, Record, encoding};
use crate::acceptance::store::history::{about, id_at};
use crate::hosts::hostset::natural_cmp;
use crate::units::Bytes;

/// For real runs, and as much again for simulated ones, so that a rehearsal never displaces a measurement.
const MOST_RUNS: usize = 200;
const MOST_BYTES: Bytes = Bytes::mib(512);
/// An older run says too little about the cluster as it is now.
const RESUMED_WITHIN: Duration = Duration::from_secs(24 * 3600);
/// The ending of a simulated run's id.
const SIMULATED: &str = "-sim";

fn directory() -> Option<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(state.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("shakedown/runs"))
}

/// Each stored run's id and file, the newest first.
fn runs() -> Vec<(String, PathBuf)> {
    let files = directory().and_then(|directory| fs::read_dir(directory).ok()).into_iter().flatten().flatten();
    let runs =
        files.filter_map(|file| Some((file.file_name().to_str()?.strip_suffix(".record")?.to_owned(), file.path())));
    runs.sorted_by(|(a, _), (b, _)| natural_cmp(b.trim_end_matches(SIMULATED), a.trim_end_matches(SIMULATED))).collect()
}

/// A file under a new id. It is locked for as long as it is open, which shows that its run is alive.
pub(super) fn create(started: Timestamp, is_simulated: bool) -> io::Result<(String, File)> {
    let directory = directory().ok_or_else(|| io::Error::other("there is no home directory"))?;
    DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
    let (time, ending) = (id_at(started), if is_simulated { SIMULATED } else { "" });
    // An id is not used again once its run has been pruned.
    let twins = runs().into_iter().filter_map(|(id, _)| {
        id.strip_prefix(&time)?
            .trim_end_matches(SIMULATED)
            .strip_prefix('-')
            .map_or(Some(1), |number| number.parse().ok())
    });
    let mut number: u32 = twins.max().unwrap_or(0);
    loop {
        number += 1;
        let id = if number == 1 { format!("{time}{ending}") } else { format!("{time}-{number}{ending}") };
        match File::create_new(directory.join(format!("{id}.record"))) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            created => {
                let file = created?;
                // A file system without locks only loses the guard against resuming a live run.
                let _ = flock(&file, FlockOperation::NonBlockingLockExclusive);
                return Ok((id, file));
            }
        }
    }
}

fn is_alive(file: &Path) -> bool {
    File::open(file)
        .is_ok_and(|file| flock(&file, FlockOperation::NonBlockingLockShared) == Err(rustix::io::Errno::WOULDBLOCK))
}

/// Removes the oldest runs of one kind until the rest are within the bounds. The newest always stays.
pub(super) fn prune(is_simulated: bool) {
    let mut size = 0;
    let own = runs().into_iter().filter(|(id, _)| id.ends_with(SIMULATED) == is_simulated);
    for (position, (_, file)) in own.enumerate() {
        size += fs::metadata(&file).map_or(0, |metadata| metadata.len());
        if position > 0 && (position >= MOST_RUNS || size > MOST_BYTES.0) && !is_alive(&file) {
            let _ = fs::remove_file(file);
        }
    }
}

/// The file of the run with this id or start of one, or of `latest` or `previous`. Those two are real runs if any are.
pub(super) fn find(name: &str) -> Result<Option<PathBuf>> {
    let mut runs = runs();
    if let Some(back) = ["latest", "previous"].iter().position(|word| name.eq_ignore_ascii_case(word)) {
        let has_real = runs.iter().any(|(id, _)| !id.ends_with(SIMULATED));
        runs.retain(|(id, file)| id.ends_with(SIMULATED) != has_real && !is_alive(file));
        return Ok(runs.into_iter().nth(back).map(|(_, file)| file));
    }
    let found = runs
        .into_iter()
        .filter(|(id, _)| !name.is_empty() && id.starts_with(name))
        .max_set_by_key(|(id, _)| id == name);
    if let [(first, file), (second, _), ..] = &found[..] {
        let why = format!("\"{name}\" could mean {} runs, such as {first} and {second}", found.len());
        bail!(about(file.parent().unwrap_or(file), why));
    }
    Ok(found.into_iter().next().map(|(_, file)| file))
}

/// The latest run of the same plan on the same nodes, if it is recent and did not come to its end.
pub fn unfinished(now: &Opening) -> Option<Record> {
    let plan = |opening: &Opening| serde_json::to_string(&opening.criteria.plan).ok();
    let is_same = |then: &Opening| plan(then) == plan(now) && then.nodes.iter().sorted().eq(now.nodes.iter().sorted());
    let read = |file: &Path, wants_more: fn(&Record) -> bool| {
        encoding::decode(BufReader::new(File::open(file).ok()?), wants_more).ok()
    };
    let age = |file: &Path| fs::metadata(file).ok()?.modified().ok()?.elapsed().ok();
    let recent =
        runs().into_iter().map(|(_, file)| file).filter(|file| age(file).is_none_or(|age| age < RESUMED_WITHIN));
    // A record's start is quick to read, and rules out most.
    let could_be = |start: Record| start.segments[0].opening.nodes.len() == now.nodes.len();
    let likely =
        recent.filter(|file| !is_alive(file) && read(file, |start| start.segments.is_empty()).is_some_and(could_be));
    let latest = likely.filter_map(|file| read(&file, |_| true)).find(|record| is_same(&record.latest().opening))?;
    latest.latest().finished_after().is_none().then_some(latest)
}
