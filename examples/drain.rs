//! Runs a plan, and prints the Slurm commands that would take its culprits out of service, and why.
//!
//! `cargo run --example drain -- testplans/demo.yaml`

use std::path::PathBuf;
use std::process::ExitCode;

use shakedown::{Status, Verdict};

fn main() -> ExitCode {
    if let Some(code) = shakedown::serve_if_agent() {
        return code;
    }
    let Some(plan) = std::env::args_os().nth(1).map(PathBuf::from) else {
        eprintln!("usage: drain PLAN");
        return ExitCode::from(2);
    };
    let report = match shakedown::run(&plan) {
        Ok(report) => report,
        Err(error) => {
            eprintln!("{error}");
            return ExitCode::from(2);
        }
    };
    if report.simulated {
        println!("# SIMULATED");
    }
    for finding in report.findings.iter().filter(|finding| finding.status == Status::Fail || finding.waived) {
        // The text may come from a node, so it is kept to one line.
        println!("# {}: {}", finding.check, finding.message.replace(char::is_control, " "));
        if finding.waived {
            continue;
        }
        println!("# Try: {}", finding.advice.replace(char::is_control, " "));
        for node in &finding.nodes {
            let node = shlex::try_quote(node).unwrap_or_default();
            println!("scontrol update nodename={node} state=drain reason=shakedown:{}", finding.check);
        }
    }
    if report.verdict == Verdict::Pass { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
