//! Turns observations into the map and the findings, with no I/O.

mod closing;
mod inspection;
mod notes;
mod opening;
mod reading;
mod stake;

pub use closing::Closing;
pub use inspection::Inspection;
pub use opening::Opening;
