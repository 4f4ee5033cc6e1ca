//! The report on one pair, which has room for every figure.

use comfy_table::Cell;
use itertools::Itertools;

use super::findings::{self, colour};
use super::{Look, run};
use crate::evidence::TestName;
use crate::record::{Measurement, PortRecord, Record};
use crate::text::printable;

pub fn text(record: &Record, look: Look) -> String {
    let mut table = look.table(["Test", "From", "To", "Measured", "Mark", "Ceiling"]);
    for measurement in &record.measurements {
        let end = |node: &str, port: &str| Cell::new(printable(&format!("{node} {port}")));
        let mark = measurement.mark_gbps.map_or("-".to_owned(), |mark| mark.to_string());
        table.add_row([
            Cell::new(measurement.test),
            end(&measurement.from, &measurement.from_port),
            end(&measurement.to, &measurement.to_port),
            Cell::new(measured(measurement)).fg(colour(measurement.status)),
            Cell::new(mark),
            Cell::new(ceiling(record, measurement).unwrap_or("-".to_owned())),
        ]);
    }
    let figures = if table.is_empty() { String::new() } else { table.trim_fmt() + "\n" };
    let closing = findings::passed(&record.findings, look) + &look.line("Not tested", &record.not_tested.join(", "));
    let sections = [run::headline(record, look), findings::table(&record.findings, look), figures, closing];
    sections.iter().filter(|section| !section.is_empty()).join("\n")
}

fn measured(measurement: &Measurement) -> String {
    match (measurement.gbps, &measurement.latency) {
        (Some(rate), _) => rate.to_string(),
        (_, Some(latency)) => {
            format!("{:.2} us (p99 {:.2}, max {:.2})", latency.median_us, latency.p99_us, latency.max_us)
        }
        (None, None) => "nothing".to_owned(),
    }
}

fn ceiling(record: &Record, measurement: &Measurement) -> Option<String> {
    let of = |node: &str, label: &str| {
        let is_it = |port: &&PortRecord| port.name.node == node && port.name.local().to_string() == label;
        record.ports.iter().find(is_it)?.ceiling_gbps
    };
    let ceiling = of(&measurement.from, &measurement.from_port)?.min(of(&measurement.to, &measurement.to_port)?);
    let rate = measurement.gbps.filter(|_| measurement.test == TestName::Bandwidth)?;
    Some(format!("{ceiling} ({:.0}% reached)", rate / ceiling * 100.0))
}
