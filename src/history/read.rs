//! Reads one record, or says what is wrong with it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::UTF_8;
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
    if !UTF_8.decode(&bytes).0.trim_start().starts_with('{') {
        return Err(refuse("this is not a run's JSON record; `shakedown run --json FILE` writes one".into()));
    }
    (&file).take(LARGEST.0).read_to_end(&mut bytes).map_err(|error| refuse(error.to_string()))?;
    parse(&UTF_8.decode(&bytes).0).map_err(refuse)
}

fn parse(text: &str) -> Result<Record, String> {
    let damage = match serde_json::from_str::<Record>(text) {
        Ok(record) if record.format != FORMAT => format!("there is no format {}", record.format),
        Ok(record) if !(0.0..LONGEST_RUN_SECONDS).contains(&record.seconds) => "`seconds` is out of range".to_owned(),
        Ok(record) => return Ok(record),
        Err(error) if error.is_eof() => format!("it is cut short, at line {}", error.line()),
        Err(error) => error.to_string(),
    };
    Err(match serde_json::from_str(text) {
        Ok(Envelope { format, .. }) if format > FORMAT => {
            format!("this record is of a newer format ({format}), and this shakedown reads up to {FORMAT}; upgrade it")
        }
        Ok(Envelope { version, .. }) if crate::hostset::natural_cmp(&version, env!("CARGO_PKG_VERSION")).is_gt() => {
            format!("this record is from a newer shakedown ({version}), which can read it: {damage}")
        }
        _ => format!("this is damaged, or not a run's JSON record: {damage}"),
    })
}
