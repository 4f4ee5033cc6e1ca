//! The subnet managers, from `sminfo` and `saquery SMInfoRecord`.

use itertools::Itertools;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::graph::Topology;
use crate::acceptance::model::facts::Guid;

/// The states of a subnet manager, by their number in SMInfo.
const STATES: [&str; 4] = ["inactive", "discovering", "standby", "master"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SubnetManager {
    /// The description of the adapter or switch that it runs on.
    pub on: String,
    pub guid: String,
    pub lid: u16,
    pub priority: u8,
    pub state: String,
}

impl SubnetManager {
    pub fn is_master(&self) -> bool {
        self.state == STATES[3]
    }
}

/// Reads the output of either tool, or of both. The master comes first.
pub fn parse(topology: &Topology, text: &str) -> Vec<SubnetManager> {
    let forms = [
        r"sm lid (\d+) sm guid (0x[[:xdigit:]]+),.* priority (\d+) state (\d)",
        r"(?s)LID\.+(\d+).*?GUID\.+(0x[[:xdigit:]]+).*?Priority\.+(\d+).*?SMState\.+(\d)",
    ];
    let forms = forms.map(|form| Regex::new(form).expect("the pattern is valid"));
    let managers = forms.iter().flat_map(|form| form.captures_iter(text)).filter_map(|found| {
        let guid = found[2].parse::<Guid>().ok()?;
        // Joined on the GUID: a LID can have moved since the sweep.
        let end = topology.cables().flat_map(|(_, cable)| cable.ends).find(|end| end.guid == guid);
        Some(SubnetManager {
            on: end.map_or(guid.to_string(), |end| topology[end.device].to_string()),
            guid: guid.to_string(),
            lid: found[1].parse().ok()?,
            priority: found[3].parse().ok()?,
            state: (*STATES.get(found[4].parse::<usize>().ok()?)?).to_owned(),
        })
    });
    managers.unique_by(|manager| manager.guid.clone()).sorted_by_key(|manager| !manager.is_master()).collect()
}

#[cfg(test)]
mod tests {
    use super::super::fat_tree::FatTree;
    use super::super::tests::parsed;
    use super::*;

    #[test]
    fn managers_are_placed_by_guid_with_the_master_first() {
        let tree = FatTree::two_tier(1, 0, 2);
        let record = |lid, guid: u64, state| {
            format!(
                "SMInfoRecord dump:\n\t\tRID\n\t\tLID.....{lid}\n\t\tSMInfo dump:\n\t\tGUID.....{guid:#018x}\n\
                 \t\tSM_Key.....0x0\n\t\tActCount.....161\n\t\tPriority.....5\n\t\tSMState.....{state}\n"
            )
        };
        let (host, switch) = (tree.guid("node002 mlx5_0"), tree.guid("leaf1"));
        let sminfo =
            format!("sminfo: sm lid 10 sm guid {switch:#x}, activity count 9 priority 5 state 3 SMINFO_MASTER\n");
        let topology = parsed(&tree);
        let managers = parse(&topology, &(record(3, host, 2) + &record(10, switch, 3) + &sminfo));
        let shown = managers.iter().map(|manager| format!("{} {} {}", manager.state, manager.on, manager.lid));
        assert_eq!(shown.collect_vec(), ["master leaf1 10", "standby node002 mlx5_0 3"]);
    }
}
