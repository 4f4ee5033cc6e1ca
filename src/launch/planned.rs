//! A plan's `jobs` test: run each job on the given nodes, and judge how it ended and what it printed.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::lines::Lines;
use super::{Console, DEFAULT_GRACE, Failure, Launch, Outcome, Output, ProgramFile, Reach, environment};
use crate::check::job::{JobFigure, Readings};
use crate::check::masking::Mask;
use crate::finding::{Check, Finding, Status};
use crate::hostset;
use crate::pipe::Pipe;
use crate::placement::{self, Host};
use crate::plan;
use crate::protocol::launch::{End, Job, Program, Variables};
use crate::sys::interrupt;
use crate::text::printable;
use crate::transport::SshOptions;

/// Runs one job on `nodes`, from the plan's own `directory`.
pub fn run_job(job: &plan::Job, nodes: &[String], ssh: &SshOptions, directory: &Path) -> (Finding, Option<JobFigure>) {
    let about =
        |status, what: &str| Finding::new(Check::Command, status, printable(&format!("{}: {what}", job.name())));
    let (launch, mask) = match to_launch(job, nodes, ssh, directory) {
        Ok(both) => both,
        Err(reason) => return (about(Status::Inconclusive, &format!("not run: {reason}")), None),
    };
    let mut reader = Reader { readings: Readings::new(job), lines: Lines::default(), last_error: String::new() };
    let Outcome { failure, silent_nodes } = super::run(&launch, &mut reader);
    reader.lines.take_idle(Duration::ZERO).into_iter().for_each(|output| reader.read(&output));
    let Some(mut failure) = failure else {
        return reader.readings.judge(&launch.job.placement, |text| mask.apply(text));
    };
    if let Failure::Rank { end: End::Aborted { message, .. }, .. } = &mut failure {
        *message = mask.apply(message);
    }

    let mut what = failure.to_string().replace("\n  ", ", ");
    if !silent_nodes.is_empty() {
        what += &format!("; {} went silent", hostset::fold(&silent_nodes));
    }
    if !reader.last_error.is_empty() {
        what += &format!("; the last line on stderr was: {:.200}", mask.apply(&reader.last_error));
    }
    let (status, culprits) = blame(&failure, launch.job.placement.nodes.len());
    let finding = about(status, &what).advise("run it with `shakedown launch --label` to see all its output");
    (culprits.into_iter().fold(finding, Finding::on_node), None)
}

/// A rank that fails may only be the first to notice another node's fault, so its node is not a culprit.
fn blame(failure: &Failure, nodes: usize) -> (Status, Vec<&str>) {
    match failure {
        Failure::Interrupted { .. } | Failure::Lost { blameless: true, .. } => (Status::Inconclusive, Vec::new()),
        Failure::Unreachable(failures) => {
            let at_fault: Vec<_> =
                failures.iter().filter(|(_, why)| why.blames_host()).map(|(node, _)| node.as_str()).collect();
            (if at_fault.is_empty() { Status::Inconclusive } else { Status::Fail }, at_fault)
        }
        Failure::Refused(refusals) if refusals.len() < nodes => {
            (Status::Fail, refusals.iter().map(|(node, _)| node.as_str()).collect())
        }
        Failure::Lost { node, .. } => (Status::Fail, vec![node]),
        Failure::Refused(_) | Failure::Rank { .. } | Failure::Singletons { .. } | Failure::TimedOut(_) => {
            (Status::Fail, Vec::new())
        }
    }
}

fn to_launch(job: &plan::Job, nodes: &[String], ssh: &SshOptions, directory: &Path) -> Result<(Launch, Mask), String> {
    let (ranks, per_node) = (job.ranks.map(|count| count.0), job.ranks_per_node.map(|count| count.0));
    let hosts: Vec<_> = nodes.iter().map(Host::named).collect();
    let placement = placement::place(&hosts, placement::Request { ranks, per_node, ..Default::default() });
    let placement = placement.map_err(|error| error.to_string().split(';').next().unwrap_or_default().to_owned())?;

    let directory = std::path::absolute(directory.join(".")).map_err(|error| error.to_string())?;
    let (path, arguments) = (&job.run.0[0], &job.run.0[1..]);
    let here = if path.contains('/') { directory.join(path) } else { path.into() };
    let own: Variables = job.env.variables()?.iter().map(|(name, value)| (name.into(), value.into())).collect();
    let inherited = environment::forwarded();
    let mask = Mask::new(&own, &inherited);
    let program = Program {
        ranks: placement.size(),
        path: path.into(),
        arguments: arguments.iter().map(Into::into).collect(),
        variables: [inherited, own].concat(),
        withheld: Vec::new(),
        directory: job.directory.as_ref().map_or(directory.clone(), |chosen| directory.join(chosen)).into(),
    };
    let launch = Launch {
        reach: Reach::new(&placement.nodes, None, ssh.clone()),
        job: Arc::new(Job { placement, programs: vec![program], binding: None, pmix_library: None }),
        copies: job.copy.then(|| ProgramFile::read(here.as_os_str())).into_iter().collect::<Result<_, _>>()?,
        time_limit: Some(job.timeout()),
        grace: DEFAULT_GRACE,
        allow_singletons: false,
    };
    Ok((launch, mask))
}

/// Keeps only what the verdict needs, however much a job prints.
struct Reader<'a> {
    readings: Readings<'a>,
    lines: Lines,
    last_error: String,
}

impl Reader<'_> {
    fn read(&mut self, output: &Output) {
        for line in String::from_utf8_lossy(&output.bytes).lines() {
            self.readings.read(line);
            if output.pipe == Pipe::Stderr && line.contains(char::is_alphanumeric) {
                line.trim().clone_into(&mut self.last_error);
            }
        }
    }
}

impl Console for Reader<'_> {
    fn emit(&mut self, output: Output) {
        let whole = self.lines.complete(output);
        self.read(&whole);
    }

    /// The flag stays set, so that the rest of the run ends too.
    fn signal(&mut self) -> Option<i32> {
        interrupt::requested().then_some(libc::SIGINT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_node_is_blamed_unless_it_went_with_the_whole_fleet() {
        let lost = |blameless| Failure::Lost { node: "a".into(), reason: String::new(), blameless };
        assert_eq!(blame(&lost(false), 2), (Status::Fail, vec!["a"]));
        assert_eq!(blame(&lost(true), 2), (Status::Inconclusive, vec![]));
    }
}
