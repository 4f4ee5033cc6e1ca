//! The site's own commands and jobs.

use itertools::Itertools;

use super::Run;
use crate::acceptance::model::Cluster;
use crate::acceptance::record::Observation;
use crate::acceptance::run::event::Event;
use crate::acceptance::run::job::run_job;
use crate::os::interrupt;

impl Run<'_> {
    pub(super) fn run_commands(&mut self) {
        if !self.session.runs_programs {
            return self.note(Observation::NoPrograms);
        }
        for command in self.setup.criteria.plan.tests.iter().flat_map(|tests| &tests.commands) {
            (self.listener)(Event::Doing(command.name()));
            let results = self.session.run_command(&command.run, command.timeout());
            if interrupt::requested() {
                // Those that had answered need not be the majority.
                break;
            }
            self.note(Observation::Command(command.run.clone(), results));
        }
    }

    pub(super) fn run_jobs(&mut self, cluster: &Cluster) {
        let setup = self.setup;
        let nodes = self.session.present().map(|node| setup.names[node.index()].clone()).collect_vec();
        let jobs = setup.criteria.plan.tests.iter().flat_map(|tests| &tests.jobs);
        let can_run = self.session.runs_programs && !nodes.is_empty();
        for job in jobs.take_while(|_| can_run && !interrupt::requested()) {
            (self.listener)(Event::Doing(job.name()));
            self.session.release_gpus();
            let ending = run_job(job, &nodes, &setup.ssh, &setup.directory, &|| false);
            self.note(Observation::Job(job.name().to_owned(), ending.clone()));
            self.search(cluster, job, &nodes, &ending);
        }
    }
}
