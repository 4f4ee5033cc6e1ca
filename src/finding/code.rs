//! The table of everything that a finding can say. Scripts and waivers match on these names.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Check;

/// Each row is `Variant "name" Check "what it means" "what to try, cheapest first";`.
macro_rules! codes {
    ($($variant:ident $name:literal $check:ident $meaning:literal $advice:literal;)*) => {
        /// The kind of a finding. Unlike its message, this stays the same from run to run and release to release.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Code {
            $(#[doc = $meaning] #[serde(rename = $name)] $variant,)*
            /// The finding was stored before there were codes.
            #[default]
            #[serde(rename = "unrecorded")]
            Unrecorded,
        }

        pub(crate) const CODES: &[Row] =
            &[$(Row { code: Code::$variant, check: Check::$check, meaning: $meaning, advice: $advice },)*];
    };
}

pub(crate) struct Row {
    pub code: Code,
    pub check: Check,
    pub meaning: &'static str,
    pub advice: &'static str,
}

impl Code {
    pub(crate) fn row(self) -> Option<&'static Row> {
        CODES.get(self as usize)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

codes! {
    // The run itself.
    RunInterrupted "run.interrupted" Plan "The run was stopped before its end" "go on with `shakedown run PLAN --resume`";

    // The nodes' facts.

    // Commands and jobs.

    // Switches and their cables.

    // Traffic.

    // History and waivers.
    HistoryHeld "history.held" Regression "Nothing has become slower" "";
    HistoryShort "history.short" Regression "Earlier runs set no standard for these ports" "";
    BaselineUnfit "baseline.unfit" Regression "The baseline cannot be compared with this run"
        "use the same nodes, size, duration, queue pairs and rdma section in both";
    PortSlower "port.slower" Regression "A port is slower than in the run that it is compared with"
        "confirm it with `run --retest`; check that the node is idle, and what has changed on it; then reseat the cable and the card";
    PairsSlower "pairs.slower" Regression "Pairs are slower than in the run that they are compared with, and no one port accounts for it"
        "look for what they share: an uplink, a firmware, driver, BIOS or switch change, or other traffic";
    NodeChanged "node.changed" Regression "A kernel, card, firmware, link or PCIe slot differs from the last run"
        "if this was not planned, find out what did it";
    PortFlapped "port.flapped" Regression "A link went down and came back since the last run"
        "read the node's dmesg; reseat the cable, clean or swap it, then try another switch port";
    NodeGone "node.gone" Regression "A node that earlier runs reached is missing"
        "put it back; to accept that it has gone, add it to the plan's `exclude`, or set regression.since";
    PortGone "port.gone" Regression "A port that earlier runs tested is missing or down"
        "check its card with lspci, its cable and its switch; to accept that it has gone, set regression.since";
    TestGone "test.gone" Regression "A test that earlier runs of the plan had did not run"
        "put it back in the plan; to accept that it has gone, set regression.since";
    WaiverUnused "waiver.unused" Plan "A waiver matched no failure" "remove it if the fault is mended";
}
