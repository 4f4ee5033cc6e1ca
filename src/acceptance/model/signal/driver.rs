//! An Ethernet driver's statistics as a signal.

use super::{Diagnosis, Signal, Totals, Trouble};
use crate::acceptance::record::signal::DriverStatistics;
use crate::units::Gbps;

impl From<&DriverStatistics> for Signal {
    fn from(driver: &DriverStatistics) -> Self {
        let diagnosis = driver.extended_state.map(|state| Diagnosis {
            trouble: Trouble::of_extended_state(state),
            quote: format!("the driver's extended link state {state}"),
        });
        // An unknown speed is -1, in 32 bits.
        let megabits = driver.megabits.filter(|megabits| (1..u32::MAX.into()).contains(megabits));
        Self {
            is_up: driver.has_link,
            lanes: driver.lanes.and_then(|lanes| lanes.try_into().ok()).filter(|&lanes| lanes > 0),
            rate: megabits.map(|megabits| Gbps(megabits as f64 / 1e3)),
            diagnosis,
            totals: Totals {
                // Only the total, as drivers leave out some lanes.
                raw: driver.corrected_bits.first().copied().into_iter().collect(),
                effective: driver.uncorrectable_blocks.first().copied(),
                link_downs: driver.link_downs,
                ..Totals::default()
            },
            ..Self::default()
        }
    }
}
