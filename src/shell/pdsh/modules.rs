//! What pdsh's `-a`, `-g`, `-X` and `-i` mean under each of its modules.

use std::collections::{HashMap, HashSet};
use std::env;
use std::path::{Path, PathBuf};

use anyhow::bail;
use itertools::Itertools;

use super::flags::SelectFlags;
use super::variable;
use crate::hosts::hostset::sorted_set;
use crate::hosts::targets::genders::{self, Genders};
use crate::hosts::targets::hostfile::HostFiles;
use crate::hosts::targets::netgroup;
use crate::output::complain;

pub const MODULES: [(&str, &str); 5] = [
    ("genders", "target nodes by their attributes in a genders file"),
    ("dshgroup", "target nodes listed in dsh group files"),
    ("netgroup", "target nodes by netgroup"),
    ("machines", "target every node listed in a machines file"),
    ("slurm", "target nodes by Slurm job, partition or feature"),
];

const MACHINES_FILES: [&str; 2] = ["/etc/pdsh/machines", "/etc/machines"];

#[derive(Clone, Copy, PartialEq)]
enum GroupModule {
    Genders,
    Dshgroup,
    Netgroup,
}

pub struct Modules<'a> {
    flags: &'a SelectFlags,
    group_module: GroupModule,
    /// The file that `-a` reads in place of genders.
    machines: Option<&'static Path>,
    pub genders: Genders,
    canonical_names: HashMap<String, String>,
}

impl<'a> Modules<'a> {
    /// Unless `-M` says otherwise, genders has every letter wherever there is a genders file.
    pub fn load(flags: &'a SelectFlags, speaker: &str) -> anyhow::Result<Self> {
        let preferred = flags.modules.clone().or(variable("PDSH_MISC_MODULES")).unwrap_or_default();
        let first_of = |names: &[&'static str]| {
            preferred.split(',').find_map(|name| names.iter().copied().find(|&known| known == name.trim()))
        };
        let path = genders::path(flags.genders_file.as_deref());
        let has_genders = flags.genders_file.is_some() || variable("PDSH_GENDERS_FILE").is_some() || path.exists();
        let group_module = match first_of(&["genders", "dshgroup", "netgroup"]) {
            Some("netgroup") => GroupModule::Netgroup,
            Some("dshgroup") => GroupModule::Dshgroup,
            None if !has_genders => GroupModule::Dshgroup,
            _ => GroupModule::Genders,
        };
        let machines = MACHINES_FILES.map(Path::new).into_iter().find(|file| file.exists());
        let machines = match first_of(&["genders", "machines"]) {
            Some("machines") => machines.or(Some(Path::new(MACHINES_FILES[0]))),
            chosen => machines.filter(|_| chosen.is_none() && !has_genders),
        };
        let needs_genders = flags.genders_file.is_some()
            || flags.swap_names
            || flags.all_without_skipping
            || (flags.all && machines.is_none())
            || (group_module == GroupModule::Genders && flags.groups.len() + flags.removed_groups.len() > 0);
        let genders = match Genders::load(&path) {
            Ok(genders) => genders,
            Err(error) if needs_genders => return Err(error.into()),
            Err(error) => {
                path.exists().then(|| complain(speaker, error));
                Genders::default()
            }
        };
        let alternates = genders.nodes().filter_map(|node| Some((genders.value(node, "altname")?.into(), node.into())));
        Ok(Self { flags, group_module, machines, canonical_names: alternates.collect(), genders })
    }

    /// The hosts of `-a`, `-A` or `-g`, if one was given, and whether genders chose them.
    pub fn selection(&self, files: &mut HostFiles) -> anyhow::Result<Option<(Vec<String>, bool)>> {
        Ok(Some(match self.machines {
            _ if self.flags.all_without_skipping => (self.genders.nodes().map_into().collect(), true),
            Some(machines) if self.flags.all => (files.read(machines)?, false),
            None if self.flags.all => (self.genders.query("~pdsh_all_skip")?.into_iter().map_into().collect(), true),
            _ if self.flags.groups.is_empty() => return Ok(None),
            _ => (self.members(&self.flags.groups, files)?, self.group_module == GroupModule::Genders),
        }))
    }

    /// The hosts of `-g`, to which those of `-w` are narrowed.
    pub fn filter(&self, files: &mut HostFiles) -> anyhow::Result<Option<HashSet<String>>> {
        match self.group_module {
            _ if self.flags.groups.is_empty() => Ok(None),
            GroupModule::Genders => Ok(Some(self.members(&self.flags.groups, files)?.into_iter().collect())),
            _ => bail!("-g cannot be combined with -w, except for genders queries"),
        }
    }

    /// Sorted, each once.
    pub fn members(&self, groups: &[String], files: &mut HostFiles) -> anyhow::Result<Vec<String>> {
        let mut members = Vec::new();
        for group in groups.iter().map(|group| group.trim()).filter(|group| !group.is_empty()) {
            match self.group_module {
                GroupModule::Genders => members.extend(self.genders.query(group)?.into_iter().map_into::<String>()),
                GroupModule::Dshgroup => members.extend(files.read_along(group, &dshgroup_path())?),
                GroupModule::Netgroup => members.extend(netgroup::hosts(group)?),
            }
        }
        Ok(sorted_set(members))
    }

    pub fn canonical<'n>(&'n self, name: &'n str) -> &'n str {
        self.canonical_names.get(name).map_or(name, String::as_str)
    }

    /// The alternate name for a canonical one, and the other way round.
    pub fn other_name<'n>(&'n self, name: &'n str) -> &'n str {
        self.genders.value(name, "altname").filter(|other| !other.is_empty()).unwrap_or(self.canonical(name))
    }
}

fn dshgroup_path() -> Vec<PathBuf> {
    let shared = variable("DSHGROUP_PATH").unwrap_or("/etc/dsh/group".into());
    env::home_dir().map(|home| home.join(".dsh/group")).into_iter().chain(env::split_paths(&shared)).collect()
}
