//! A firmware's diagnosis in plain words.

use crate::acceptance::judge::finding::Finding;
use crate::acceptance::model::signal::{Signal, Trouble};

/// What it means, and what to try before the usual things.
fn words(trouble: Trouble) -> (&'static str, &'static str) {
    match trouble {
        Trouble::ShutByCommand => ("it was shut by command", "find out who shut it, and enable it again"),
        Trouble::Unplugged => ("the cable is unplugged", "plug the cable in until it latches"),
        Trouble::NoSignal => {
            ("there is no signal from the far end", "check that the far end is plugged in and enabled")
        }
        Trouble::Negotiation => ("the ends could not agree on a speed", "compare the speeds that both ends allow"),
        Trouble::Training => ("link training failed", "try another cable"),
        Trouble::EndsDisagree => ("the ends are set differently", "make speed and FEC the same at both ends"),
        Trouble::RemoteFault => ("the far end reports a fault", "read the far end's port"),
        Trouble::PoorSignal => ("the signal is poor", "clean both ends"),
        Trouble::CableMismatch => (
            "the cable does not suit the port's speed",
            "compare the cable's rating with the speeds that the port allows",
        ),
        Trouble::CableUnsupported => ("the cable is not supported", "use a cable that the firmware's notes list"),
        Trouble::SpeedDegraded => ("it fell back to a lower speed", "clean both ends"),
        Trouble::TooHot => ("the module is too hot", "check the fans and the air flow"),
        Trouble::PowerBudget => ("the module needs more power than it gets", "use a module that draws less"),
        Trouble::ModuleFault => ("the module is faulty", "swap the module"),
        Trouble::Internal => ("the port has an internal error", "restart the card or the switch"),
        Trouble::Unknown => ("the firmware reports a problem", ""),
    }
}

/// Such as "the cable is unplugged (opcode 1024: Cable is unplugged)".
pub fn cause(signal: &Signal) -> Option<String> {
    signal.diagnosis.as_ref().map(|diagnosis| format!("{} ({})", words(diagnosis.trouble).0, diagnosis.quote))
}

pub fn with_remedy(finding: Finding, signal: &Signal) -> Finding {
    match signal.diagnosis.as_ref().map(|diagnosis| words(diagnosis.trouble).1).filter(|remedy| !remedy.is_empty()) {
        Some(remedy) => {
            let advice = format!("{remedy}; {}", finding.advice);
            finding.advise(advice.trim_end_matches([';', ' ']))
        }
        None => finding,
    }
}
