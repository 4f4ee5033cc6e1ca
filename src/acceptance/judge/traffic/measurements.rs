//! Each flow's figure, as the reports show it.

use std::collections::HashSet;

use itertools::Itertools;

use super::ledger::{Attempt, Entry};
use super::{Diagnosis, Inquiry, State};
use crate::acceptance::judge::finding::Status;
use crate::acceptance::judge::judgement::{AttemptRecord, Measurement};
use crate::acceptance::model::Flow;
use crate::acceptance::plan::workload::Shape;
use crate::acceptance::record::evidence::Outcome;

impl Inquiry<'_> {
    pub(super) fn measurement(&self, flow: Flow, outcome: &Outcome, status: Status) -> Measurement {
        let [from, to] = flow.ends().map(|end| &self.field.endpoints[end]);
        let status = if matches!(outcome, Outcome::Read { corrupt: false, .. }) { status } else { Status::Fail };
        let mut measurement = Measurement {
            from_port: from.label.clone(),
            to_port: to.label.clone(),
            rail: from.rail.filter(|&rail| to.rail == Some(rail)).map(|rail| rail as u32),
            ..Measurement::new(self.test.name, from.node_name.clone(), to.node_name.clone(), status)
        };
        measurement.set_outcome(outcome);
        self.with_gpus(flow, measurement)
    }

    /// `lapsed` holds the flows that fail although they recovered.
    pub(super) fn measurements(&self, diagnosis: &Diagnosis<'_>, lapsed: &HashSet<Flow>) -> Vec<Measurement> {
        if matches!(self.test.shape, Shape::Sweep { .. }) {
            let outcomes = self
                .passes
                .iter()
                .flat_map(|pass| pass.outcomes.iter().map(move |(flow, outcome)| (pass.size, flow, outcome)));
            let at_size = |(size, &flow, outcome)| Measurement {
                size_bytes: Some(size),
                ..self.measurement(flow, outcome, Status::Skip)
            };
            return outcomes.map(at_size).collect();
        }
        let entries =
            self.ledger.entries.iter().zip(&diagnosis.states).filter(|(entry, _)| self.field.can_pair(entry.flow));
        let entries = entries.sorted_unstable_by_key(|(entry, _)| entry.flow);
        entries.map(|(entry, &state)| self.of_entry(diagnosis, entry, state, lapsed.contains(&entry.flow))).collect()
    }

    fn of_entry(&self, diagnosis: &Diagnosis<'_>, entry: &Entry, state: State, has_lapsed: bool) -> Measurement {
        let (threshold, mark) = (diagnosis.scene.thresholds.of_flow(entry.flow), self.mark(entry.flow));
        let by_score = |a: &&Attempt, b: &&Attempt| a.score().total_cmp(&b.score());
        let since_good = entry.attempts.iter().rev().take_while(|attempt| attempt.score() < threshold);
        let shown = match state {
            State::Good if has_lapsed => entry.attempts.iter().filter(|attempt| attempt.is_planned).min_by(by_score),
            State::Good => entry.attempts.iter().max_by(by_score),
            _ => since_good.max_by(by_score),
        };
        let shown = shown.unwrap_or(entry.latest());
        let status = match state {
            _ if entry.is_corrupt() || has_lapsed => Status::Fail,
            State::Good if mark.is_some_and(|mark| shown.score() < mark) => Status::Fail,
            State::Good if self.is_judged(entry.flow) => Status::Pass,
            State::Good => Status::Skip,
            State::Crowded | State::Unsettled => Status::Inconclusive,
            State::Bad | State::Collided | State::Excused => Status::Fail,
        };
        let mut measurement = self.measurement(entry.flow, &shown.outcome, status);
        measurement.corrupt = entry.is_corrupt();
        measurement.collided = matches!(state, State::Crowded | State::Collided | State::Excused)
            && !shown.is_isolated
            && shown.score() > 0.0;
        if let Some(mark) = mark {
            measurement.set_mark(mark, self.is_delay());
        }
        if entry.attempts.len() > 1 {
            let attempts =
                entry.attempts.iter().map(|attempt| AttemptRecord::new(&attempt.outcome, attempt.concurrency));
            measurement.attempts =
                attempts.chain(self.strict.get(&entry.flow).map(|&rate| AttemptRecord::strict(rate))).collect();
        }
        measurement
    }
}
