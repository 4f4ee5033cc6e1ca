//! An append-only file of entries, which survives its writer being killed at any moment.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{FlockOperation, flock};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// An older journal says too little about the cluster as it is now.
const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);

pub struct Journal {
    file: File,
    path: PathBuf,
}

impl Journal {
    /// Where this user's journals are kept.
    pub fn directory() -> Option<PathBuf> {
        let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        Some(state.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("shakedown/journals"))
    }

    /// Fails while another process has it open.
    pub fn open(directory: &Path, name: &str) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        for entry in fs::read_dir(directory)?.flatten() {
            let age = entry.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|at| at.elapsed().ok());
            if age.is_some_and(|age| age > KEPT_FOR) {
                fs::remove_file(entry.path()).ok();
            }
        }
        let path = directory.join(name);
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
        flock(&file, FlockOperation::NonBlockingLockExclusive)?;
        Ok(Self { file, path })
    }

    /// Every whole entry. A last one that was cut short is dropped, so that appending can go on.
    pub fn read<T: DeserializeOwned>(&mut self) -> io::Result<Vec<T>> {
        let mut bytes = Vec::new();
        self.file.read_to_end(&mut bytes)?;
        let (mut entries, mut rest) = (Vec::new(), &bytes[..]);
        while let Ok((entry, after)) = postcard::take_from_bytes_crc32(rest, CHECKSUM.digest()) {
            entries.push(entry);
            rest = after;
        }
        self.cut_to((bytes.len() - rest.len()) as u64)?;
        Ok(entries)
    }

    pub fn clear(&mut self) -> io::Result<()> {
        self.cut_to(0)
    }

    fn cut_to(&mut self, length: u64) -> io::Result<()> {
        self.file.set_len(length)?;
        self.file.seek(SeekFrom::End(0)).map(drop)
    }

    pub fn append(&mut self, entry: &impl Serialize) -> io::Result<()> {
        self.file.write_all(&postcard::to_stdvec_crc32(entry, CHECKSUM.digest()).map_err(io::Error::other)?)
    }

    pub fn remove(self) {
        fs::remove_file(self.path).ok();
    }
}

static CHECKSUM: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_that_was_cut_short_is_dropped_and_the_rest_go_on() {
        let directory = tempfile::tempdir().unwrap();
        let open = || Journal::open(directory.path(), "run").unwrap();
        let path = directory.path().join("run");
        let mut whole = Vec::new();
        for entry in ["first", "second"] {
            whole.extend(postcard::to_stdvec_crc32(&entry, CHECKSUM.digest()).unwrap());
        }
        for cut in 1..=5 {
            // A new file each time: a test that forks elsewhere may hold the last one's lock for a moment.
            fs::remove_file(&path).ok();
            fs::write(&path, &whole[..whole.len() - cut]).unwrap();
            let mut journal = open();
            assert_eq!(journal.read::<String>().unwrap(), ["first"]);
            journal.append(&"second").unwrap();
            assert_eq!(fs::read(&path).unwrap(), whole);
        }
    }

    #[test]
    fn two_runs_never_write_one_journal() {
        let directory = tempfile::tempdir().unwrap();
        let _first = Journal::open(directory.path(), "run").unwrap();
        assert!(Journal::open(directory.path(), "run").is_err());
    }
}
