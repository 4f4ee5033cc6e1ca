//! Limits on locked memory, which pass small tests and then fail real jobs.

use super::{Cluster, Notes};
use crate::acceptance::judge::finding::{Bound, Code, Finding, Status};
use crate::acceptance::model::facts::Memlock;
use crate::units::Bytes;

/// MPI and NCCL register far more than the usual defaults of 64 KiB and 8 MiB.
const ENOUGH: Bytes = Bytes::mib(1024);

pub(super) fn check(cluster: &Cluster, notes: &mut Notes) {
    let mut least = None;
    for (_, name, facts) in cluster.reached().filter(|&(node, ..)| cluster.inventory.counts[node.index()].linked > 0) {
        let login = (facts.memlock, "a login", Code::MemlockLowForLogins);
        let slurm = (facts.slurmd_memlock, "slurmd, and so a Slurm job,", Code::MemlockLowForSlurm);
        for (limit, who, code) in [login, slurm] {
            least = least.into_iter().chain(limit).min();
            if let Some(low @ Memlock::Limited(bytes)) = limit.filter(|&limit| limit < Memlock::Limited(ENOUGH)) {
                let message =
                    format!("{who} may lock only {low} of memory; jobs need 1 GiB or more, or fail with ENOMEM");
                let finding = Finding::of(code, Status::Warn, message).on_node(name);
                notes.add(finding.with_numbers(bytes.0 as f64, Bound::AtLeast, ENOUGH.0 as f64, "B"));
            }
        }
    }
    match least {
        Some(Memlock::Unlimited) => notes.held(Code::MemlockHeld, "locked memory is unlimited"),
        Some(limit) => notes.held(Code::MemlockHeld, format!("at least {limit} may be locked")),
        None => {}
    }
}
