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
}
