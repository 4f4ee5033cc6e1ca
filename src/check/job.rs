//! Takes a job's figure from its output, and holds it to the plan's marks.

use serde::{Deserialize, Serialize};

use crate::finding::{Check, Finding, Status};
use crate::placement::Placement;
use crate::plan::{Job, Mark};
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

/// Every match must meet the marks, so only the extremes are kept.
pub struct Readings<'a> {
    job: &'a Job,
    lowest_and_highest: Option<(f64, f64)>,
    not_a_number: Option<String>,
}

impl<'a> Readings<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self { job, lowest_and_highest: None, not_a_number: None }
    }

    pub fn read(&mut self, line: &str) {
        let matches = self.job.figure.iter().flat_map(|figure| figure.pattern.0.0.captures_iter(line));
        for text in matches.map(|found| found.get(1).map_or("", |group| group.as_str().trim())) {
            match text.parse::<f64>().ok().filter(|number| number.is_finite()) {
                Some(number) => {
                    let (lowest, highest) = self.lowest_and_highest.unwrap_or((number, number));
                    self.lowest_and_highest = Some((lowest.min(number), highest.max(number)));
                }
                None => self.not_a_number = self.not_a_number.take().or(Some(text.to_owned())),
            }
        }
    }

    /// For a job that succeeded. A figure belongs to all nodes together, so none is blamed.
    ///
    /// `mask` takes the secrets out of output that is quoted.
    pub fn judge(self, placement: &Placement, mask: impl Fn(&str) -> String) -> (Finding, Option<JobFigure>) {
        let (name, ranks, nodes) = (self.job.name(), placement.size(), placement.nodes.len());
        let size = format!("{} on {}", counted(ranks as usize, "rank"), counted(nodes, "node"));
        let about = |status, what: String| Finding::new(Check::Command, status, printable(&format!("{name}: {what}")));
        let unread =
            |what| (about(Status::Inconclusive, what).advise("compare the pattern with the job's output"), None);
        let Some(wanted) = &self.job.figure else {
            return (about(Status::Pass, format!("succeeded with {size}")), None);
        };
        let (lowest, highest) = match (self.lowest_and_highest, self.not_a_number.as_deref().map(mask)) {
            (_, Some(text)) => return unread(format!("the pattern took \"{text:.40}\", which is not a number")),
            (None, None) => return unread(format!("no line of output matches {}", wanted.pattern)),
            (Some(extremes), None) => extremes,
        };

        let with_unit = |number: f64| format!("{number} {}", wanted.unit).trim_end().to_owned();
        let floor = wanted.at_least.map(|Mark(mark)| (lowest >= mark, lowest, format!("at least {}", with_unit(mark))));
        let cap = wanted.at_most.map(|Mark(mark)| (highest <= mark, highest, format!("at most {}", with_unit(mark))));
        let (status, figure, mark) = match floor.into_iter().chain(cap).min_by_key(|&(met, ..)| met) {
            Some((met, figure, mark)) => {
                (if met { Status::Pass } else { Status::Fail }, figure, format!("the plan expects {mark}"))
            }
            None => (Status::Warn, lowest, "the plan gives no mark, so nothing judged it".into()),
        };
        let finding = about(status, format!("{} with {size}; {mark}", with_unit(figure)));
        let advice =
            if status == Status::Fail { "mend other failures first, then run it on halves of the nodes" } else { "" };
        (
            finding.advise(advice),
            Some(JobFigure { name: name.to_owned(), ranks, nodes, figure, unit: wanted.unit.clone() }),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::NodeId;

    fn judge(marks: &str, output: &str) -> (Status, Option<f64>, String) {
        let job = format!(r"{{run: osu, figure: {{pattern: '^8 +(\S+)', unit: us, {marks}}}}}");
        let job = crate::plan::from_yaml(&job).unwrap();
        let mut readings = Readings::new(&job);
        output.lines().for_each(|line| readings.read(line));
        let (finding, figure) =
            readings.judge(&Placement { nodes: vec!["a".into()], node_of: vec![NodeId(0); 2] }, str::to_owned);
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
