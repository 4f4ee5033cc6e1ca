//! Findings as a table, worst first.

use comfy_table::{Cell, Color};
use itertools::Itertools;

use super::Look;
use super::look::drawn;
use crate::finding::{Finding, Status, Verdict};
use crate::hostset;
use crate::text::{counted, printable};

/// Past this many of one check and status, the rest share a row. The JSON has them all.
const ROWS_PER_CHECK: usize = 10;

pub fn colour(status: Status) -> Color {
    match status {
        Status::Fail => Color::Red,
        Status::Inconclusive => Color::Magenta,
        Status::Warn => Color::Yellow,
        Status::Skip => Color::Reset,
        Status::Pass => Color::Green,
    }
}

/// The verdict in capitals.
pub fn verdict(verdict: Verdict, look: Look) -> String {
    let word = look.style().bold();
    let word = match verdict {
        Verdict::Pass => word.green(),
        Verdict::Fail => word.red(),
        Verdict::Incomplete => word.magenta(),
    };
    word.apply_to(verdict.to_string().to_uppercase()).to_string()
}

/// Every finding that needs attention. Empty when there is none.
pub fn table(findings: &[Finding], look: Look) -> String {
    let mut table = look.table(["Status", "Check", "Nodes", "Finding"]);
    let needing_attention = findings.iter().filter(|finding| finding.status < Status::Skip);
    for ((status, check), alike) in &needing_attention.chunk_by(|finding| (finding.status, finding.check)) {
        let mut row = |nodes: String, text: String| {
            let status = Cell::new(status.to_string().to_uppercase()).fg(colour(status));
            table.add_row([status, Cell::new(check), Cell::new(printable(&nodes)).set_delimiter(','), Cell::new(text)]);
        };
        let alike = alike.collect_vec();
        let (shown, rest) = alike.split_at(alike.len().min(ROWS_PER_CHECK));
        let mut last_advice = "";
        for finding in shown {
            let advice = match std::mem::replace(&mut last_advice, &finding.advice) {
                _ if finding.advice.is_empty() => String::new(),
                last if last == finding.advice => "\nTry: as above".to_owned(),
                _ => format!("\nTry: {}", printable(&finding.advice)),
            };
            row(hostset::fold(&finding.nodes), format!("{}{advice}", printable(&finding.message)));
        }
        if !rest.is_empty() {
            let nodes = hostset::fold(rest.iter().flat_map(|finding| &finding.nodes));
            row(nodes, format!("{} of this kind; see --json", counted(rest.len(), "more finding")));
        }
    }
    drawn(&table)
}

/// The checks that found nothing, in one line.
pub fn passed(findings: &[Finding], look: Look) -> String {
    let has_trouble = |check| findings.iter().any(|finding| finding.check == check && finding.status < Status::Skip);
    let held = findings.iter().filter(|finding| finding.status == Status::Pass && !has_trouble(finding.check));
    look.line("Passed", &held.map(|finding| finding.check).unique().join(", "))
}
