//! Reads one record, or says what is wrong with it.

use std::io::{self, Read};
use std::path::Path;

use serde::Deserialize;

use super::about;
use crate::acceptance::judge::finding::Verdict;
use crate::acceptance::judge::judgement::{FORMAT, Judgement};
use crate::hosts::hostset::natural_cmp;
use crate::os::files::open_text;
use crate::units::Bytes;

const LARGEST: Bytes = Bytes::mib(16 * 1024);
const LONGEST_RUN_SECONDS: f64 = 1e9;
const NOT_A_RECORD: &str = "this is not a run's JSON record; `shakedown run --json FILE` writes one";

/// What every format has.
#[derive(Deserialize)]
struct Envelope {
    format: u32,
    /// The JSON of `fabric`, `diff`, `history` and `ceiling` has none.
    version: Option<String>,
}

pub fn export(path: &Path) -> anyhow::Result<Judgement> {
    let bytes = read(path).map_err(|error| about(path, error))?;
    parse(&bytes).map_err(|why| about(path, why))
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    if path.metadata()?.len() > LARGEST.0 {
        return Err(io::Error::other(format!("a record may be at most {LARGEST}")));
    }
    let (mut file, mut bytes) = (open_text(path)?, Vec::new());
    // What does not start like a record is not read to its end.
    file.by_ref().take(4096).read_to_end(&mut bytes)?;
    if bytes.trim_ascii_start().starts_with(b"{") {
        file.take(LARGEST.0).read_to_end(&mut bytes)?;
        return Ok(bytes);
    }
    Err(io::Error::other(NOT_A_RECORD))
}

fn parse(bytes: &[u8]) -> Result<Judgement, String> {
    let damage = match serde_json::from_slice::<Judgement>(bytes) {
        Ok(record) if record.format != FORMAT => format!("there is no format {}", record.format),
        Ok(record) if !(0.0..LONGEST_RUN_SECONDS).contains(&record.seconds) => "`seconds` is out of range".to_owned(),
        Ok(record) => return consistent(record),
        Err(error) if error.is_eof() => format!("it is cut short, at line {}", error.line()),
        Err(error) => error.to_string(),
    };
    Err(match serde_json::from_slice(bytes) {
        Ok(Envelope { format, .. }) if format > FORMAT => {
            format!("this record is of a newer format ({format}), and this shakedown reads up to {FORMAT}; upgrade it")
        }
        Ok(Envelope { version: None, .. }) => NOT_A_RECORD.to_owned(),
        Ok(Envelope { version: Some(version), .. }) if natural_cmp(&version, env!("CARGO_PKG_VERSION")).is_gt() => {
            format!("this record is from a newer shakedown ({version}), which can read it: {damage}")
        }
        _ => format!("this is damaged, or not a run's JSON record: {damage}"),
    })
}

pub fn consistent(mut record: Judgement) -> Result<Judgement, String> {
    if record.verdict == Verdict::Pass {
        record.settle_verdict();
        if record.verdict != Verdict::Pass {
            return Err(format!("this is damaged: its verdict is pass, and what it holds gives {}", record.verdict));
        }
    }
    record.upgrade();
    Ok(record)
}
