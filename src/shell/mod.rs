//! The parallel shell and copy, with the pdsh personality.

pub mod agent;
pub mod copy;
pub mod exec;
pub mod outdir;
pub mod pdsh;
pub mod printout;
pub mod protocol;
pub mod signals;

pub use printout::{Layout, Printout};
pub use signals::{CtrlC, supervise};
