//! The rates below which a port fails or earns a warning.

use super::{Ceiling, Limit, data_rate};
use crate::units::{Gbps, LinkSpec, Percent, RateMark, Speed};

pub const DEFAULT_SHARE: Percent = Percent(85.0);
/// Healthy links of EDR and later come closer to their ceiling than older ones.
const MODERN_SHARE: Percent = Percent(93.0);

#[derive(Clone, Debug, PartialEq)]
pub struct Marks {
    pub fail_below: Gbps,
    pub warn_below: Option<Gbps>,
    /// Where `fail_below` comes from, such as "85% of the 198.6 Gb/s ceiling".
    pub source: String,
}

impl Marks {
    /// `None` when there is neither a rate in the plan nor a ceiling.
    pub fn new(planned: Option<&RateMark>, ceiling: Option<&Ceiling>) -> Option<Self> {
        match planned {
            Some(RateMark::Rate(rate)) => {
                Some(Self { fail_below: rate.gbps(), warn_below: None, source: format!("the plan's {rate}") })
            }
            Some(RateMark::OfCeiling(share)) => Some(Self::share_of(ceiling?.rate(), *share, "the plan's ")),
            None => ceiling.map(|ceiling| Self::by_default(ceiling.rate(), ceiling.is_modern_and_link_bound())),
        }
    }

    pub(super) fn by_default(ceiling: Gbps, warns: bool) -> Self {
        Self {
            warn_below: warns.then(|| ceiling * MODERN_SHARE.fraction()),
            ..Self::share_of(ceiling, DEFAULT_SHARE, "")
        }
    }

    fn share_of(ceiling: Gbps, share: Percent, whose: &str) -> Self {
        Self {
            fail_below: ceiling * share.fraction(),
            warn_below: None,
            source: format!("{whose}{share} of the {ceiling} ceiling"),
        }
    }
}

impl Ceiling {
    pub fn is_modern_and_link_bound(&self) -> bool {
        let is_modern = match self.link {
            LinkSpec::InfiniBand(link) => link.speed >= Speed::Edr,
            LinkSpec::Ethernet(_) => data_rate(self.link) >= Gbps(100.0),
        };
        is_modern && self.limited_by() == Limit::Link
    }
}
