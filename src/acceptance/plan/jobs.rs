//! `tests.jobs`: parallel programs that run across all nodes, each with a figure and a mark.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::commands::Pattern;
use super::environment::Environment;
use super::{Count, is_default};
use crate::mpi::placement::{MAX_RANKS, MAX_RANKS_PER_NODE};
use crate::units::{Span, serde_as_text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a job such as {name: allreduce, run: osu_allreduce -m 8:8}")]
pub struct Job {
    /// What the report calls it. Left out, it is the program.
    #[serde(default, skip_serializing_if = "is_default")]
    name: Option<String>,
    /// The program and its arguments. No shell expands them.
    pub run: CommandLine,
    /// How many in all. Left out, every node gets `ranks_per_node`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ranks: Option<Count<{ MAX_RANKS as u64 }>>,
    /// Left out, `ranks` are spread evenly, or else each node gets one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ranks_per_node: Option<Count<{ MAX_RANKS_PER_NODE as u64 }>>,
    /// Variables for every rank. Reports hold only their names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: Environment,
    /// Where the ranks run. Left out, it is the plan's directory, which every node must then have.
    #[serde(default, skip_serializing_if = "is_default")]
    pub directory: Option<PathBuf>,
    /// Copy the program from the machine that runs the plan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub copy: bool,
    /// Left out, it is 10 min.
    #[serde(default, skip_serializing_if = "is_default")]
    timeout: Option<Span>,
    /// A number in the output, and its marks. Left out, the job only has to succeed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub figure: Option<Figure>,
    /// If it fails, run it again on groups of its nodes to find those to blame. Left out, it is true.
    #[serde(default, skip_serializing_if = "is_default")]
    search: Option<bool>,
}

impl Job {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.run.0[0])
    }

    pub fn pattern(&self) -> Option<&Capture> {
        self.figure.as_ref()?.pattern.as_ref()
    }

    pub fn searches(&self) -> bool {
        self.search.unwrap_or(true)
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.map_or(Duration::from_secs(600), |span| span.0)
    }
}

/// A number in the job's output. Marks are in whatever unit the program prints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = r"a figure such as {pattern: '^8\s+(\S+)', unit: us, at_most: 5}")]
pub struct Figure {
    /// A regular expression with one group, around the number. nccl-tests and OSU need none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pattern: Option<Capture>,
    /// Only shown, never converted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unit: String,
    /// The job fails below this, in the unit that it prints.
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_least: Option<Mark>,
    /// The job fails above this, in the unit that it prints.
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_most: Option<Mark>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Mark(pub f64);

impl TryFrom<f64> for Mark {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        Some(Self(number)).filter(|_| number.is_finite()).ok_or("a mark must be a finite number")
    }
}

/// A pattern with exactly one group.
#[derive(Clone, Debug, PartialEq)]
pub struct Capture(pub Pattern);

impl FromStr for Capture {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let one_group = Some(text.parse::<Pattern>()?).filter(|pattern| pattern.0.captures_len() == 2);
        one_group
            .map(Self)
            .ok_or_else(|| format!("\"{text}\" needs exactly one group, around the figure; write others as (?:...)"))
    }
}

impl fmt::Display for Capture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(Capture, "a regular expression");

/// A program and its arguments, split as a shell would and expanded by none. Never empty.
#[derive(Clone, Debug, PartialEq)]
pub struct CommandLine(pub Vec<String>);

impl FromStr for CommandLine {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let words = shlex::split(text).ok_or_else(|| format!("\"{text}\" has a quote that is never closed"))?;
        match words.first() {
            Some(program) if !program.is_empty() && !text.contains('\0') => Ok(Self(words)),
            _ => Err("a job needs a program to run".into()),
        }
    }
}

impl fmt::Display for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shlex::try_join(self.0.iter().map(String::as_str)).map_err(|_| fmt::Error)?)
    }
}

serde_as_text!(CommandLine, "a program and its arguments");

#[cfg(test)]
mod tests {
    use crate::acceptance::plan::Plan;

    fn parse(job: &str) -> Result<Plan, String> {
        Plan::parse(&format!("nodes: a\ntests:\n  jobs:\n    - {job}\n"), "plan").map_err(|error| error.to_string())
    }

    #[test]
    fn a_job_survives_being_stored() {
        let plan = parse(r#"{run: "app 'a b'", directory: /tmp, figure: {pattern: 'x (\S+)', at_least: 5}}"#).unwrap();
        assert_eq!(plan.tests.as_ref().unwrap().jobs[0].run.0, ["app", "a b"]);
        assert_eq!(serde_json::from_value::<Plan>(serde_json::to_value(&plan).unwrap()).unwrap(), plan);
    }

    #[test]
    fn a_stored_job_has_the_names_of_its_variables_and_not_their_values() {
        let plan = parse("{run: app, env: {KEY: 98765}}").unwrap();
        assert_eq!(plan.tests.as_ref().unwrap().jobs[0].env.variables().unwrap()["KEY"], "98765");
        let json = serde_json::to_string(&plan).unwrap();
        for text in [&json, &plan.to_yaml(), &format!("{plan:?}")] {
            assert!(text.contains("KEY") && !text.contains("98765"), "{text}");
        }
        let stored: Plan = serde_json::from_str(&json).unwrap();
        assert!(stored.tests.unwrap().jobs[0].env.variables().unwrap_err().contains("KEY"));
    }

    #[test]
    fn a_job_that_could_judge_nothing_is_refused() {
        for (job, message) in [
            ("{run: ' '}", "a job needs a program"),
            (r#"{run: "app 'x"}"#, "never closed"),
            ("{run: app, ranks: 0}", "out of range"),
            ("{run: app, figure: {pattern: x}}", "exactly one group"),
            ("{run: app, figure: {pattern: (x), at_most: .nan}}", "finite"),
            ("{run: app, figure: {pattern: (x), at_most: }}", "at_most"),
        ] {
            let error = parse(job).unwrap_err();
            assert!(error.contains(message), "{job}: {error}");
        }
    }
}
