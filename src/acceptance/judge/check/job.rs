//! Judges how a job ended, and holds its figure to the plan's marks.

use serde::{Deserialize, Serialize};

use crate::acceptance::judge::finding::{Bound, Code, Finding, Observed, Status};
use crate::acceptance::plan::{Job, Mark};
use crate::acceptance::record::JobEnding;
use crate::text::{counted, printable};

/// What a job printed, as the record keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobFigure {
    pub name: String,
    pub ranks: u32,
    pub nodes: usize,
    pub figure: f64,
    pub unit: String,
}

/// A figure belongs to all nodes together, so only a search can blame one for it.
pub fn judge(job: &Job, ending: &JobEnding) -> (Finding, Option<JobFigure>) {
    let name = job.name();
    let about = |code, status, what: &str| Finding::of(code, status, printable(&format!("{name}: {what}")));
    let (ranks, nodes, figures) = match ending {
        JobEnding::Inconclusive(what) => return (about(Code::CommandNotRun, Status::Inconclusive, what), None),
        JobEnding::Failed { what, nodes } => return (about(Code::JobFailed, Status::Fail, what).on_nodes(nodes), None),
        JobEnding::Succeeded { ranks, nodes, figures } => (*ranks, *nodes, figures),
    };
    let size = format!("{} on {}", counted(ranks as usize, "rank"), counted(nodes, "node"));
    let unread = |what: String| (about(Code::JobUnread, Status::Inconclusive, &what), None);
    if figures.has_wrong_values() {
        return (about(Code::JobWrong, Status::Fail, &format!("reported wrong values with {size}")), None);
    }
    let table = figures.benchmark.as_deref().filter(|_| job.pattern().is_none());
    let unit =
        table.map(|table| &table.unit).or(job.figure.as_ref().map(|wanted| &wanted.unit)).cloned().unwrap_or_default();
    let with_unit = |number: f64| format!("{number} {unit}").trim_end().to_owned();
    let measure = table.map(|table| {
        format!(" of {}{}", table.measure, table.size.map(|size| format!(" at {size}")).unwrap_or_default())
    });
    let gave = |figure| format!("{}{} with {size}", with_unit(figure), measure.as_deref().unwrap_or_default());
    let Some(wanted) = &job.figure else {
        let what = figures
            .extremes(job)
            .map_or(format!("succeeded with {size}"), |(lowest, _)| format!("succeeded, and gave {}", gave(lowest)));
        return (about(Code::JobHeld, Status::Pass, &what), None);
    };
    let (lowest, highest) = match (figures.extremes(job), &figures.not_a_number, &wanted.pattern) {
        (_, Some(text), _) => return unread(format!("the pattern took \"{text}\", which is not a number")),
        (None, None, Some(pattern)) => return unread(format!("no line of output matches {pattern}")),
        (None, None, None) => {
            return unread("the output has no table of nccl-tests or OSU, so the figure needs a pattern".into());
        }
        _ if !wanted.unit.is_empty() && wanted.unit.replace('µ', "u") != unit.replace('µ', "u") => {
            return unread(format!("the plan's marks are in {}, and the program prints {unit}", wanted.unit));
        }
        (Some(extremes), None, _) => extremes,
    };

    let floor =
        wanted.at_least.map(|Mark(mark)| (lowest >= mark, lowest, "at least", mark, Bound::AtLeast as fn(_) -> _));
    let cap = wanted.at_most.map(|Mark(mark)| (highest <= mark, highest, "at most", mark, Bound::AtMost as fn(_) -> _));
    let held = floor.into_iter().chain(cap).min_by_key(|&(is_met, ..)| is_met);
    let figure = held.map_or(lowest, |(_, figure, ..)| figure);
    let gave = gave(figure);
    let finding = match held {
        Some((is_met, _, words, mark, bound)) => {
            let (code, status) = if is_met { (Code::JobHeld, Status::Pass) } else { (Code::JobShort, Status::Fail) };
            let finding = about(code, status, &format!("{gave}; the plan expects {words} {}", with_unit(mark)));
            finding.expecting(Observed::number(mark, &unit).bound(bound))
        }
        None => {
            about(Code::JobUnjudged, Status::Warn, &format!("{gave}; the plan gives no mark, so nothing judged it"))
        }
    };
    let kept = JobFigure { name: name.to_owned(), ranks, nodes, figure, unit: unit.clone() };
    (finding.seeing(Observed::number(figure, &unit)), Some(kept))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::acceptance::record::JobFigures;

    fn judge(marks: &str, output: &str) -> (Status, Option<f64>, String) {
        let job = format!(r"{{run: osu, figure: {{pattern: '^8 +(\S+)', unit: us, {marks}}}}}");
        let job = crate::acceptance::plan::from_yaml(&job).unwrap();
        let mut figures = JobFigures::default();
        output.lines().for_each(|line| figures.read(&job, line));
        let (finding, figure) = super::judge(&job, &JobEnding::Succeeded { ranks: 2, nodes: 1, figures });
        assert!(finding.nodes.is_empty());
        (finding.status, figure.map(|found| found.figure), finding.message)
    }

    #[test]
    fn the_worst_match_is_judged() {
        let message = "osu: 6.5 us with 2 ranks on 1 node; the plan expects at most 5 us";
        assert_eq!(judge("at_most: 5", "4 99\n8 6.5\n8 2"), (Status::Fail, Some(6.5), message.into()));
        for (marks, status, figure) in [
            ("at_most: 65", Status::Pass, 65.0),
            ("at_least: 2", Status::Pass, 2.0),
            ("at_least: 3", Status::Fail, 2.0),
            ("at_least: 1, at_most: 5", Status::Fail, 65.0),
            ("", Status::Warn, 2.0),
        ] {
            let (got, taken, _) = judge(marks, "8 6.5e+01\n8 2");
            assert_eq!((got, taken), (status, Some(figure)), "{marks}");
        }
    }

    #[test]
    fn what_was_not_read_never_passes() {
        for output in ["", "16 1.0", "8 1.0\n8 nan", "8 1,500", "8 inf"] {
            assert_eq!(judge("at_least: 0", output).0, Status::Inconclusive, "{output}");
        }
    }
}
