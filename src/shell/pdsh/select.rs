//! From pdsh's selection flags and variables to its targets: additions first, then removals, then renaming.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::bail;
use itertools::Itertools;
use regex::Regex;

use super::flags::SelectFlags;
use super::items::{self, Item};
use super::modules::Modules;
use super::route::{Target, Transport};
use super::variable;
use crate::hosts::hostset::{self, HostlistError, MAX_NAMES, Steps, natural_cmp};
use crate::hosts::targets::hostfile::{Dialect, HostFiles};
use crate::hosts::targets::slurm;
use crate::output::complain;

struct Selection<'a> {
    flags: &'a SelectFlags,
    speaker: &'a str,
    modules: Modules<'a>,
    files: HostFiles,
    /// `None` until something has supplied hosts, even if it supplied none.
    targets: Option<Vec<Target>>,
    /// Canonical names, each with the users that it was removed for. `None` is any user.
    removed: HashMap<String, Vec<Option<String>>>,
    /// Each with whether a target has to match it, or must not.
    patterns: Vec<(Regex, bool)>,
}

/// At least one target, in order and with repeats.
pub fn targets(flags: &SelectFlags, speaker: &str) -> anyhow::Result<Vec<Target>> {
    let (modules, files) = (Modules::load(flags, speaker)?, HostFiles::new(Dialect::Pdsh));
    let mut selection =
        Selection { flags, speaker, modules, files, targets: None, removed: HashMap::new(), patterns: Vec::new() };
    for (list, removing) in
        flags.add.iter().map(|list| (list, false)).chain(flags.remove.iter().map(|list| (list, true)))
    {
        for item in items::parse(list) {
            let (marked, item) = item?;
            selection.apply(item, removing || marked)?;
        }
    }
    let by_genders = selection.add_from_modules()?;
    selection.add_from_slurm()?;
    selection.add_from_environment()?;
    selection.finish(by_genders)
}

/// The name up to its first dot, unless that would hide which host is meant.
pub fn labels(targets: &[Target], keep_domains: bool) -> Vec<String> {
    fn short(name: &str) -> &str {
        name.split('.').next().filter(|_| !name.starts_with(|c: char| c.is_ascii_digit())).unwrap_or(name)
    }
    let names: HashSet<&str> = targets.iter().map(|target| target.name.as_str()).collect();
    let one_domain = names.iter().filter_map(|name| name.split_once('.')).map(|(_, domain)| domain).all_equal();
    let shorten = !keep_domains && one_domain && names.iter().map(|name| short(name)).all_unique();
    targets.iter().map(|target| if shorten { short(&target.name) } else { &target.name }.to_owned()).collect()
}

impl Selection<'_> {
    fn apply(&mut self, item: Item, removing: bool) -> anyhow::Result<()> {
        let (transport, user, names) = match item {
            Item::Pattern(pattern) => {
                self.patterns.push((pattern, !removing));
                return Ok(());
            }
            Item::File(path) => (None, None, self.files.read(Path::new(path))?),
            Item::Hosts { transport, user, list } => {
                (transport, user, hostset::expand_with(list, Steps::Refused, MAX_NAMES)?)
            }
        };
        if removing { self.remove(&names, user) } else { self.add(names, transport, user) }
    }

    fn add(&mut self, names: Vec<String>, transport: Option<Transport>, user: Option<&str>) -> anyhow::Result<()> {
        let targets = self.targets.get_or_insert_default();
        if targets.len() + names.len() > MAX_NAMES {
            return Err(HostlistError::TooMany.into());
        }
        targets.extend(names.into_iter().map(|name| Target { name, transport, user: user.map(str::to_owned) }));
        Ok(())
    }

    fn remove(&mut self, names: &[String], user: Option<&str>) -> anyhow::Result<()> {
        for name in names {
            self.removed.entry(self.modules.canonical(name).to_owned()).or_default().push(user.map(str::to_owned));
        }
        if self.removed.len() > MAX_NAMES { Err(HostlistError::TooMany.into()) } else { Ok(()) }
    }

    /// Returns whether genders chose the hosts.
    fn add_from_modules(&mut self) -> anyhow::Result<bool> {
        let mut unwanted = self.modules.members(&self.flags.removed_groups, &mut self.files)?;
        if self.flags.all {
            unwanted.extend(self.modules.genders.query("pdsh_all_skip")?.into_iter().map_into());
        }
        self.remove(&unwanted, None)?;
        let Some(targets) = &mut self.targets else {
            let Some((names, by_genders)) = self.modules.selection(&mut self.files)? else { return Ok(false) };
            return self.add(names, None, None).map(|()| by_genders);
        };
        if let Some(wanted) = self.modules.filter(&mut self.files)? {
            targets.retain(|target| wanted.contains(self.modules.canonical(&target.name)));
            targets.sort_by(|a, b| natural_cmp(&a.name, &b.name));
            targets.dedup();
        }
        Ok(false)
    }

    fn add_from_slurm(&mut self) -> anyhow::Result<()> {
        let SelectFlags { jobs, partitions, .. } = self.flags;
        if jobs.is_empty() && partitions.is_empty() {
            return Ok(());
        }
        let mut names = if jobs.is_empty() { Vec::new() } else { slurm::jobs(jobs)? };
        for partition in partitions {
            let members = slurm::partition(partition)?;
            if members.is_empty() {
                complain(self.speaker, format_args!("Warning - Slurm has no partition called {partition}"));
            }
            names.extend(members);
        }
        self.add(hostset::sorted_set(names), None, None)
    }

    fn add_from_environment(&mut self) -> anyhow::Result<()> {
        if self.targets.is_some() {
            return Ok(());
        }
        let pbs_nodes = variable("PBS_JOBID").and(variable("PBS_NODEFILE"));
        let names = match (variable("SLURM_JOBID").or(variable("SLURM_JOB_ID")), pbs_nodes, variable("WCOLL")) {
            // SLURM_JOB_NODELIST is not used, because people set the id by hand to aim at another job.
            (Some(job), ..) => slurm::jobs(&[job])?,
            (_, Some(file), _) => self.files.read(Path::new(&file))?.into_iter().unique().collect(),
            (.., Some(file)) => self.files.read(Path::new(&file))?,
            _ => Vec::new(),
        };
        self.add(names, None, None)
    }

    fn finish(mut self, by_genders: bool) -> anyhow::Result<Vec<Target>> {
        for warning in self.files.unclear_includes.iter().chain(&self.files.repeated_includes) {
            complain(self.speaker, format_args!("warning: {warning}"));
        }
        let mut targets = self.targets.take().unwrap_or_default();
        if !self.flags.features.is_empty() {
            let featured: HashSet<String> = slurm::with_features(&self.flags.features)?.into_iter().collect();
            targets.retain(|target| featured.contains(&target.name));
        }
        targets.retain(|target| self.keeps(target));
        for target in &mut targets {
            self.route_by_genders(target)?;
            if by_genders != self.flags.swap_names {
                target.name = self.modules.other_name(&target.name).to_owned();
            }
            hostset::check_harmless(&target.name)?;
        }
        if targets.is_empty() { bail!("no remote hosts specified") } else { Ok(targets) }
    }

    fn keeps(&self, target: &Target) -> bool {
        let covers = |user: &Option<String>| user.is_none() || target.user.is_none() || *user == target.user;
        !self.removed.get(self.modules.canonical(&target.name)).is_some_and(|users| users.iter().any(covers))
            && self.patterns.iter().all(|(pattern, wanted)| pattern.is_match(&target.name) == *wanted)
    }

    /// Applies `pdsh_rcmd_type=[user@]type`, where `-w` has not said otherwise.
    fn route_by_genders(&self, target: &mut Target) -> anyhow::Result<()> {
        let value = self.modules.genders.value(self.modules.canonical(&target.name), "pdsh_rcmd_type");
        let Some(value) = value.filter(|_| target.transport.is_none()) else { return Ok(()) };
        let (user, transport) =
            value.rsplit_once('@').map_or((None, value), |(user, transport)| (Some(user), transport));
        target.transport = Some(transport.parse()?);
        target.user = target.user.take().or(user.map(str::to_owned));
        Ok(())
    }
}
