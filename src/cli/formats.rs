//! The formats in which a run can be written.

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{self, Path, PathBuf};

use itertools::Itertools;

use super::output::{self, JsonArgs};
use crate::finding::Verdict;
use crate::history::unfinished_in;
use crate::record::Record;
use crate::report;

type Render = fn(&Record, &mut dyn Write) -> io::Result<()>;

#[derive(clap::Args)]
pub struct FormatArgs {
    /// Write the record as JSON. In any format, - is stdout, and then the table is left out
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

    /// Write metrics for node_exporter's text-file collector
    #[arg(long, value_name = "FILE")]
    prometheus: Option<PathBuf>,

    /// Print nothing on a pass
    #[arg(long, short)]
    quiet: bool,
}

impl FormatArgs {
    fn wanted(&self) -> impl Iterator<Item = (&Path, Render)> {
        let formats: [(_, Render); 5] = [
            (&self.json, |record, out| output::write_json(out, record)),
            (&self.html, report::html::write),
            (&self.junit, report::junit::write),
            (&self.csv, report::csv::write),
            (&self.prometheus, report::prometheus::write),
        ];
        formats.into_iter().filter_map(|(path, render)| Some((path.as_deref()?, render)))
    }

    pub fn uses_stdout(&self) -> bool {
        self.wanted().any(|(path, _)| is_stdout(path))
    }

    /// So that a long run does not end with nowhere to put its result, nor write it over one of its `inputs`.
    pub fn check(&self, inputs: &[&Option<PathBuf>]) -> Result<(), Box<dyn Error>> {
        let resolved = |path: &Path| fs::canonicalize(path).or_else(|_| path::absolute(path)).unwrap_or_default();
        let outputs = self.wanted().map(|(path, _)| path).filter(|path| *path != Path::new("/dev/null"));
        let inputs = inputs.iter().filter_map(|path| path.as_deref()).filter(|path| path.is_file());
        let paths = outputs.chain(inputs.unique_by(|path| resolved(path)));
        if let Some(twice) = paths.duplicates_by(|path| resolved(path)).next() {
            return Err(format!("{} is named twice; give each output a file of its own", twice.display()).into());
        }
        Ok(self.wanted().try_for_each(|(path, _)| JsonArgs { json: Some(path.to_owned()) }.check_writable())?)
    }

    /// Writes every file even if one fails, and then prints `text`, or else the usual table.
    pub fn show(&self, record: &Record, text: Option<String>) -> io::Result<()> {
        let (printed, files): (Vec<_>, Vec<_>) = self.wanted().partition(|(path, _)| is_stdout(path));
        let to_file = |(path, render)| write_file(path, record, render).map_err(|error| output::about(path, &error));
        let written = files.into_iter().map(to_file).collect_vec();
        match printed.first() {
            Some(&(_, render)) => output::unless_closed(write_to(io::stdout().lock(), record, render))?,
            None if self.quiet && record.verdict == Verdict::Pass => {}
            None => output::print(&text.unwrap_or_else(|| report::run::text(record, output::look())))?,
        }
        written.into_iter().collect()
    }
}

fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

fn write_to(out: impl Write, record: &Record, render: Render) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    render(record, &mut out).and_then(|()| out.flush())
}

/// By renaming where that is possible, so that a collector or a web server never reads half a file.
fn write_file(path: &Path, record: &Record, render: Render) -> io::Result<()> {
    let existing = fs::symlink_metadata(path).ok();
    let folder = path.parent().filter(|_| existing.as_ref().is_none_or(fs::Metadata::is_file));
    let Some(unfinished) = folder.and_then(|folder| unfinished_in(&Path::new(".").join(folder)).ok()) else {
        return write_to(File::create(path)?, record, render);
    };
    existing.map_or(Ok(()), |existing| unfinished.as_file().set_permissions(existing.permissions()))?;
    write_to(unfinished.as_file(), record, render)?;
    // A file that is mounted into a container cannot be renamed over.
    unfinished.persist(path).map(drop).or_else(|refused| fs::copy(refused.file.path(), path).map(drop))
}
