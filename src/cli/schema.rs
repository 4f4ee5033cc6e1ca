//! `schema`: the JSON Schema of plans.

use std::io;
use std::process::ExitCode;

use super::output;
use crate::finding::Verdict;
use crate::plan;

pub fn main() -> ExitCode {
    let written = output::unless_closed(output::write_json(io::stdout().lock(), &plan::schema()));
    output::exit(written.map(|()| Verdict::Pass))
}
