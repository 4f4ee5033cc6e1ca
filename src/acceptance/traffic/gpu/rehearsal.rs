//! Every driver call that a run makes, on this machine and with no RDMA card.

use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::driver::GpuError;
use super::helper::{Answer, Helper, Line, Task};
use super::tasks::{TRIAL_BYTES, Tell, explain, holds, path_under_load, random_bytes};
use super::{Gpu, LONGEST_TRIAL};
use crate::acceptance::collect::sysfs;
use crate::acceptance::model::ceiling::PciePath;
use crate::acceptance::model::facts::{GpuName, GpuTrial, GpuVendor};
use crate::units::Bytes;

/// In order. The last takes a second process.
const STEPS: [&str; 6] = ["find", "allocate", "fill", "read back", "export", "notice another process"];

/// Worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Fail,
    Warn,
    Pass,
    Skip,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub status: Status,
    pub remark: String,
}

/// Those on the PCI bus, and those that only a driver lists, as in a sandbox that has no /sys. With them come the
/// reasons why a driver listed none.
pub fn find_all() -> (Vec<GpuName>, Vec<String>) {
    let list = |vendor| {
        let Answer::Listed(listed) = Helper::start(&Task::List(vendor))?.next_answer()? else { return Ok(Vec::new()) };
        Ok(listed?.into_iter().map(|address| GpuName { vendor, address }).collect())
    };
    let (listed, reasons): (Vec<_>, _) = [GpuVendor::Nvidia, GpuVendor::Amd].into_iter().map(list).partition_result();
    let on_bus = sysfs::gpu::gpus(Path::new("/")).into_iter().map(|gpu| gpu.name());
    (on_bus.chain(listed.concat()).sorted().dedup().collect(), reasons)
}

/// Each step by its name, up to the one after which it could not go on.
pub fn rehearse(name: &GpuName) -> Vec<(&'static str, Step)> {
    let mut steps = Vec::new();
    if let Err(remark) = follow(name, &mut steps) {
        steps.push(Step { status: Status::Fail, remark });
    }
    STEPS.into_iter().zip(steps).collect()
}

fn follow(name: &GpuName, steps: &mut Vec<Step>) -> Result<(), String> {
    let mut first = Helper::start(&Task::Rehearse(name.clone()))?;
    loop {
        match first.next_answer()? {
            Answer::Step(step) => steps.push(step),
            Answer::Started => {}
            Answer::Rehearsed => break,
            _ => return Ok(()),
        }
    }
    match Helper::start(&Task::Try(name.clone()))?.next_answer()? {
        Answer::Tried(GpuTrial::Busy) => steps.push(passed("it would be left alone")),
        Answer::Tried(GpuTrial::Failed(why)) => return Err(why),
        _ => return Err("a second process took it for idle".to_owned()),
    }
    Ok(())
}

fn passed(remark: impl ToString) -> Step {
    Step { status: Status::Pass, remark: remark.to_string() }
}

/// The helper's part.
pub(super) fn perform(name: &GpuName, line: &mut Line, tell: &Tell) -> Result<Answer, GpuError> {
    let step = |status, remark: String| tell(Answer::Step(Step { status, remark }));
    let gpu = match Gpu::open(name).map_err(explain) {
        Ok(gpu) => gpu,
        Err(trial) => {
            match &trial {
                GpuTrial::Failed(why) | GpuTrial::NoLibrary(why) => step(Status::Fail, why.clone()),
                GpuTrial::Busy => step(Status::Skip, GpuError::Busy.to_string()),
                _ => step(Status::Skip, "this job or container was not given it".to_owned()),
            }
            return Ok(Answer::Tried(trial));
        }
    };
    tell(Answer::Started);
    step(Status::Pass, gpu.model()? + if gpu.has_gpudirect() { "" } else { ", which has no GPUDirect RDMA" });
    let (buffer, data) = (gpu.allocate(TRIAL_BYTES)?, random_bytes());
    step(Status::Pass, Bytes(buffer.length() as u64).to_string());
    let link = PciePath::along(&path_under_load(name, &buffer, &data)?);
    step(Status::Pass, link.map(|link| format!("over PCIe {}", link.slowest)).unwrap_or_default());
    match holds(&buffer, &data)? {
        true => step(Status::Pass, "the same bytes".to_owned()),
        false => step(Status::Fail, "other bytes than were written".to_owned()),
    }
    match buffer.export() {
        Ok(_) => step(Status::Pass, "as a dma-buf".to_owned()),
        Err(error) => step(Status::Warn, format!("no dma-buf, so a card would need peermem: {error}")),
    }
    let _ballast = gpu.allocate(gpu.most_when_idle()?)?;
    tell(Answer::Rehearsed);
    line.receive::<()>(LONGEST_TRIAL).ok();
    Ok(Answer::Rehearsed)
}
