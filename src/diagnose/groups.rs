//! Groups of ports that are fast inside and slow between them, as behind a slow uplink.

use std::collections::{BTreeMap, HashSet};

use itertools::{Itertools, iproduct};

use super::{Cause, Diagnosis};
use crate::evidence::{EndId, Entry, Flow, Score};
use crate::graph::Components;
use crate::tally::grouped;

/// Slow flows down to this share of the fastest among them are taken for one fault.
const ONE_FAULT: f64 = 0.8;
/// A flow joins two ports only if it clearly beats the fault: a weaker card is as fast on either side of it.
const CLEARLY_FASTER: f64 = 1.03;
/// Fewer slow flows than this between two groups may be so many bad paths.
const FEWEST_FLOWS: usize = 3;
const FEWEST_SOLOS: usize = 2;

/// Groups that one fault keeps apart.
pub struct Cut {
    pub groups: Vec<Vec<EndId>>,
    /// The slow directions, as positions in `groups`.
    pub directions: Vec<(usize, usize)>,
    /// The flows that were slow alone.
    pub solos: Vec<Flow>,
}

impl<'a> Diagnosis<'a> {
    pub(super) fn explain_by_groups(&mut self) {
        let mut above = f64::INFINITY;
        while let Some(top) = self.caused_by(Cause::Path).map(|e| e.best).filter(|&best| best < above).reduce(f64::max)
        {
            above = top * ONE_FAULT;
            self.explain_at_level(above, top);
        }
    }

    fn explain_at_level(&mut self, bottom: Score, top: Score) {
        let is_fast = |entry: &Entry| !self.is_slow(entry) && entry.best > top * CLEARLY_FASTER;
        let unexplained =
            self.causes().filter(|(_, cause)| matches!(cause, Cause::Path | Cause::NotRerun | Cause::Uplink));
        // An uplink can be slow one way only, so a flow whose reverse is slow joins nothing.
        let slow_back: HashSet<Flow> = unexplained.map(|(entry, _)| entry.flow.reversed()).collect();
        let fast = self.ledger.entries.iter().filter(|entry| self.is_in_play(entry.flow) && is_fast(entry));
        let joining = fast.clone().map(|entry| entry.flow).filter(|flow| !slow_back.contains(flow));
        let components = Components::of(self.ends.len(), joining.map(|flow| (flow.from, flow.to)));

        let sides = |flow: Flow| (components.label(flow.from), components.label(flow.to));
        let is_between_groups =
            |&(a, b): &(usize, usize)| a != b && [a, b].iter().all(|&g| components.members(g).len() > 1);
        let fast_directions: HashSet<_> = fast.map(|entry| sides(entry.flow)).filter(is_between_groups).collect();
        let at_level = self.caused_by(Cause::Path).filter(|entry| (bottom..=top).contains(&entry.best));
        let mut solos = grouped(at_level.map(|entry| (sides(entry.flow), entry.flow)));
        solos.retain(|direction, _| is_between_groups(direction) && !fast_directions.contains(direction));

        let slow = self.causes().filter(|(_, cause)| matches!(cause, Cause::Path | Cause::NotRerun));
        let slow_counts = slow.map(|(entry, _)| sides(entry.flow)).counts();
        let mut crossings = Vec::new();
        solos.retain(|&(from, to), solos| {
            let untried = self.untried_between(components.members(from), components.members(to));
            crossings.extend(untried.take(FEWEST_FLOWS.saturating_sub(slow_counts[&(from, to)])));
            slow_counts[&(from, to)] >= FEWEST_FLOWS && solos.len() >= FEWEST_SOLOS
        });

        self.crossings.extend(crossings);
        self.explain(Cause::Uplink, |flow| solos.contains_key(&sides(flow)));
        let by_network =
            grouped(solos.into_iter().map(|(sides, flows)| (self.ends[flows[0].from].network, (sides, flows))));
        self.cuts.extend(by_network.into_values().map(|solos| cut(&components, solos.into_iter().collect())));
    }

    /// Starts from the far end of one group, since the flows that are already there tend to join neighbours.
    fn untried_between(&self, from: &[EndId], to: &[EndId]) -> impl Iterator<Item = Flow> {
        let diagonal = from.iter().zip(to.iter().rev());
        let flows = diagonal.chain(iproduct!(from, to)).map(|(&from, &to)| Flow { from, to }).unique();
        flows.filter(|&flow| self.is_in_play(flow) && self.ledger.get(flow).is_none())
    }

    pub fn crossing_questions(&self) -> Vec<Flow> {
        self.crossings.clone()
    }
}

fn cut(components: &Components, solos: BTreeMap<(usize, usize), Vec<Flow>>) -> Cut {
    let labels = solos.keys().flat_map(|&(from, to)| [from, to]).unique();
    let labels = labels.sorted_by_key(|&label| (components.members(label).len(), label)).collect_vec();
    let position = |label| labels.iter().position(|&listed| listed == label).unwrap_or_default();
    Cut {
        groups: labels.iter().map(|&label| components.members(label).to_vec()).collect(),
        directions: solos.keys().map(|&(from, to)| (position(from), position(to))).collect(),
        solos: solos.into_values().flatten().collect(),
    }
}
