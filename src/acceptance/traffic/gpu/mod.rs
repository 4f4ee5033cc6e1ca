//! GPUs on a node. Each is used from a helper process of its own, so that a driver call which hangs or crashes costs
//! that GPU's results and no others.

#[allow(unsafe_code)]
mod driver;
mod helper;
mod helpers;
mod rehearsal;
mod tasks;

use std::thread;
use std::time::Duration;

pub use driver::{Buffer, Gpu};
use helper::{Answer, Helper, Task};
pub use helpers::Helpers;
pub use rehearsal::{Status, Step, find_all, rehearse};
pub use tasks::serve;

use crate::acceptance::model::facts::{GpuFacts, GpuTrial};

/// For the driver to start, which without persistence mode takes seconds for each GPU of the node.
const LONGEST_START: Duration = Duration::from_secs(40);
/// For anything after that.
const LONGEST_CALL: Duration = Duration::from_secs(15);
pub const LONGEST_TRIAL: Duration = LONGEST_START.saturating_add(LONGEST_CALL);

/// Tries the GPUs that have a kernel driver, all at once.
pub fn try_all(gpus: &mut [GpuFacts]) {
    thread::scope(|scope| {
        for gpu in gpus.iter_mut().filter(|gpu| gpu.driver.is_some()) {
            scope.spawn(|| gpu.trial = Some(try_one(gpu).unwrap_or_else(GpuTrial::Failed)));
        }
    });
}

fn try_one(gpu: &GpuFacts) -> Result<GpuTrial, String> {
    let mut helper = Helper::start(&Task::Try(gpu.name()))?;
    loop {
        if let Answer::Tried(trial) = helper.next_answer()? {
            return Ok(trial);
        }
    }
}
