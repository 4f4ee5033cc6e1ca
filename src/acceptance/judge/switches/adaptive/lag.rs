//! Finds the fewest cables that explain why some carried less than their siblings.
//!
//! Traffic that avoids a slow cable also avoids the cables before and after it. So the worst laggard is judged first,
//! the traffic is spread again with that cable slow, and only what still lags is judged next.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::load::{LEAST_DIFFERENCE, Load};
use super::spread::Backpressure;
use crate::acceptance::judge::finding::{Bound, Code, Finding, Observed, Part, Status};
use crate::acceptance::model::PartKind;
use crate::acceptance::model::topology::coverage::LEAST_TRAFFIC;
use crate::acceptance::model::topology::{CableId, DeviceId, Hop, Kind, Tiers, Topology};
use crate::stats::grouped;
use crate::text::{counted, some_of};

/// A hop lags when it carried less than this much of its due share.
const LAGS_BELOW: f64 = 0.85;
/// Shares that are closer than this cannot be told apart.
const ALIKE: f64 = 0.95;
/// Each culprit, and each suspect that is tried alone, costs a pass over the whole fabric.
const MOST_CULPRITS: usize = 64;
const MOST_TRIED_ALONE: usize = 8;
/// Stands for a hop that carried nothing.
const UNUSED: f64 = 1e-9;

/// A hop's part of what it and its siblings carried.
#[derive(Clone, Copy)]
struct Share {
    observed: f64,
    due: f64,
    /// What they carried together, in bytes.
    total: f64,
}

impl Share {
    fn of_due(self) -> f64 {
        self.observed / self.due
    }

    fn missing_bytes(self) -> f64 {
        (self.due - self.observed) * self.total
    }

    fn lags(self) -> bool {
        self.of_due() < LAGS_BELOW && self.missing_bytes() > LEAST_DIFFERENCE
    }
}

type Shares = BTreeMap<Hop, Share>;

pub struct Lags {
    pub slow: Vec<Finding>,
    /// Set when cables lag and cannot be judged.
    pub unsettled: Option<Finding>,
}

impl Lags {
    pub fn find(topology: &Topology, load: &Load) -> Self {
        let mut search = Search::new(topology, load);
        let (mut slow, mut explained) = (Vec::new(), BTreeSet::new());
        loop {
            let shares = search.shares(&search.rates);
            let laggards = shares.iter().filter(|(hop, share)| share.lags() && !explained.contains(&hop.cable()));
            let laggards = laggards.sorted_by(|a, b| a.1.of_due().total_cmp(&b.1.of_due())).collect_vec();
            let worst = laggards.iter().find(|(_, share)| share.missing_bytes() > search.of_others);
            let Some(&(&worst, &share)) = worst.filter(|_| slow.len() < MOST_CULPRITS) else {
                let cables = laggards.iter().map(|(hop, _)| hop.cable()).unique().collect_vec();
                let why = if worst.is_some() { "too many to judge" } else { "other jobs' traffic may be why" };
                let names = some_of(cables.iter().map(|&cable| topology.cable_part(cable).id));
                let message =
                    format!("{} carried less than like cables ({why}): {names}", counted(cables.len(), "cable"));
                let unsettled = Finding::of(Code::CablesUneven, Status::Inconclusive, message);
                return Self { slow, unsettled: (!cables.is_empty()).then_some(unsettled) };
            };
            let suspects = search.suspects(worst, &shares, &explained);
            slow.push(search.finding(&suspects, share));
            search.rates = search.slowed(suspects.iter().copied());
            explained.extend(suspects);
        }
    }
}

struct Search<'a> {
    topology: &'a Topology,
    load: &'a Load,
    tiers: Tiers<'a>,
    /// The hops that share the same traffic, each with the bytes that it carried.
    siblings: Vec<Vec<(Hop, f64)>>,
    /// What each hop can carry, going by its link and by the culprits so far.
    rates: Vec<f64>,
    /// What each hop seems able to carry, going by its busiest sibling.
    apparent_rates: Vec<f64>,
    /// The most that other jobs can have added to a set of siblings, or pushed off a hop.
    of_others: f64,
}

impl<'a> Search<'a> {
    fn new(topology: &'a Topology, load: &'a Load) -> Self {
        let tiers = Tiers::of(topology);
        let trunks = topology.cables().map(|(id, _)| id).filter(|&id| topology.is_trunk(id));
        let counted = trunks.flat_map(Hop::both).filter_map(|hop| Some((hop, load.sent[hop.index()]?)));
        // A cable that the switches never chose was not tested, and says nothing of its rate.
        let (used, unused): (Vec<_>, Vec<_>) = counted.partition(|&(_, bytes)| bytes >= LEAST_TRAFFIC.0 as f64);
        let mut rates = load.demand.rates.clone();
        unused.iter().for_each(|(hop, _)| rates[hop.index()] = UNUSED);
        let due = load.demand.spread(&rates, Backpressure::Ignored);
        let siblings = siblings(topology, &tiers, used.into_iter().filter(|(hop, _)| due[hop.index()] >= 1.0));
        let (mut apparent_rates, mut unexplained) = (rates.clone(), 0.0_f64);
        for group in &siblings {
            let pace = |&(hop, bytes): &(Hop, f64)| bytes / due[hop.index()];
            let best = group.iter().map(pace).fold(0.0, f64::max);
            group.iter().for_each(|sibling| apparent_rates[sibling.0.index()] *= pace(sibling) / best);
            unexplained = unexplained.max(group.iter().map(|&(hop, bytes)| bytes - due[hop.index()]).sum());
        }
        Self { topology, load, tiers, siblings, rates, apparent_rates, of_others: load.of_others.min(unexplained) }
    }

    /// A hop is due the lesser of the shares that the two kinds of switch would give it.
    fn shares(&self, rates: &[f64]) -> Shares {
        let spreads = [Backpressure::Felt, Backpressure::Ignored].map(|kind| self.load.demand.spread(rates, kind));
        let mut shares = Shares::new();
        for group in &self.siblings {
            let total: f64 = group.iter().map(|(_, bytes)| bytes).sum();
            let totals = spreads.each_ref().map(|due| group.iter().map(|(hop, _)| due[hop.index()]).sum::<f64>());
            for &(hop, bytes) in group {
                let [felt, ignored] = [0, 1].map(|kind| spreads[kind][hop.index()] / totals[kind]);
                shares.insert(hop, Share { observed: bytes / total, due: felt.min(ignored), total });
            }
        }
        shares
    }

    /// The rates, if these cables are as slow as they seem.
    fn slowed(&self, cables: impl IntoIterator<Item = CableId>) -> Vec<f64> {
        let mut rates = self.rates.clone();
        cables.into_iter().flat_map(Hop::both).for_each(|hop| rates[hop.index()] = self.apparent_rates[hop.index()]);
        rates
    }

    /// The cable of the worst laggard, or all that could as well be the cause of its lag.
    fn suspects(&self, worst: Hop, shares: &Shares, explained: &BTreeSet<CableId>) -> Vec<CableId> {
        let is_alike = |hop: &Hop| {
            let lags_as_much = |share: &Share| share.of_due() * ALIKE <= shares[&worst].of_due();
            shares.get(hop).is_some_and(lags_as_much) && !explained.contains(&hop.cable())
        };
        let mut alike = vec![worst.cable()];
        let (mut next, mut visited) = (0, BTreeSet::new());
        while let Some(&cable) = alike.get(next) {
            let switches = self.topology[cable].ends.map(|end| end.device);
            for switch in switches.into_iter().filter(|&switch| self.tiers.height(switch) > 1 && visited.insert(switch))
            {
                let cables = self.topology.exits_to(switch, Kind::Switch).map(Hop::cable);
                let cables = cables.filter(|cable| Hop::both(*cable).iter().any(is_alike) && !alike.contains(cable));
                alike.extend(cables.collect_vec());
            }
            next += 1;
        }
        let explains = |causes: &[CableId], effects: &[CableId]| {
            let shares = self.shares(&self.slowed(causes.iter().copied()));
            let effects = effects.iter().filter(|cable| !causes.contains(cable)).flat_map(|&cable| Hop::both(cable));
            effects.filter(is_alike).all(|hop| shares[&hop].of_due() >= ALIKE * ALIKE)
        };
        if alike.len() == 1 {
            return alike;
        }
        let tried = alike.iter().copied().filter(|_| alike.len() <= MOST_TRIED_ALONE);
        let sufficient = tried.filter(|&cable| explains(&[cable], &alike)).collect_vec();
        match (sufficient.is_empty(), explains(&alike[1..], &alike[..1])) {
            (false, _) => sufficient,
            (true, true) => alike,
            (true, false) => vec![worst.cable()],
        }
    }

    fn finding(&self, suspects: &[CableId], share: Share) -> Finding {
        let topology = self.topology;
        let ends = suspects.iter().flat_map(|&cable| topology[cable].ends.map(|end| end.device)).counts();
        let is_used = |hop: &Hop| self.siblings.iter().flatten().any(|(used, _)| used.cable() == hop.cable());
        let is_whole = |&(switch, cables): &(DeviceId, usize)| {
            cables > 2 && topology.exits_to(switch, Kind::Switch).filter(is_used).count() <= cables
        };
        let switches = ends.into_iter().filter(is_whole).max_set_by_key(|&(_, cables)| cables);
        let switches = switches.into_iter().map(|(switch, _)| topology.switch_name(switch)).sorted().collect_vec();
        let (subject, parts) = if switches.is_empty() {
            let places = suspects.iter().map(|&cable| topology.cable_in_words(cable)).sorted().join(" or ");
            (
                format!("the cable {places}"),
                suspects.iter().map(|&cable| topology.cable_part(cable)).sorted().collect_vec(),
            )
        } else {
            (
                format!("every way through {}", switches.join(" or ")),
                switches.iter().map(|name| Part::switch(name)).collect(),
            )
        };
        let [observed, due] = [share.observed, share.due].map(|share| share * 100.0);
        let message = format!(
            "adaptive routing avoids {subject}: it carried {observed:.1}% of the traffic that it shares with like cables, \
             where {due:.1}% is its share"
        );
        let percent = |share| Observed::number(share, "%");
        let code = if parts[0].kind == PartKind::Switch { Code::SwitchSlow } else { Code::CableSlow };
        let finding = Finding { one_of: parts.len() > 1, ..Finding::of(code, Status::Fail, message) };
        finding.on_parts(parts).seeing(percent(observed)).expecting(percent(due * LAGS_BELOW).bound(Bound::AtLeast))
    }
}

/// Siblings have one link and one direction. They are a leaf's uplinks, the uplinks of all the switches of one tier
/// that serve the same leaves, or parallel cables within a tier.
fn siblings(topology: &Topology, tiers: &Tiers<'_>, hops: impl Iterator<Item = (Hop, f64)>) -> Vec<Vec<(Hop, f64)>> {
    let mut first_leaf = HashMap::new();
    for (switch, _) in topology.switches().sorted_by_key(|&(id, _)| tiers.height(id)) {
        let leaf = *first_leaf.entry(switch).or_insert(switch);
        for above in tiers.uplinks(switch).map(|hop| topology.far(hop).device) {
            first_leaf.entry(above).and_modify(|first| *first = leaf.min(*first)).or_insert(leaf);
        }
    }
    let kind = |hop: Hop| {
        let ends = [topology.near(hop).device, topology.far(hop).device];
        let heights = ends.map(|switch| tiers.height(switch));
        let place =
            if heights[0] == heights[1] { ends } else { [first_leaf[&ends[usize::from(heights[0] > heights[1])]]; 2] };
        (heights, place, topology[hop.cable()].link)
    };
    grouped(hops.map(|(hop, bytes)| (kind(hop), (hop, bytes)))).into_values().collect()
}
