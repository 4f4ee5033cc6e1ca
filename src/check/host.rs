//! Limits on locked memory, which pass small tests and then fail real jobs.

use super::{Cluster, Notes, warn};
use crate::facts::Memlock;
use crate::finding::Check;
use crate::units::Bytes;

/// MPI and NCCL register far more than the usual defaults of 64 KiB and 8 MiB.
const ENOUGH: Memlock = Memlock::Limited(Bytes::mib(1024));

pub(super) fn check(cluster: &Cluster, notes: &mut Notes) {
    let mut least = None;
    for (_, name, facts) in cluster.reached().filter(|&(node, ..)| cluster.inventory.counts[node.index()].linked > 0) {
        let limits = [
            (
                facts.memlock,
                "a login",
                "set `* - memlock unlimited` in /etc/security/limits.conf, and check that sshd has UsePAM yes",
            ),
            (
                facts.slurmd_memlock,
                "slurmd, and so a Slurm job,",
                "set LimitMEMLOCK=infinity in slurmd's systemd unit, which ignores limits.conf, and restart it",
            ),
        ];
        for (limit, who, advice) in limits.into_iter().filter_map(|(limit, who, advice)| Some((limit?, who, advice))) {
            least = Some(limit.min(least.unwrap_or(limit)));
            if limit < ENOUGH {
                let message =
                    format!("{who} may lock only {limit} of memory; jobs need 1 GiB or more, or fail with ENOMEM");
                notes.add(warn(Check::Memlock, message).advise(advice).on_node(name));
            }
        }
    }
    match least {
        Some(Memlock::Unlimited) => notes.held(Check::Memlock, "locked memory is unlimited"),
        Some(limit) => notes.held(Check::Memlock, format!("at least {limit} may be locked")),
        None => {}
    }
}
