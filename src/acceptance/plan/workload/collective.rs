//! The traffic patterns of collectives.

use serde::{Deserialize, Serialize};

use crate::acceptance::plan::Plan;
use crate::units::Rate;

/// A larger all-to-all is sampled.
const MOST_STEPS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Collective {
    /// Each node sends to the next, as in a ring all-reduce.
    Ring,
    /// Each node sends to each other in turn.
    AllToAll,
}

impl Collective {
    /// For each step, how many places on each of so many nodes sends.
    pub fn shifts(self, nodes: usize) -> Vec<usize> {
        let partners = nodes.saturating_sub(1);
        let steps = partners.min(if self == Self::Ring { 1 } else { MOST_STEPS });
        (0..steps).map(|step| 1 + step * partners / steps).collect()
    }

    /// The bus bandwidth that the plan asks for.
    pub fn expected(self, plan: &Plan) -> Option<&Rate> {
        let tests = plan.tests.as_ref()?;
        if self == Self::Ring { &tests.ring } else { &tests.all_to_all }.settings()?.expect.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_all_to_all_meets_every_partner_or_an_even_sample() {
        assert_eq!((Collective::Ring.shifts(9), Collective::Ring.shifts(1)), (vec![1], vec![]));
        assert_eq!(Collective::AllToAll.shifts(33), (1..33).collect::<Vec<_>>());
        assert_eq!(Collective::AllToAll.shifts(513), (1..513).step_by(16).collect::<Vec<_>>());
    }
}
