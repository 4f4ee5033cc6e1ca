//! The members of bonded RoCE ports. A bond stays up, and carries one flow at full rate, with all but one of them dead.

use super::{Cluster, Notes, Port, fail};
use crate::facts::{Bond, Interface};
use crate::finding::{Check, Finding};
use crate::tally::{commonest, grouped};
use crate::text::counted;

pub(super) fn check(cluster: &Cluster, notes: &mut Notes) {
    let bonded = cluster.ports().filter_map(|port| Some((port, port.facts.bond.as_ref()?)));
    for like in grouped(bonded.map(|(port, bond)| ((port.fabric.rail, port.device.card()), (port, bond)))).values() {
        let usual = commonest(like.iter().map(|(port, _)| port.facts.interfaces.len())).unwrap_or_default();
        for &(port, bond) in like {
            let members = &port.facts.interfaces;
            let findings = members.iter().filter_map(|member| faulty_member(port, bond, member));
            findings.for_each(|finding| notes.blame(port, finding));
            if members.len() < usual {
                let message =
                    format!("{} has {}; like ports have {usual}", bond.name, counted(members.len(), "member"));
                notes.blame(port, fail(Check::LinkState, message).advise("add the missing interface to the bond"));
            }
        }
    }
}

fn faulty_member(port: Port, bond: &Bond, member: &Interface) -> Option<Finding> {
    let subject = format!("{}, a member of {},", member.name, bond.name);
    if !member.has_link {
        let advice = "check that its switch and switch port are on, then reseat or swap its cable";
        return Some(fail(Check::LinkState, format!("{subject} has no link")).advise(advice));
    }
    if member.is_backup && bond.mode == "802.3ad" {
        let advice = "check LACP on its switch port, and that both switches act as one (MLAG)";
        return Some(
            fail(Check::LinkState, format!("{subject} has a link but is not in the aggregate")).advise(advice),
        );
    }
    let (speed, fastest) = member.speed.zip(port.facts.rate).filter(|(speed, fastest)| speed < fastest)?;
    Some(
        fail(Check::LinkSpeed, format!("{subject} trained at {speed}; its fastest member has {fastest}"))
            .advise("check speed, autonegotiation and FEC with ethtool and on the switch, then swap its cable"),
    )
}
