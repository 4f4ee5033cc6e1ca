//! What the parallel shell's commands share, native and drop-in: printing, folding and signals.

mod folding;
mod host_lines;
mod labelled;
mod outdir;
mod printout;
mod signals;
mod terminal;

pub use folding::{Folding, Style};
pub use host_lines::HostLines;
pub use printout::{Layout, Printout};
pub use signals::{CtrlC, supervise};
pub use terminal::{Console, complain};
