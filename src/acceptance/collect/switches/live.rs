//! Reads a live fabric: its cables, subnet managers, forwarding tables and switch counters.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use super::diags::{Agents, Diags, Shell};
use crate::acceptance::model::facts::Guid;
use crate::acceptance::record::switches::{Answer, CounterReading, Dump, Live, Managers, Printed, ToolError};
use crate::hosts::node::LocalPort;
use crate::os::interrupt;

/// The site's threshold file would hide small rises, and looking up service levels loads the subnet manager.
const ERROR_COUNTERS: [&str; 5] = ["ibqueryerrors", "--switch", "--skip-sl", "--threshold-file", "/dev/null"];
const DATA_COUNTERS: [&str; 4] = ["ibqueryerrors", "--switch", "--skip-sl", "--counters"];

/// How many entries one call of `dump_fts` prints, at 12 bytes each. This bounds the text that is held, but each call
/// sweeps the subnet again.
const ENTRIES_AT_ONCE: usize = 2_000_000;
/// A switch gives its table in blocks of this many LIDs.
const BLOCK: usize = 64;

#[derive(Clone, Copy)]
pub struct Patience {
    /// For one call of a tool.
    pub each: Duration,
    /// For all the calls before a run's traffic, and again for those after it.
    pub in_all: Duration,
}

impl Patience {
    /// Reading the tables or counters of a thousand switches takes minutes.
    pub const FULL: Self = Self { each: Duration::from_secs(600), in_all: Duration::MAX };
}

/// The tools of one machine, and the subnets that they reach.
pub struct Tools {
    diags: Diags,
    /// The port into each subnet, and how many switches are behind it. `None` leaves the choice to the tools.
    subnets: Vec<(Option<LocalPort>, usize)>,
    patience: Patience,
    /// What is left of `patience.in_all`.
    time_left: Duration,
    started: Instant,
}

/// One look with no traffic. With `watch`, the switches' error counters are read twice, that far apart.
pub fn inspect(shell: Shell, sudo: bool, ports: &[LocalPort], watch: Option<Duration>) -> Result<Live, ToolError> {
    let ports: Vec<_> = ports.iter().map(|port| (port.clone(), None)).collect();
    let (mut tools, mut live) = Tools::sweep(Diags { shell, sudo }, &ports, Patience::FULL, &mut ())?;
    live.managers = tools.managers(&mut ());
    if let Some(time) = watch {
        live.counters.push(tools.counters(false, &mut ()));
        let (started, is_worth_waiting) = (Instant::now(), live.counters[0].errors.is_ok());
        while is_worth_waiting && started.elapsed() < time && !interrupt::requested() {
            std::thread::sleep(time.saturating_sub(started.elapsed()).min(interrupt::CHECK_EVERY));
        }
        live.counters.extend(tools.read_counters_again(live.counters.clone().first(), &mut ()));
    }
    Ok(live)
}

impl Tools {
    /// Sweeps through each of `ports`, except those whose GUID an earlier sweep found.
    pub(super) fn sweep(
        diags: Diags,
        ports: &[(LocalPort, Option<Guid>)],
        patience: Patience,
        agents: &mut dyn Agents,
    ) -> Result<(Self, Live), ToolError> {
        let mut tools =
            Self { diags, subnets: Vec::new(), patience, time_left: patience.in_all, started: Instant::now() };
        let mut sweep = Printed::default();
        let ports = ports
            .iter()
            .map(|(port, guid)| (Some(port.clone()), *guid))
            .chain(ports.is_empty().then_some((None, None)));
        for (port, guid) in ports {
            if guid.is_none_or(|guid| !sweep.stdout.contains(&format!("({:x})", guid.0))) {
                let mut printed = tools.run(&["ibnetdiscover"], port.as_ref(), agents)?;
                // A login shell may print a greeting first.
                printed.stdout.drain(..printed.stdout.find("# Topology file").unwrap_or(0));
                tools.subnets.push((port, printed.stdout.matches("\nSwitch").count()));
                sweep.append(printed);
            }
        }
        let place = tools.diags.place().to_owned();
        Ok((tools, Live { place, sweep, managers: Vec::new(), tables: None, counters: Vec::new() }))
    }

    pub(super) fn managers(&mut self, agents: &mut dyn Agents) -> Vec<Managers> {
        let subnets = self.subnets.clone();
        let ask = |(port, _): (Option<LocalPort>, usize)| {
            let master = self.run(&["sminfo"], port.as_ref(), agents);
            let all = master.is_ok().then(|| self.run(&["saquery", "SMInfoRecord"], port.as_ref(), agents));
            Managers { master, all }
        };
        subnets.into_iter().map(ask).collect()
    }

    /// A few nodes' part of the tables is read much sooner than all of them.
    pub(super) fn tables(&mut self, lids: RangeInclusive<u16>, agents: &mut dyn Agents) -> Result<Dump, ToolError> {
        let mut dump = Dump::default();
        for (port, switches) in self.subnets.clone() {
            let at_once = (ENTRIES_AT_ONCE / switches.max(1) / BLOCK).max(1) * BLOCK;
            for first in lids.clone().map(usize::from).step_by(at_once) {
                // dump_fts leaves out the last LID if that starts a block.
                let [first, last] =
                    [first, (first + at_once).min(usize::from(*lids.end()) + 1)].map(|lid| lid.to_string());
                let printed = self.run(&["dump_fts", "--no_dests", &first, &last], port.as_ref(), agents)?;
                dump.tables.read(&printed.stdout);
                dump.stderr += &printed.stderr;
            }
        }
        Ok(dump)
    }

    pub(super) fn counters(&mut self, with_data: bool, agents: &mut dyn Agents) -> CounterReading {
        let errors = self.in_each_subnet(&ERROR_COUNTERS, agents);
        let at = self.started.elapsed();
        let data = (with_data && errors.is_ok()).then(|| self.in_each_subnet(&DATA_COUNTERS, agents));
        CounterReading { at, errors, data }
    }

    /// Reads those counters that could be read at first.
    pub fn read_counters_again(
        &mut self,
        first: Option<&CounterReading>,
        agents: &mut dyn Agents,
    ) -> Option<CounterReading> {
        let CounterReading { errors: Ok(_), data, .. } = first? else { return None };
        self.time_left = self.patience.in_all;
        Some(self.counters(matches!(data, Some(Ok(_))), agents))
    }

    fn in_each_subnet(&mut self, tool: &[&str], agents: &mut dyn Agents) -> Answer {
        let mut printed = Printed::default();
        for (port, _) in self.subnets.clone() {
            printed.append(self.run(tool, port.as_ref(), agents)?);
        }
        Ok(printed)
    }

    fn run(&mut self, tool: &[&str], port: Option<&LocalPort>, agents: &mut dyn Agents) -> Answer {
        let started = Instant::now();
        let answer = self.diags.run(tool, port, self.patience.each.min(self.time_left), agents);
        self.time_left = self.time_left.saturating_sub(started.elapsed());
        answer
    }
}
