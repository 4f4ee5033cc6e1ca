//! `gpu`: try the driver on each of this machine's GPUs.

use std::process::ExitCode;

use super::output;
use crate::acceptance::judge::finding::Verdict;
use crate::acceptance::report::findings;
use crate::acceptance::traffic::gpu::{self, Status};
use crate::text::{counted, printable};

pub fn main() -> ExitCode {
    let ((gpus, reasons), mut statuses) = (gpu::find_all(), Vec::new());
    let written = output::to_stdout(|out| {
        if gpus.is_empty() {
            writeln!(out, "{}", printable(&reasons.join("; ")))?;
        }
        for name in &gpus {
            writeln!(out, "GPU {}", printable(&name.address))?;
            out.flush()?;
            for (what, gpu::Step { status, remark }) in gpu::rehearse(name) {
                let line = format!("  {:<4}  {what:<22}  {}", status.to_string(), printable(&remark));
                writeln!(out, "{}", line.trim_end())?;
                statuses.push(status);
            }
        }
        Ok(())
    });
    let verdict = match statuses.into_iter().min() {
        Some(Status::Fail) => Verdict::Fail,
        Some(Status::Warn | Status::Pass) => Verdict::Pass,
        Some(Status::Skip) | None => Verdict::Incomplete,
    };
    let summary = format!("{} on {}\n", findings::verdict(verdict, output::look()), counted(gpus.len(), "GPU"));
    output::exit(written.and_then(|()| output::print(&summary)).map(|()| verdict))
}
