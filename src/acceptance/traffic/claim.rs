//! One run at a time measures on a node, whoever started it. Two would each read the other's traffic as a fault.
//!
//! A claim is an abstract socket name: any user can take it, it leaves no file, and it ends with its process.

use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use crate::acceptance::protocol::RunId;

pub struct Claim {
    _names: [Option<UnixDatagram>; 2],
}

struct Taken;

impl Claim {
    /// `None` while another run has the node. Containers may share their socket names, so `host` is part of them.
    pub fn take(host: &str, RunId(run): RunId) -> Option<Self> {
        // Where a plan has two names for one machine, the run's first agent there answers for both.
        let Ok(as_first) = bind(&format!("shakedown/{host}/{run:x}")) else {
            return Some(Self { _names: [None, None] });
        };
        Some(Self { _names: [as_first, bind(&format!("shakedown/{host}")).ok()?] })
    }
}

/// A node that allows no such names goes unguarded, rather than untested.
fn bind(name: &str) -> Result<Option<UnixDatagram>, Taken> {
    match SocketAddr::from_abstract_name(name).and_then(|address| UnixDatagram::bind_addr(&address)) {
        Err(error) if error.kind() == ErrorKind::AddrInUse => Err(Taken),
        bound => Ok(bound.ok()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_shuts_out_other_runs_on_that_host_alone() {
        let [host, other] = ["a", "b"].map(|name| format!("{name}{}", fastrand::u64(..)));
        let first = Claim::take(&host, RunId(1));
        assert!(first.is_some() && Claim::take(&host, RunId(2)).is_none());
        assert!(Claim::take(&host, RunId(1)).is_some() && Claim::take(&other, RunId(2)).is_some());
    }
}
