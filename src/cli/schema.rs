//! `schema`: the JSON Schema of plans.

use std::process::ExitCode;

use super::output;
use crate::acceptance::judge::finding::Verdict;
use crate::acceptance::plan;

pub fn main() -> ExitCode {
    let written = output::to_stdout(|out| output::write_json(&plan::schema(), out));
    output::exit(written.map(|()| Verdict::Pass))
}
