//! The flags that ask for a result in other formats than the table.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Serialize;

use super::destination::{self, is_stdout};
use super::output;
use crate::acceptance::judge::finding::Verdict;
use crate::acceptance::judge::judgement::Judgement;
use crate::acceptance::report;

#[derive(clap::Args)]
pub struct JsonArgs {
    /// Also write the result as JSON; - is stdout, in place of the usual output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

impl JsonArgs {
    pub fn check(&self, inputs: &[Option<&Path>]) -> anyhow::Result<()> {
        destination::check(self.json.as_deref().as_slice(), inputs)
    }

    pub fn show(&self, text: &str, value: &impl Serialize) -> io::Result<()> {
        let Some(path) = &self.json else { return output::print(text) };
        // The file comes first, since the terminal may be gone.
        let written = destination::write(path, |out| output::write_json(value, out));
        if is_stdout(path) { written } else { output::print(text).and(written) }
    }
}

type Render = fn(&Judgement, &mut dyn Write) -> io::Result<()>;

#[derive(clap::Args)]
#[command(next_help_heading = "Reports (a FILE of - is stdout, in place of the table)")]
pub struct FormatArgs {
    /// Write the whole result as JSON, for `report`, `diff` and --retest
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Write a report that opens in a browser with no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Write JUnit XML, with a test case for each check and each node
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    /// Write each measurement as a row of CSV
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,

    /// Write a row for each part to mend: Markdown if FILE ends in .md, and otherwise CSV
    #[arg(long, value_name = "FILE")]
    worklist: Option<PathBuf>,

    /// Write metrics for node_exporter's text-file collector
    #[arg(long, value_name = "FILE")]
    prometheus: Option<PathBuf>,

    /// Print nothing on a pass
    #[arg(long, short)]
    quiet: bool,
}

impl FormatArgs {
    fn wanted(&self) -> impl Iterator<Item = (&Path, Render)> {
        let extension = self.worklist.as_deref().and_then(Path::extension).unwrap_or_default();
        let is_markdown = ["md", "markdown"].iter().any(|known| extension.eq_ignore_ascii_case(known));
        let formats: [(_, Render); 6] = [
            (&self.json, output::write_json),
            (&self.html, report::html::write),
            (&self.junit, report::junit::write),
            (&self.csv, report::csv::write),
            (&self.worklist, if is_markdown { report::worklist::write_markdown } else { report::worklist::write_csv }),
            (&self.prometheus, report::prometheus::write),
        ];
        formats.into_iter().filter_map(|(path, render)| Some((path.as_deref()?, render)))
    }

    pub fn uses_stdout(&self) -> bool {
        self.wanted().any(|(path, _)| is_stdout(path))
    }

    /// `other` is a further file that the command writes.
    pub fn check(&self, inputs: &[Option<&Path>], other: Option<&Path>) -> anyhow::Result<()> {
        destination::check(&self.wanted().map(|(path, _)| path).chain(other).collect_vec(), inputs)
    }

    /// Writes every file even if one fails, and then prints `text`, or else the usual table.
    ///
    /// Returns the verdict to exit with.
    pub fn show(&self, record: &Judgement, text: Option<String>) -> Verdict {
        let save = || {
            self.wanted().sorted_by_key(|(path, _)| is_stdout(path)).fold(record.verdict, |verdict, (path, render)| {
                output::after_saving(verdict, destination::write(path, |out| render(record, out)))
            })
        };
        if self.uses_stdout() {
            return save();
        }
        let draw = || text.unwrap_or_else(|| report::run::text(record, output::look()));
        let (verdict, text) = match self.quiet && record.verdict == Verdict::Pass {
            true => match save() {
                Verdict::Pass => return Verdict::Pass,
                unsaved => (unsaved, draw()),
            },
            false => rayon::join(save, draw),
        };
        output::after_saving(verdict, output::print(&text))
    }
}
