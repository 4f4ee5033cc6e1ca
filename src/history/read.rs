//! Reads one record, or says what is wrong with it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;

use super::HistoryError;
use crate::record::{FORMAT, Record};
use crate::units::Bytes;

const LARGEST: Bytes = Bytes::mib(16 * 1024);
const LONGEST_RUN_SECONDS: f64 = 1e9;

/// What every format has.
#[derive(Deserialize)]
struct Envelope {
    format: u32,
    #[serde(default)]
    version: String,
}

pub fn record(path: &Path) -> Result<Record, HistoryError> {
    let refuse = |why: String| HistoryError::about(path, why);
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(|error| refuse(error.to_string()))?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > LARGEST.0) {
        return Err(refuse(format!("a record may be at most {LARGEST}")));
    }
    // What does not start like a record is not read to its end.
    (&file).take(4096).read_to_end(&mut bytes).map_err(|error| refuse(error.to_string()))?;
    if !without_bom(&bytes).trim_ascii_start().starts_with(b"{") {
        return Err(refuse("this is damaged, or not a run's JSON record in UTF-8".into()));
    }
    (&file).take(LARGEST.0).read_to_end(&mut bytes).map_err(|error| refuse(error.to_string()))?;
    parse(without_bom(&bytes)).map_err(refuse)
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

fn parse(bytes: &[u8]) -> Result<Record, String> {
    let damage = match serde_json::from_slice::<Record>(bytes) {
        Ok(record) if record.format != FORMAT => format!("there is no format {}", record.format),
        Ok(record) if !(0.0..LONGEST_RUN_SECONDS).contains(&record.seconds) => "`seconds` is out of range".to_owned(),
        Ok(record) => return Ok(record),
        Err(error) => error.to_string(),
    };
    Err(match serde_json::from_slice(bytes) {
        Ok(Envelope { format, .. }) if format > FORMAT => {
            format!("this record is of a newer format ({format}), and this shakedown reads up to {FORMAT}; upgrade it")
        }
        Ok(Envelope { version, .. }) if crate::hostset::natural_cmp(&version, env!("CARGO_PKG_VERSION")).is_gt() => {
            format!("this record is from a newer shakedown ({version}), which can read it: {damage}")
        }
        _ => format!("this is damaged, or not a run's JSON record: {damage}"),
    })
}
