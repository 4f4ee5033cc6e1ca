//! JUnit XML: a test case for the verdict, for each check, and for each node.

use std::io::{self, Write};
use std::time::Duration;

use itertools::Itertools;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{fold, parts, provenance, run};
use crate::acceptance::judge::finding::{Finding, Status, Verdict};
use crate::acceptance::judge::judgement::Judgement;
use crate::stats::grouped;
use crate::text::printable;

pub fn write(record: &Judgement, out: &mut dyn Write) -> io::Result<()> {
    let name = if record.simulated { "shakedown SIMULATED" } else { "shakedown" };
    let overall = match record.verdict {
        Verdict::Pass => Status::Pass,
        Verdict::Fail => Status::Fail,
        Verdict::Incomplete => Status::Inconclusive,
    };
    let heading = provenance::heading(record);
    let gist =
        [format!("{}: {}", record.verdict, run::gist(record)), format!("not tested: {}", record.not_tested.join(", "))];
    let lines = gist.into_iter().chain(heading.iter().map(|(label, text)| format!("{label}: {text}")));
    let verdict = case("verdict", overall, lines.collect());
    let checks =
        grouped(record.findings.iter().map(|finding| (finding.check, finding))).into_iter().map(|(check, own)| {
            let worst = own.iter().map(|finding| finding.status).filter(|&status| status != Status::Skip).min();
            let lines = fold::alike(own).into_iter().map(|finding| line(&finding));
            case(&check.to_string(), worst.unwrap_or(Status::Skip), lines.collect())
        });
    let by_node = grouped(record.findings.iter().flat_map(|f| f.nodes.iter().map(move |node| (node.as_str(), f))));
    let nodes = record.standings().into_iter().map(|(node, status)| {
        let own =
            fold::alike(by_node.get(node).into_iter().flatten().copied()).into_iter().map(|finding| line(&finding));
        let skipped =
            record.skipped.iter().filter(|skipped| skipped.node == node).map(|skipped| skipped.reason.clone());
        let lines = own.chain(skipped).collect_vec();
        // The check that could not finish is the error, and not each node.
        let status = if status == Status::Inconclusive && lines.is_empty() { Status::Skip } else { status };
        case(node, status, lines)
    });

    let mut report = Report::new(name);
    report.set_time(Duration::from_secs_f64(record.seconds));
    for (part, cases) in [("checks", [verdict].into_iter().chain(checks).collect_vec()), ("nodes", nodes.collect())] {
        let mut suite = TestSuite::new(format!("{name} {part}"));
        suite.add_property(("started".to_owned(), record.started.to_string()));
        suite.add_properties(heading.iter().map(|(label, text)| (label.to_lowercase(), in_xml(text))));
        for mut case in cases {
            case.set_classname(format!("{name}.{part}"));
            suite.add_test_case(case);
        }
        report.add_test_suite(suite);
    }
    out.write_all(report.to_string().map_err(io::Error::other)?.as_bytes())
}

fn line(finding: &Finding) -> String {
    let subject = [finding.status.to_string(), finding.check.to_string(), parts::of(finding).join(", ")].join(" ");
    let advice = if finding.advice.is_empty() { String::new() } else { format!(". Try: {}", finding.advice) };
    format!("{}: {}{advice}", subject.trim_end(), finding.message)
}

fn case(name: &str, status: Status, lines: Vec<String>) -> TestCase {
    let (first, all) = (lines.first().map(|line| in_xml(line)), lines.iter().map(|line| in_xml(line)).join("\n"));
    let mut outcome = match status {
        Status::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Status::Inconclusive => TestCaseStatus::non_success(NonSuccessKind::Error),
        Status::Skip => TestCaseStatus::skipped(),
        Status::Warn | Status::Pass => TestCaseStatus::success(),
    };
    outcome.set_message(first.unwrap_or_else(|| "not tested in full".to_owned())).set_description(&all);
    let mut case = TestCase::new(in_xml(name), outcome);
    if matches!(status, Status::Warn | Status::Pass) && !all.is_empty() {
        case.set_system_out(all);
    }
    case
}

/// XML has no way to write these two.
fn in_xml(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
