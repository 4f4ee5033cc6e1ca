//! Keeps a record in memory and, as it grows, in the state directory.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::state;
use crate::acceptance::judge::judgement::Judgement;
use crate::acceptance::record::encoding::{Encoder, Line};
use crate::acceptance::record::{Observation, Opening, Record, Segment};

/// A kill loses at most this much of the rounds.
const WRITTEN_EVERY: Duration = Duration::from_millis(500);

pub struct Recorder {
    record: Record,
    /// `None` for a record that is only in memory.
    copy: Option<Copy>,
}

struct Copy {
    encoder: Encoder,
    /// The run goes on after an error here.
    file: io::Result<File>,
    written: Instant,
}

impl Recorder {
    /// Adds a segment to `record`, which may be empty.
    pub fn in_memory(mut record: Record, opening: Opening) -> Self {
        record.segments.push(Segment { opening, observations: Vec::new(), given: None });
        Self { record, copy: None }
    }

    /// As `in_memory`, with an id and a file of its own that holds the earlier segments too.
    pub fn start(earlier: Record, opening: Opening) -> Self {
        let (id, mut file) = match state::create(opening.started, opening.simulated) {
            Ok((id, file)) => (id, Ok(file)),
            Err(error) => (opening.id.clone(), Err(error)),
        };
        let record = Self::in_memory(earlier, Opening { id, ..opening }).record;
        let write = |member: &[u8]| {
            append(&mut file, member);
            Ok(())
        };
        let encoder = Encoder::encode(&record, write).expect("`append` keeps its errors");
        Self { record, copy: Some(Copy { encoder, file, written: Instant::now() }) }
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    pub fn observe(&mut self, observation: Observation) {
        if let Some(copy) = &mut self.copy {
            let line = Line::Seen(Cow::Borrowed(&observation));
            copy.encoder.push(&line);
            if copy.encoder.is_due(&line) || copy.written.elapsed() > WRITTEN_EVERY {
                append(&mut copy.file, &copy.encoder.take_member());
                (copy.written, self.record.digest) = (Instant::now(), copy.encoder.digest());
            }
        }
        self.latest().observations.push(observation);
    }

    fn latest(&mut self) -> &mut Segment {
        self.record.segments.last_mut().expect("it was made with a segment")
    }

    /// Adds the judgement that was given, and tells whether the record is on disk.
    pub fn finish(mut self, judgement: &mut Judgement) -> (Record, Result<()>) {
        let given = self.latest().given.insert(Box::new(judgement.without_evidence())).clone();
        let Some(Copy { mut encoder, mut file, .. }) = self.copy else { return (self.record, Ok(())) };
        encoder.push(&Line::Given(Cow::Borrowed(&given)));
        append(&mut file, &encoder.take_member());
        state::prune(judgement.simulated);
        (self.record, file.map(drop).map_err(|error| anyhow!("this run's record could not be kept: {error}")))
    }
}

fn append(file: &mut io::Result<File>, member: &[u8]) {
    if let Ok(open) = file
        && let Err(error) = open.write_all(member)
    {
        *file = Err(error);
    }
}
