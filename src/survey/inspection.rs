//! One look at a fabric, with no traffic: what `shakedown fabric` does.

use std::time::{Duration, Instant};

use super::diags::{Diags, ToolError};
use super::live::Live;
use crate::finding::{Check, Finding, Status};
use crate::node::LocalPort;
use crate::sys::interrupt;
use crate::topology::{self, CableList, Capture, Summary, Topology, managers};
use crate::units::Link;

/// What the fabric is held to, besides itself.
pub struct Standard {
    pub link: Option<Link>,
    pub cables: Option<CableList>,
}

pub struct Inspection {
    /// `None` when the fabric could not be read.
    pub summary: Option<Summary>,
    pub findings: Vec<Finding>,
}

impl Inspection {
    pub fn of_capture(capture: &Capture, standard: &Standard) -> Self {
        let mut findings = topology::judge(capture, standard.link, standard.cables.as_ref(), |_| true);
        findings.extend(managers::judge(&capture.topology, None).filter(|_| capture.is_whole));
        Self { summary: Some(Summary::of(&capture.topology, &[])), findings }
    }

    /// With `watch`, the switches' error counters are read twice, that far apart.
    pub fn live(diags: Diags, ports: &[LocalPort], standard: &Standard, watch: Option<Duration>) -> Self {
        let ports: Vec<_> = ports.iter().map(|port| (port.clone(), None)).collect();
        let (live, capture) = match Live::discover(diags, &ports) {
            Ok(found) => found,
            Err(error) => {
                return Self { summary: None, findings: vec![error.finding(Check::FabricLink, Status::Inconclusive)] };
            }
        };
        let (managers, mut findings) = live.managers(&capture.topology);
        findings.extend(topology::judge(&capture, standard.link, standard.cables.as_ref(), |_| true));
        match watch.map(|time| watch_counters(&live, &capture.topology, time)) {
            Some(Ok(rises)) => findings.extend(rises),
            Some(Err(error)) => findings.push(error.finding(Check::Counters, Status::Inconclusive)),
            None => {}
        }
        if interrupt::requested() {
            findings.push(Finding::new(Check::FabricLink, Status::Inconclusive, "interrupted"));
        }
        Self { summary: Some(Summary::of(&capture.topology, &managers)), findings }
    }
}

fn watch_counters(live: &Live, topology: &Topology, time: Duration) -> Result<Vec<Finding>, ToolError> {
    let before = live.counters(false)?;
    let started = Instant::now();
    while let Some(left) = time.checked_sub(started.elapsed()).filter(|_| !interrupt::requested()) {
        std::thread::sleep(left.min(interrupt::CHECK_EVERY));
    }
    Ok(live.counters(false)?.judge_since(&before, topology, |_| true).into_iter().map(|(_, finding)| finding).collect())
}
