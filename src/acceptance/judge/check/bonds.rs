//! The members of bonded RoCE ports. Traffic tests miss a dead one, since one flow needs only one member.

use super::{Cluster, Notes, Port};
use crate::acceptance::judge::finding::{Bound, Code, Finding, Status};
use crate::acceptance::model::facts::{Bond, Interface};
use crate::stats::{commonest, grouped};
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
                let finding = Finding::of(Code::BondMemberMissing, Status::Fail, message);
                notes.blame(port, finding.with_numbers(members.len() as f64, Bound::AtLeast, usual as f64, "members"));
            }
        }
    }
}

fn faulty_member(port: Port, bond: &Bond, member: &Interface) -> Option<Finding> {
    let fault = |code, what: &str| {
        Finding::of(code, Status::Fail, format!("{}, a member of {}, {what}", member.name, bond.name))
            .about(&member.name)
    };
    if !member.has_link {
        return Some(fault(Code::BondMemberDown, "has no link"));
    }
    if member.is_backup && bond.mode == "802.3ad" {
        return Some(fault(Code::BondMemberUnused, "has a link but is not in the aggregate"));
    }
    let (speed, fastest) = member.speed.zip(port.facts.rate).filter(|(speed, fastest)| speed < fastest)?;
    let finding = fault(Code::BondMemberSlow, &format!("trained at {speed}; its fastest member has {fastest}"));
    Some(finding.with_numbers(speed.0, Bound::AtLeast, fastest.0, "Gb/s"))
}
