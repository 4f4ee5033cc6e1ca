//! Reruns a job that failed on the groups of nodes that the judge asks for, side by side.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::event::Event;
use super::job::{as_placed, run_job};
use super::{Run, Setup};
use crate::acceptance::judge::jobs::Hunt;
use crate::acceptance::model::Cluster;
use crate::acceptance::plan::Job;
use crate::acceptance::record::{JobEnding, JobGroup, Observation};
use crate::os::{interrupt, lock};

/// Each takes a thread and its own logins.
const MOST_AT_ONCE: usize = 256;
/// Once half of its like have succeeded, a group may take this many times as long, and at least `LEAST_GRACE` more.
const MOST_TIMES: u32 = 4;
const LEAST_GRACE: Duration = Duration::from_secs(20);

impl Run<'_> {
    /// `ending` is that of the job on `nodes`.
    pub(super) fn search(&mut self, cluster: &Cluster, job: &Job, nodes: &[String], ending: &JobEnding) {
        let Some((job, nodes)) = as_placed(job, nodes).filter(|(job, nodes)| job.searches() && nodes.len() > 1) else {
            return;
        };
        let Some(mut hunt) = Hunt::open(&job, ending, &nodes, cluster) else { return };
        self.note(Observation::JobSearch(nodes.clone()));
        for step in 1.. {
            let kinds = hunt.next_groups();
            if kinds.is_empty() || interrupt::requested() {
                break;
            }
            (self.listener)(Event::Doing(&format!("{}: finding the nodes to blame, step {step}", job.name())));
            let waves = kinds.iter().flat_map(|groups| groups.chunks(MOST_AT_ONCE));
            let groups = waves.flat_map(|groups| side_by_side(self.setup, &job, groups)).collect_vec();
            hunt.learn(&groups);
            self.note(Observation::JobGroups(groups));
        }
        let culprits = hunt.culprits();
        if !culprits.is_empty() && !interrupt::requested() {
            (self.listener)(Event::Doing(&format!("{}: without the nodes to blame", job.name())));
            let rest = nodes.iter().filter(|node| !culprits.contains(node)).cloned().collect_vec();
            let ending = run_job(&job, &rest, &self.setup.ssh, &self.setup.directory, &|| false);
            self.note(Observation::JobWithoutCulprits(ending));
        }
    }
}

/// A group that hangs is not waited for until the job's own timeout, which would make each step that long.
fn side_by_side(setup: &Setup, job: &Job, groups: &[Vec<String>]) -> Vec<JobGroup> {
    let (start, took) = (Instant::now(), Mutex::new(Vec::<Duration>::new()));
    let is_overdue = || {
        let usual = lock(&took).get((groups.len() - 1) / 2).copied();
        usual.is_some_and(|usual| start.elapsed() > (usual * MOST_TIMES).max(usual + LEAST_GRACE))
    };
    let (ssh, directory) = (&setup.ssh, &setup.directory);
    let run = |nodes: &[String]| {
        let ending = run_job(job, nodes, ssh, directory, &is_overdue);
        lock(&took).extend(matches!(ending, JobEnding::Succeeded { .. }).then(|| start.elapsed()));
        ending
    };
    thread::scope(|scope| {
        let threads =
            groups.iter().map(|nodes| thread::Builder::new().spawn_scoped(scope, || run(nodes))).collect_vec();
        let ended = |(nodes, thread): (&Vec<String>, std::io::Result<thread::ScopedJoinHandle<'_, _>>)| {
            let ending = match thread {
                Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                Err(error) => JobEnding::Inconclusive(format!("not run: {error}")),
            };
            JobGroup { nodes: nodes.clone(), ending }
        };
        groups.iter().zip(threads).map(ended).collect()
    })
}
