//! Takes from Slurm the plan's nodes that no job is using.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::process::Command;
use std::time::Duration;

use super::Setup;
use crate::acceptance::plan::Allocate;
use crate::hosts::hostset;
use crate::hosts::targets::{TargetError, slurm};

const HELD_FOR: Duration = Duration::from_secs(3600);
/// Slurm's scheduler may need a pass or two, even for idle nodes.
const WAIT_SECONDS: u32 = 60;
const INCOMPLETE: &str = "3";

/// Outside an allocation, gives the `salloc` that is to take this process's place. Inside one, or with no idle node
/// to ask for, moves the nodes that we do not hold to `setup.withheld`.
pub fn take(setup: &mut Setup) -> anyhow::Result<Option<Command>> {
    let Some(settings) = setup.criteria.plan.allocate.as_ref().filter(|_| setup.scenario.is_none()) else {
        return Ok(None);
    };
    let states = States::ask(settings)?;
    let held: HashSet<String> = match slurm::allocation() {
        Some(allocation) => hostset::expand(&allocation)?.into_iter().collect(),
        None => match states.salloc(settings, &setup.names)? {
            Some(salloc) => return Ok(Some(salloc)),
            None => HashSet::new(),
        },
    };
    let withheld = setup.names.extract_if(.., |name| !held.contains(name));
    setup.withheld = withheld.map(|name| (name.clone(), states.reason(&name))).collect();
    Ok(None)
}

/// The partitions in which `salloc` may find nodes.
#[derive(Clone, Copy)]
enum Partitions<'a> {
    Default,
    /// With commas between them.
    Named(&'a str),
    /// Options that we do not read, such as a reservation, may lead to any.
    Any,
}

impl<'a> Partitions<'a> {
    fn of(settings: &'a Allocate) -> Self {
        let is_steered = ["SALLOC_PARTITION", "SALLOC_RESERVATION"].iter().any(|name| std::env::var_os(name).is_some());
        match &settings.partition {
            Some(names) => Self::Named(names),
            None if is_steered || settings.options.iter().next().is_some() => Self::Any,
            None => Self::Default,
        }
    }

    /// sinfo marks the default partition with a star.
    fn include(self, partition: &str) -> bool {
        match self {
            Self::Default => partition.ends_with('*'),
            Self::Named(names) => names.split(',').any(|name| name == partition.trim_end_matches('*')),
            Self::Any => true,
        }
    }
}

/// The state of each node in the partitions.
struct States(BTreeMap<String, String>);

impl States {
    fn ask(settings: &Allocate) -> Result<Self, TargetError> {
        let listing = slurm::ask("sinfo", &["--Node", "--format=%N %P %T"])?;
        let states = Self::parse(&listing, Partitions::of(settings));
        if states.0.is_empty() {
            let partition = settings.partition.as_deref().unwrap_or("that is the default");
            return Err(TargetError::Invalid(format!("allocate: Slurm has no nodes in a partition {partition}")));
        }
        Ok(states)
    }

    fn parse(listing: &str, wanted: Partitions<'_>) -> Self {
        let row = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [node, partition, state] if wanted.include(partition) => Some((node.to_owned(), state.to_owned())),
            _ => None,
        };
        Self(listing.lines().filter_map(row).collect())
    }

    /// Only salloc knows whether a reservation is ours, or whether we fit in before a planned job. A flag rules a node
    /// out: `idle~` is powered down, and `idle*` does not answer.
    fn is_idle(&self, node: &str) -> bool {
        self.0.get(node).is_some_and(|state| ["idle", "reserved", "maint", "planned"].contains(&state.as_str()))
    }

    /// The `salloc` that runs this program again on the idle ones of `names`. `None` when there are none.
    fn salloc(&self, settings: &Allocate, names: &[String]) -> io::Result<Option<Command>> {
        let idle: HashSet<&String> = names.iter().filter(|name| self.is_idle(name)).collect();
        if idle.is_empty() {
            return Ok(None);
        }
        let minutes = settings.time.map_or(HELD_FOR, |time| time.0).as_secs().div_ceil(60).max(1);
        let mut salloc = Command::new("salloc");
        salloc.args(["--quiet", "--exclusive", "--no-kill", "--job-name=shakedown"]);
        salloc.args([format!("--immediate={WAIT_SECONDS}"), format!("--time={minutes}")]);
        // A range rather than a list, so that a job which has just taken one of them does not hold us up.
        salloc.arg(format!("--nodes=1-{}", idle.len()));
        let others = hostset::fold_for_slurm(self.0.keys().filter(|name| !idle.contains(name)));
        salloc.args((!others.is_empty()).then(|| format!("--exclude={others}")));
        salloc.args(settings.partition.iter().map(|partition| format!("--partition={partition}")));
        salloc.args(settings.options.iter()).arg(std::env::current_exe()?).args(std::env::args_os().skip(1));
        // Its own errors would exit with 1, which says that the fabric failed.
        salloc.env("SLURM_EXIT_ERROR", INCOMPLETE).env("SLURM_EXIT_IMMEDIATE", INCOMPLETE);
        Ok(Some(salloc))
    }

    fn reason(&self, node: &str) -> String {
        match self.0.get(node) {
            None => "not in the Slurm partition".to_owned(),
            Some(state) if state == "idle" => "not in the Slurm allocation".to_owned(),
            Some(state) => format!("{state} in Slurm"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plainly_idle_nodes_of_the_plan_are_asked_for() {
        let listing = "n1 all* idle\nn2 all* idle~\nn3 all* mixed\nn4 all* idle\nn5 all* idle\nn6 gpu idle\n";
        let names = ["n1", "n2", "n3", "n4", "n6"].map(String::from);
        let salloc = States::parse(listing, Partitions::Default).salloc(&Allocate::default(), &names).unwrap().unwrap();
        let has = |wanted: &str| salloc.get_args().any(|argument| argument == wanted);
        assert!(has("--exclusive") && has("--nodes=1-2") && has("--exclude=n[2-3,5]"), "{salloc:?}");
    }

    #[test]
    fn salloc_decides_on_reserved_nodes_and_gets_a_list_that_it_can_read() {
        let listing = "n1-ib a* reserved\nn2-ib b maint\nn3-ib b mixed\nn4-ib b maint*\n";
        let names = hostset::expand("n[1-4]-ib").unwrap();
        for partitions in [Partitions::Any, Partitions::Named("a,b")] {
            let salloc = States::parse(listing, partitions).salloc(&Allocate::default(), &names).unwrap().unwrap();
            let has = |wanted: &str| salloc.get_args().any(|argument| argument == wanted);
            assert!(has("--nodes=1-2") && has("--exclude=n3-ib,n4-ib"), "{salloc:?}");
        }
    }
}
