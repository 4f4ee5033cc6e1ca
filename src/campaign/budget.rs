//! Shrinks the tests of all pairs until a plan fits its time budget.

use std::time::Duration;

use super::suite::{Test, planned_tests};
use crate::plan::{Count, Pairs, Plan, Rotation};
use crate::units::Span;

/// The rest is for reruns.
const PLANNED_SHARE: f64 = 0.75;
/// Connecting, warming up, and a rate that is slow to settle.
const AROUND_A_WINDOW: Duration = Duration::from_millis(15);
/// Each end meets both neighbours in every sample.
const NEIGHBOUR_RINGS: usize = 2;

/// `turn` is where a rotating sample begins. However small the budget, each port meets three partners.
pub fn fit_to_budget(plan: &Plan, nodes: usize, rails: usize, turn: u64) -> Plan {
    let Some(Span(budget)) = plan.limits.time_budget.filter(|_| nodes > 1) else { return plan.clone() };
    let time = |test: &Test| {
        let size = test.size(nodes);
        let capped = plan.limits.flows_at_once.map_or(0, |most| size.pairs.div_ceil(most.0 as usize));
        let windows = if test.pairs().is_some() { size.windows.max(capped) } else { size.windows };
        (test.window() + AROUND_A_WINDOW).as_secs_f64() * (windows * rails.max(1)) as f64
    };
    let tests = planned_tests(plan);
    let (whole, fixed): (Vec<&Test>, Vec<&Test>) = tests.iter().partition(|test| test.pairs() == Some(&Pairs::All));
    let left = budget.as_secs_f64() * PLANNED_SHARE - fixed.into_iter().map(time).sum::<f64>();
    let share = left / whole.into_iter().map(time).sum::<f64>();

    let mut fitted = plan.clone();
    let rings = ((share * (nodes - 1) as f64) as usize).saturating_sub(NEIGHBOUR_RINGS).max(1);
    if rings < (nodes - 1).saturating_sub(NEIGHBOUR_RINGS) {
        let rotation = Pairs::Rotation(Rotation { rings: Count(rings as u32), turn });
        super::choose_pairs(&mut fitted, |pairs| (*pairs == Pairs::All).then(|| rotation.clone()));
    }
    let for_reruns = Span(budget.mul_f64((1.0 - PLANNED_SHARE) / tests.len().max(1) as f64));
    super::spelled_out(&mut fitted).rerun_budget.get_or_insert(for_reruns);
    fitted
}
