//! How much of a soak's data was checked. What was found wrong is the locator's to blame.

use crate::acceptance::judge::finding::{Check, Code, Finding, Observed, Status};
use crate::acceptance::record::{Record, Segment};

pub fn share_checked(record: &Record, findings: &[Finding]) -> Option<Finding> {
    let rounds = record.sitting().iter().flat_map(Segment::rounds);
    let shares: Vec<f64> = rounds.filter_map(|round| Some(round.checked?.0)).collect();
    let is_intact = findings.iter().all(|finding| finding.check != Check::Integrity || finding.status == Status::Pass);
    (is_intact && !shares.is_empty()).then(|| {
        let share = shares.iter().sum::<f64>() / shares.len() as f64;
        let decimals = if share < 1.0 { 2 } else { usize::from(share < 10.0) };
        let message = format!("about {share:.decimals$}% of the soak's data was checked as it arrived, and was intact");
        Finding::of(Code::DataIntact, Status::Pass, message).seeing(Observed::number(share, "%"))
    })
}
