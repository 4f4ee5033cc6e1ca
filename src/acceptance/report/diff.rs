//! Two runs side by side.

use jiff::Timestamp;
use serde::Serialize;

use super::look::{paragraphs, simulated_label};
use super::{Look, findings, fold, parts};
use crate::acceptance::judge::finding::{Check, Finding, Status, Verdict};
use crate::acceptance::judge::judgement::{FORMAT, Judgement, moment};
use crate::acceptance::judge::regression;
use crate::text::some_of;
use crate::units::Percent;

#[derive(Serialize)]
pub struct Diff {
    format: u32,
    pub verdict: Verdict,
    simulated: bool,
    before: Timestamp,
    after: Timestamp,
    findings: Vec<Finding>,
}

impl Diff {
    pub fn new(before: &Judgement, after: &Judgement, tolerance: Option<Percent>) -> Self {
        let findings = regression::diff(before, after, tolerance);
        let verdict = match Verdict::of(&findings) {
            Verdict::Pass if after.verdict == Verdict::Incomplete => Verdict::Incomplete,
            verdict => verdict,
        };
        Self {
            format: FORMAT,
            verdict,
            simulated: after.simulated,
            before: before.started,
            after: after.started,
            findings,
        }
    }

    pub fn text(&self, look: Look) -> String {
        let (simulated, verdict) = (simulated_label(self.simulated), findings::verdict(self.verdict, look));
        let headline = format!("{simulated}{verdict}  from {} to {}\n", moment(self.before), moment(self.after));
        let note = |finding: &Finding| {
            let parts = some_of(parts::of(finding));
            match (finding.check, parts.is_empty()) {
                (Check::Regression, true) => look.line("Note", &finding.message),
                (Check::Regression, false) => look.line("Note", &format!("{parts}: {}", finding.message)),
                (check, true) => look.line("Note", &format!("{check}: {}", finding.message)),
                (check, false) => look.line("Note", &format!("{check} on {parts}: {}", finding.message)),
            }
        };
        let folded = fold::alike(&self.findings);
        let notes: String = folded.iter().filter(|finding| finding.status >= Status::Skip).map(note).collect();
        paragraphs([headline, findings::table(&self.findings, look), notes])
    }
}
