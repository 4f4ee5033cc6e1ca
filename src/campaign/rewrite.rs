//! Changes which pairs a plan's tests cover.

use super::suite::{default_tests, planned_tests};
use crate::evidence::TestName;
use crate::plan::{FabricKey, Pairs, Plan, Switch, Tests};

/// The plan's `tests`, or what leaving them out stands for.
pub fn spelled_out(plan: &mut Plan) -> &mut Tests {
    if plan.tests.is_none() {
        plan.fabric.get_or_insert(FabricKey::Auto);
    }
    plan.tests.get_or_insert_with(default_tests)
}

/// Gives each test the pairs that `choose` returns for its present ones.
pub fn choose_pairs(plan: &mut Plan, choose: impl Fn(&Pairs) -> Option<Pairs>) {
    fn set<T: Clone + Default>(switch: &mut Switch<T>, change: impl FnOnce(&mut T)) {
        let mut settings = switch.settings().cloned().unwrap_or_default();
        change(&mut settings);
        *switch = Switch::On(settings);
    }
    for test in planned_tests(plan) {
        let Some(pairs) = test.pairs().and_then(&choose).map(Some) else { continue };
        let tests = spelled_out(plan);
        match test.name {
            TestName::Bandwidth => set(&mut tests.bandwidth, |test| test.pairs = pairs),
            TestName::Read => set(&mut tests.read, |test| test.pairs = pairs),
            TestName::Send => set(&mut tests.send, |test| test.pairs = pairs),
            TestName::Bidirectional => set(&mut tests.bidirectional, |test| test.pairs = pairs),
            TestName::Latency => set(&mut tests.latency, |test| test.pairs = pairs),
            TestName::Sweep => set(&mut tests.sweep, |test| test.pairs = pairs),
            TestName::Tcp => set(&mut tests.tcp, |test| test.pairs = pairs),
            TestName::AllRails | TestName::Incast | TestName::Bisection | TestName::Soak => {}
        }
    }
}
