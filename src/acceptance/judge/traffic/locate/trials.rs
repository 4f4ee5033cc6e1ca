//! Blames each part that is the only suspect of several bad flows, and picks the flows that would clear a suspect.

use std::collections::{HashMap, HashSet};

use itertools::{Itertools, iproduct};

use super::{Blamed, Case, Culprit, Diagnosis, FEW, PROOFS, Questions, State, Symptom};
use crate::acceptance::judge::traffic::ledger::Moment;
use crate::acceptance::model::{Element, EndpointId, Flow, Site};
use crate::acceptance::record::evidence::Role;
use crate::stats::grouped;

/// How many flows are weighed when one is wanted.
const CHOICES: usize = 48;
/// How many flows with both ends changed are looked at. Most are of no use where the first ones were not.
const MOST_TRIED: usize = 128;
/// How many other ends are looked at for one that keeps a flow on its element.
const MOST_ENDS: usize = 512;
/// An element that has been in this many bad flows gets no more trials, unless a far better one turns up.
const MOST_CASES: usize = 12;
/// Without a topology, an endpoint may share a bad uplink with any of this many others that are in trouble.
const NEIGHBOURS: usize = 16;
/// So few unexplained flows are each tried several times. With more, the verdict hangs on no single one.
const WORTH_REPEATING: usize = 32;

/// How deeply each suspect is implicated.
struct Suspicion(HashMap<Element, Vec<usize>>);

/// The endpoints of `sorted` that are nearest to `endpoint`, which are the likeliest to share its switch.
pub fn nearest(sorted: &[EndpointId], endpoint: EndpointId) -> impl Iterator<Item = EndpointId> + Clone {
    let (before, after) = sorted.split_at(sorted.partition_point(|&other| other < endpoint));
    after.iter().interleave(before.iter().rev()).copied().filter(move |&other| other != endpoint)
}

/// Of `sorted`, by turns one that is near `endpoint`, and one from anywhere.
fn near_and_far(sorted: &[EndpointId], endpoint: EndpointId) -> impl Iterator<Item = EndpointId> {
    let mut random = fastrand::Rng::with_seed(endpoint as u64);
    nearest(sorted, endpoint)
        .flat_map(move |near| [near, sorted[random.usize(..sorted.len())]])
        .unique()
        .take(MOST_ENDS)
}

impl Diagnosis<'_> {
    pub(super) fn blame_sole_suspects(&mut self, cases: &mut Vec<Case>, questions: &mut Questions) {
        let suspicion = Suspicion::of(cases);
        let sole = cases
            .iter()
            .filter_map(|case| Some((case.suspects.iter().map(|e| e.site()).all_equal_value().ok()?, case)));
        let mut culprits = Vec::new();
        for (site, proofs) in grouped(sole) {
            let by_element = grouped(proofs.iter().flat_map(|&case| case.suspects.iter().map(move |&on| (on, case))));
            let is_short = proofs.iter().map(|case| case.attempts).sum::<usize>() < PROOFS;
            let mut elements = Vec::new();
            for (element, own) in by_element {
                let best = own.iter().copied().max_by(|a, b| a.score.total_cmp(&b.score)).expect("it has a case");
                let mut open = self.defence(element, best);
                if proofs.len() < PROOFS && !self.ask_trial(element, best, cases, &suspicion, &mut open) && is_short {
                    open.append(&mut self.again([best].into_iter()));
                }
                elements.extend((open.is_empty() && !is_short).then_some((element, best.score)));
                questions.append(&mut open);
            }
            if !elements.is_empty() {
                let symptom = proofs[0].symptom;
                culprits.push(Culprit { blamed: Blamed::OneOf(vec![site]), symptom, elements, cases: Vec::new() });
            }
        }
        culprits.into_iter().for_each(|culprit| self.convict(culprit, cases));
    }

    /// Asks, for each suspect of a case that has several, for a flow that could clear it.
    pub(super) fn question_suspects(&self, cases: &[Case], questions: &mut Questions) {
        let (suspicion, mut asked) = (Suspicion::of(cases), HashMap::<Element, usize>::new());
        let (mut seen, mut searched) = (HashSet::new(), HashMap::<Element, usize>::new());
        for case in cases.iter().filter(|case| case.suspects.len() > 1) {
            // A few cases are enough to convict an element, which then explains the rest.
            let prime = case.suspects.iter().filter(|&&element| self.cleared_at(element, case) == 0).collect_vec();
            if prime.iter().any(|&element| asked.get(element) >= Some(&PROOFS)) {
                continue;
            }
            let mut has_asked = false;
            for &element in &case.suspects {
                // Cases with the same suspects would get the same answer, and so do most of an element's many cases.
                let searches = searched.entry(element).or_default();
                let is_exhausted = *searches >= PROOFS && suspicion.0[&element].len() >= MOST_CASES;
                if !is_exhausted && seen.insert((element, case.suspects.clone())) {
                    *searches += 1;
                    has_asked |= self.ask_trial(element, case, cases, &suspicion, questions);
                }
            }
            prime.into_iter().filter(|_| has_asked).for_each(|&element| *asked.entry(element).or_default() += 1);
            if questions.isolated.len() + questions.together.len() > FEW {
                break;
            }
        }
    }

    /// One bad attempt may have been bad luck.
    pub(super) fn ask_second_opinions(&self, cases: &[Case], questions: &mut Questions) {
        let few = cases.iter().filter(|_| cases.len() <= WORTH_REPEATING);
        let doubtful = few.filter(|case| self.scene.ledger.entries[case.entry].attempts.len() < 2 * PROOFS);
        questions.append(&mut self.again(doubtful.filter(|case| case.attempts < PROOFS)));
    }

    fn again<'c>(&self, cases: impl Iterator<Item = &'c Case>) -> Questions {
        let mut questions = Questions::default();
        for case in cases.filter(|case| self.is_in_play(case.flow)) {
            let is_slow = case.symptom == Symptom::Slow;
            (if is_slow { &mut questions.isolated } else { &mut questions.together }).insert(case.flow);
        }
        questions
    }

    /// Whether running the flow could tell anything new about elements last cleared at `since`, and if so whether it
    /// has to run alone.
    fn would_tell(&self, flow: Flow, case: &Case, since: Moment) -> Option<bool> {
        let bound = self.scene.standards;
        let can_keep_up = |&end: &EndpointId| bound[end].ceiling.is_none_or(|ceiling| ceiling >= case.bound);
        if !self.is_in_play(flow) || !flow.ends().iter().all(can_keep_up) || self.is_blocked(flow) {
            return None;
        }
        let Some(position) = self.scene.ledger.position(flow) else { return Some(false) };
        let (entry, is_slow) = (&self.scene.ledger.entries[position], case.symptom == Symptom::Slow);
        match self.states[position] {
            _ if entry.latest().fault().is_some() => None,
            _ if case.symptom == Symptom::Corrupts && entry.is_corrupt() => None,
            State::Crowded if is_slow => Some(true),
            State::Bad if is_slow && entry.latest().score() < case.bound => None,
            _ => (entry.latest().at <= since).then_some(false),
        }
    }

    /// The flows that an endpoint must have had its chance with, before it takes the blame for its switch's uplink.
    pub(super) fn defence(&self, element: Element, case: &Case) -> Questions {
        let (mut questions, since) = (Questions::default(), self.cleared_at(element, case));
        let (field, ledger) = (self.scene.field, self.scene.ledger);
        let best = ledger.track(field, element).best_flow().filter(|_| case.symptom == Symptom::Slow);
        if let Some((flow, alone)) = best.and_then(|flow| Some((flow, self.would_tell(flow, case, since)?))) {
            (if alone { &mut questions.isolated } else { &mut questions.together }).insert(flow);
        }
        let Element::Endpoint(endpoint, role) = element else { return questions };
        let role = if case.flow.end(role) == endpoint { role } else { role.other() };
        let network = &self.networks[field.endpoints[endpoint].network];
        let partners = match field.leaf(endpoint) {
            Some(leaf) => nearest(network, endpoint).filter(|&other| field.leaf(other) == Some(leaf)).take(2).collect(),
            None => {
                let elsewhere =
                    self.troubles.iter().map(|&at| ledger.entries[at].flow).filter(|flow| !flow.touches(endpoint));
                let troubled = elsewhere.flat_map(Flow::ends).sorted_unstable().dedup().collect_vec();
                let troubled = nearest(&troubled, endpoint).filter(|other| network.binary_search(other).is_ok());
                // Each flow that fails outright takes seconds.
                let most = if case.symptom.is_outright() { NEIGHBOURS / 2 } else { NEIGHBOURS };
                nearest(network, endpoint).take(2).chain(troubled.take(most)).collect_vec()
            }
        };
        let flows = partners.into_iter().map(|partner| field.flow_with(endpoint, role, partner));
        let untried =
            flows.filter(|&flow| ledger.tried_at(flow) <= since && self.would_tell(flow, case, since).is_some());
        questions.together.extend(untried);
        questions
    }

    /// Asks for the flow across `element` that crosses the least that is suspect, unless enough such flows are bad already.
    fn ask_trial(
        &self,
        element: Element,
        case: &Case,
        cases: &[Case],
        suspicion: &Suspicion,
        into: &mut Questions,
    ) -> bool {
        let others = case.suspects.iter().filter(|other| other.site() != element.site()).collect_vec();
        let weigh = |flow: Flow| {
            let crossed = self.crossed(case.symptom, flow);
            let separates = others.is_empty() || others.iter().any(|other| !crossed.contains(other));
            let is_hopeless = |culprit: &Culprit| {
                let holds_down =
                    |(on, level): &(Element, f64)| *on != element && *level < case.bound && crossed.contains(on);
                culprit.symptom == case.symptom && culprit.elements.iter().any(holds_down)
            };
            let is_useful = separates && crossed.contains(&element) && !self.culprits.iter().any(is_hopeless);
            let alone = is_useful.then(|| self.would_tell(flow, case, case.since - 1))??;
            Some((self.doubt(&crossed, element, case, suspicion), flow, alone))
        };
        let mut best = None;
        for choice in self.flows_across(element, case).filter_map(weigh).take(CHOICES) {
            best = Some(best.filter(|best: &(usize, _, _)| best.0 <= choice.0).unwrap_or(choice));
            if choice.0 == 0 {
                break;
            }
        }
        let Some((doubt, flow, alone)) = best else { return false };
        let own =
            suspicion.0[&element].iter().take(FEW).map(|&at| self.doubt(&cases[at].suspects, element, case, suspicion));
        let own = own.sorted_unstable().collect_vec();
        let is_wanted = own.get(PROOFS - 1).is_none_or(|&tried| match own.len() < MOST_CASES {
            true => doubt < tried || doubt > 0,
            // Each trial adds to the doubt about all that it crosses, so one that is a little better always turns up.
            false => 2 * doubt < tried,
        });
        // Only a flow that is slow alone makes a case, so one that is likely to be slow would bring the trials no further.
        let alone = alone || case.symptom == Symptom::Slow && doubt > 0 && self.scene.field.is_path_certain(flow);
        if is_wanted {
            (if alone { &mut into.isolated } else { &mut into.together }).insert(flow);
        }
        is_wanted
    }

    /// How likely it is that some element other than `on_trial` spoils a flow. Zero if all are beyond suspicion.
    fn doubt(&self, crossed: &[Element], on_trial: Element, case: &Case, suspicion: &Suspicion) -> usize {
        let doubt = |element: &Element| {
            let cases = suspicion.0.get(element).map_or(0, Vec::len);
            if self.cleared_at(*element, case) == 0 { 4 * cases + 1 } else { cases }
        };
        crossed.iter().filter(|element| element.site() != on_trial.site()).map(doubt).sum()
    }

    /// Flows that may cross the element: those that did well on it before, then the case's with one or both ends changed.
    fn flows_across(&self, element: Element, case: &Case) -> impl Iterator<Item = Flow> {
        let (field, Flow { from, to }) = (self.scene.field, case.flow);
        let network = &self.networks[field.endpoints[from].network];
        let known =
            [self.alibi(element, case).map(|seen| seen.flow), self.scene.ledger.track(field, element).best_flow()];
        let crosses =
            move |flow: Flow| field.may_cross(flow, element) && self.crossed(case.symptom, flow).contains(&element);
        let is_kept = move |role: Role| matches!(element.site(), Site::Endpoint(id) if id == case.flow.end(role));
        let senders = move || {
            near_and_far(network, from)
                .take_while(move |_| !is_kept(Role::Source))
                .filter(move |&other| crosses(field.flow(other, to)))
        };
        let receivers = move || {
            near_and_far(network, to)
                .take_while(move |_| !is_kept(Role::Sink))
                .filter(move |&other| crosses(field.flow(from, other)))
        };
        let one_changed = senders()
            .map(move |other| field.flow(other, to))
            .interleave(receivers().map(move |other| field.flow(from, other)));
        let both_changed = std::iter::once(()).flat_map(move |()| {
            let (senders, receivers) = (senders().take(CHOICES).collect_vec(), receivers().take(CHOICES).collect_vec());
            // Diagonal by diagonal, so that the first ones differ at both ends.
            let places = iproduct!(0..receivers.len(), 0..senders.len()).take(MOST_TRIED);
            places.map(move |(shift, at)| field.flow(senders[at], receivers[(at + shift) % receivers.len()]))
        });
        known.into_iter().flatten().chain(one_changed.interleave(both_changed))
    }
}

impl Suspicion {
    /// Each suspect's cases, by position.
    fn of(cases: &[Case]) -> Self {
        Self(
            cases.iter().zip(0..).flat_map(|(case, at)| case.suspects.iter().map(move |&on| (on, at))).into_group_map(),
        )
    }
}
