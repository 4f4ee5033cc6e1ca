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

/// A figure belongs to all nodes together, so none is blamed for it.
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
    let Some(wanted) = &job.figure else {
        return (about(Code::JobHeld, Status::Pass, &format!("succeeded with {size}")), None);
    };
    let (lowest, highest) = match (figures.lowest_and_highest, &figures.not_a_number) {
        (_, Some(text)) => return unread(format!("the pattern took \"{text}\", which is not a number")),
        (None, None) => return unread(format!("no line of output matches {}", wanted.pattern)),
        (Some(extremes), None) => extremes,
    };

    let with_unit = |number: f64| format!("{number} {}", wanted.unit).trim_end().to_owned();
    let floor =
        wanted.at_least.map(|Mark(mark)| (lowest >= mark, lowest, "at least", mark, Bound::AtLeast as fn(_) -> _));
    let cap = wanted.at_most.map(|Mark(mark)| (highest <= mark, highest, "at most", mark, Bound::AtMost as fn(_) -> _));
    let held = floor.into_iter().chain(cap).min_by_key(|&(is_met, ..)| is_met);
    let figure = held.map_or(lowest, |(_, figure, ..)| figure);
    let gave = format!("{} with {size}", with_unit(figure));
    let finding = match held {
        Some((is_met, _, words, mark, bound)) => {
            let (code, status) = if is_met { (Code::JobHeld, Status::Pass) } else { (Code::JobShort, Status::Fail) };
            let finding = about(code, status, &format!("{gave}; the plan expects {words} {}", with_unit(mark)));
            finding.expecting(Observed::number(mark, &wanted.unit).bound(bound))
        }
        None => {
            about(Code::JobUnjudged, Status::Warn, &format!("{gave}; the plan gives no mark, so nothing judged it"))
        }
    };
    let kept = JobFigure { name: name.to_owned(), ranks, nodes, figure, unit: wanted.unit.clone() };
    (finding.seeing(Observed::number(figure, &wanted.unit)), Some(kept))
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
