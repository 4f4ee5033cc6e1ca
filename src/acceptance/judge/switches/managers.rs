//! A subnet has one master subnet manager.

use itertools::Itertools;

use crate::acceptance::judge::finding::{Bound, Code, Finding, Observed, Status};
use crate::acceptance::model::topology::Topology;
use crate::acceptance::model::topology::managers::SubnetManager;

/// `None` stands for a capture, in which only the LIDs tell whether a manager has been there.
pub fn judge(topology: &Topology, managers: Option<&[SubnetManager]>) -> Option<Finding> {
    let Some(managers) = managers else {
        let has_lids = topology.cables().flat_map(|(_, cable)| cable.ends).any(|end| end.lid != 0);
        let message = "no port in the capture has a LID, so no subnet manager had configured the fabric";
        return (!has_lids).then(|| Finding::of(Code::ManagerAbsent, Status::Warn, message));
    };
    let masters = managers.iter().filter(|manager| manager.is_master()).map(|master| &master.on).collect_vec();
    let places = masters.iter().join(" and ");
    let (code, status, message) = match masters.len() {
        0 => (Code::ManagerAbsent, Status::Fail, "no master subnet manager answered".to_owned()),
        1 => (Code::ManagerFound, Status::Pass, format!("the master subnet manager runs on {places}")),
        _ => (Code::ManagerContested, Status::Fail, format!("subnet managers on {places} each claim to be master")),
    };
    let count = |masters: usize| Observed::number(masters as f64, "masters");
    Some(Finding::of(code, status, message).seeing(count(masters.len())).expecting(count(1).bound(Bound::Equal)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_single_master_passes() {
        let status = |states: [&str; 2]| {
            let manager = |state: &str| SubnetManager {
                on: "n1".into(),
                guid: "0x1".into(),
                lid: 1,
                priority: 5,
                state: state.into(),
            };
            judge(&Topology::default(), Some(&states.map(manager))).unwrap().status
        };
        assert_eq!(status(["master", "standby"]), Status::Pass);
        assert_eq!(status(["standby", "standby"]), Status::Fail);
        assert_eq!(status(["master", "master"]), Status::Fail);
    }
}
