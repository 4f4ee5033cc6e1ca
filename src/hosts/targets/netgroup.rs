//! Hosts by netgroup, from whichever name service the system uses.

use std::process::Command;

use super::{TargetError, upcall};

pub fn hosts(group: &str) -> Result<Vec<String>, TargetError> {
    let entry = upcall::output(Command::new("getent").args(["--", "netgroup", group]));
    Ok(hosts_in(&entry.map_err(|_| TargetError::Invalid(format!("no netgroup called {group}")))?))
}

/// Members are written `(host,user,domain)`, where a blank or a dash is no host.
fn hosts_in(entry: &str) -> Vec<String> {
    let hosts = entry.split('(').skip(1).filter_map(|member| member.split(',').next()).map(str::trim);
    hosts.filter(|host| !matches!(*host, "" | "-")).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_hosts_of_members_count() {
        assert_eq!(hosts_in("rack1   (n1,,) ( ,alice,) (-,bob,) (n2,-,lab)\n"), ["n1", "n2"]);
    }
}
