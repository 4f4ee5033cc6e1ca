//! `schema`: the JSON Schema of plans.

use std::process::ExitCode;

use super::output;
use crate::finding::Verdict;
use crate::plan;

pub fn main() -> ExitCode {
    let written = output::to_stdout(|out| output::write_json(&plan::schema(), out));
    output::exit(written.map(|()| Verdict::Pass))
}
