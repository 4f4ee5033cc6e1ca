//! A record as bytes: lines of JSON, in gzip members that are appended as the run goes. So `zcat` reads one, each
//! member has its checksum, and a run that is killed loses only its last member.

use std::borrow::Cow;
use std::io::{self, BufRead, Read, Write};

use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::{Observation, Opening, Record, Segment};
use crate::acceptance::judge::judgement::Judgement;
use crate::hosts::hostset::natural_cmp;
use crate::units::Bytes;

/// The JSON export is format 1.
pub const FORMAT: u32 = 2;
pub const MAGIC: [u8; 2] = [0x1f, 0x8b];
const FULL_MEMBER: Bytes = Bytes::kib(256);
const LARGEST: Bytes = Bytes::mib(8 * 1024);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(clippy::large_enum_variant, reason = "only one line exists at a time")]
pub enum Line<'a> {
    Opening(Cow<'a, Opening>),
    Seen(Cow<'a, Observation>),
    Given(Cow<'a, Judgement>),
}

/// The first line of every format.
#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    version: String,
}

pub struct Encoder {
    pending: Vec<u8>,
    /// Of every line but the header and the judgements.
    digest: blake3::Hasher,
}

impl Encoder {
    /// Hands all that `record` holds to `write`, and is then ready for more.
    pub fn encode(record: &Record, mut write: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<Self> {
        let mut encoder = Self { pending: Vec::new(), digest: blake3::Hasher::new() };
        encoder.write(&Header { format: FORMAT, version: env!("CARGO_PKG_VERSION").to_owned() });
        for segment in &record.segments {
            let seen = segment.observations.iter().map(|seen| Line::Seen(Cow::Borrowed(seen)));
            let given = segment.given.iter().map(|given| Line::Given(Cow::Borrowed(&**given)));
            for line in [Line::Opening(Cow::Borrowed(&segment.opening))].into_iter().chain(seen).chain(given) {
                encoder.push(&line);
                if encoder.is_due(&line) {
                    write(&encoder.take_member())?;
                }
            }
        }
        if !encoder.pending.is_empty() {
            write(&encoder.take_member())?;
        }
        Ok(encoder)
    }

    fn write(&mut self, value: &impl Serialize) {
        serde_json::to_writer(&mut self.pending, value).expect("a record holds nothing that JSON cannot");
        self.pending.push(b'\n');
    }

    pub fn push(&mut self, line: &Line<'_>) {
        let start = self.pending.len();
        self.write(line);
        if !matches!(line, Line::Given(_)) {
            self.digest.update(&self.pending[start..]);
        }
    }

    /// Whether the member should end after `line`. Only rounds share one, as compressing each would hold up the next.
    pub fn is_due(&self, line: &Line<'_>) -> bool {
        self.pending.len() as u64 > FULL_MEMBER.0
            || !matches!(line, Line::Seen(seen) if matches!(**seen, Observation::Round(_)))
    }

    /// What was pushed since the last call, as one member.
    pub fn take_member(&mut self) -> Vec<u8> {
        let mut member = GzEncoder::new(Vec::new(), Compression::fast());
        member
            .write_all(&std::mem::take(&mut self.pending))
            .and_then(|()| member.finish())
            .expect("memory takes any write")
    }

    pub fn digest(&self) -> String {
        self.digest.finalize().to_hex().to_string()
    }
}

/// Reads the members for as long as `wants_more` holds. A segment that lacks its judgement was cut short, and so loses
/// its claim to have ended.
pub fn decode(mut input: impl BufRead, wants_more: impl Fn(&Record) -> bool) -> Result<Record, String> {
    let (mut record, mut digest, mut header) = (Record::default(), blake3::Hasher::new(), None);
    let (mut text, mut room) = (Vec::new(), LARGEST.0);
    while wants_more(&record) && !input.fill_buf().map_err(|error| error.to_string())?.is_empty() {
        text.clear();
        match GzDecoder::new(&mut input).take(room + 1).read_to_end(&mut text) {
            Ok(size) => room = room.checked_sub(size as u64).ok_or(format!("a record may hold at most {LARGEST}"))?,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break,
            Err(error) => return Err(format!("this record is damaged: {error}")),
        }
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            match &header {
                None => header = Some(read_header(line)?),
                Some(header) => add(&mut record, line, &mut digest).map_err(|why| refusal(header, &why))?,
            }
        }
    }
    let last = record.segments.last_mut().ok_or("this record is cut short before its first observation")?;
    if last.given.is_none() {
        last.observations.retain(|seen| !matches!(seen, Observation::End { .. }));
    }
    record.digest = digest.finalize().to_hex().to_string();
    match record.latest().given.as_ref().and_then(|given| given.digest.as_ref()) {
        Some(signed) if *signed != record.digest => Err("this record was changed after it was judged".to_owned()),
        _ => Ok(record),
    }
}

fn read_header(line: &[u8]) -> Result<Header, String> {
    match serde_json::from_slice::<Header>(line) {
        Ok(header) if header.format == FORMAT => Ok(header),
        Ok(Header { format, version }) if format > FORMAT => {
            Err(format!("this record is of a newer format ({format}), from shakedown {version}; upgrade to read it"))
        }
        _ => Err("this is not a run's record; `shakedown run --record FILE` writes one".to_owned()),
    }
}

fn refusal(Header { version, .. }: &Header, why: &str) -> String {
    match natural_cmp(version, env!("CARGO_PKG_VERSION")).is_gt() {
        true => format!("this record is from a newer shakedown ({version}), which can read it: {why}"),
        false => format!("this record is damaged: {why}"),
    }
}

fn add(record: &mut Record, line: &[u8], digest: &mut blake3::Hasher) -> Result<(), String> {
    let parsed = serde_json::from_slice(line).map_err(|error| error.to_string())?;
    if !matches!(parsed, Line::Given(_)) {
        digest.update(line);
    }
    match (parsed, record.segments.last_mut()) {
        (Line::Opening(opening), _) => {
            record.segments.push(Segment { opening: opening.into_owned(), observations: Vec::new(), given: None });
        }
        (Line::Seen(seen), Some(segment)) if seen.fits(segment.opening.nodes.len()) => {
            segment.observations.push(seen.into_owned())
        }
        (Line::Given(given), Some(segment)) => segment.given = Some(Box::new(given.into_owned())),
        _ => return Err("an observation does not belong to its run".to_owned()),
    }
    Ok(())
}
