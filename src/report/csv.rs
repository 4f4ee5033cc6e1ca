//! Each measurement as a row.

use std::borrow::Cow;
use std::io::{self, Write};

use crate::judgement::Judgement;
use crate::text::printable;

#[rustfmt::skip]
const HEADER: [&str; 18] = [
    "started", "source", "test", "from", "from_port", "to", "to_port", "rail", "status", "gbps", "mark_gbps",
    "median_us", "p99_us", "max_us", "mark_us", "size_bytes", "corrupt", "error",
];

pub fn write(record: &Judgement, out: &mut dyn Write) -> io::Result<()> {
    let mut rows = csv::WriterBuilder::new().has_headers(false).from_writer(out);
    rows.write_record(HEADER)?;
    let (started, source) = (record.started.to_string(), if record.simulated { "SIMULATED" } else { "measured" });
    for m in &record.measurements {
        let ends = [&m.from, &m.from_port, &m.to, &m.to_port].map(|name| inert(name));
        let latency = m.latency.as_ref().map(|l| [Some(l.median_us), Some(l.p99_us), Some(l.max_us), l.mark_us]);
        let figures = (m.gbps, m.mark_gbps, latency.unwrap_or_default(), m.size_bytes.map(|size| size.0));
        let row = (&started, source, m.test, ends, m.rail, m.status, figures, m.corrupt, m.error.as_deref().map(inert));
        rows.serialize(row).map_err(|error| match error.into_kind() {
            // The caller tells a closed pipe by its code.
            csv::ErrorKind::Io(error) => error,
            kind => io::Error::other(format!("{kind:?}")),
        })?;
    }
    rows.flush()
}

/// A spreadsheet would run a cell that starts like a formula.
fn inert(text: &str) -> Cow<'_, str> {
    match printable(text) {
        text if text.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{text}").into(),
        text => text,
    }
}
