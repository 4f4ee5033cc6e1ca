//! Which cables between switches can fail a run.

use std::collections::HashSet;

use super::notes::Duty;
use crate::acceptance::model::topology::{CableId, Map, Ways};

#[derive(Default)]
pub struct Stake {
    /// A fault on one of these fails the run.
    pub judged: HashSet<CableId>,
    /// Every cable that traffic between the tested ports could take.
    pub possible: HashSet<CableId>,
}

impl Stake {
    pub fn of(map: &Map, ways: Ways, duty: Duty) -> Self {
        let judged = match duty {
            Duty::Required => map.trunks().into_iter().collect(),
            Duty::MostHosts => ways.possible.clone(),
            Duty::FewHosts => ways.routed,
        };
        Self { judged, possible: ways.possible }
    }

    pub fn is_nearby(&self, cable: CableId) -> bool {
        self.possible.contains(&cable) && !self.judged.contains(&cable)
    }
}
