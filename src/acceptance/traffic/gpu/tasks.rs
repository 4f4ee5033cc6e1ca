//! What a helper process does.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::driver::GpuError;
use super::helper::{Answer, Line, Task, send};
use super::{Buffer, Gpu, rehearsal};
use crate::acceptance::collect::sysfs;
use crate::acceptance::model::ceiling::PciePath;
use crate::acceptance::model::facts::{GpuName, GpuTrial, PciHop, WorkingGpu};
use crate::acceptance::record::evidence::{Fault, FaultKind};
use crate::acceptance::traffic::Agent;
use crate::acceptance::traffic::hardware::Hardware;
use crate::acceptance::traffic::verbs::{MemoryRegion, Ordering};
use crate::os::lock;

pub const TRIAL_BYTES: usize = 1 << 20;
/// How long a link has to come up from its idle speed.
const LONGEST_WAKING: Duration = Duration::from_secs(2);
/// Each of these means that the agent may have been given only some of the node's GPUs.
const GRANTS: [&str; 5] =
    ["CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "SLURM_JOB_ID"];

pub type Tell = Arc<dyn Fn(Answer) + Send + Sync>;

/// Does one task, and ends when its stdin does.
pub fn serve() -> io::Result<()> {
    let mut line = Line::new(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
    let socket = Mutex::new(line.socket.try_clone()?);
    let tell: Tell = Arc::new(move |answer| send(&lock(&socket), &answer));
    let last_words = tell.clone();
    std::panic::set_hook(Box::new(move |panic| {
        let why = panic.payload().downcast_ref::<String>().cloned().unwrap_or_else(|| panic.to_string());
        last_words(Answer::Failed(Fault::new(FaultKind::Gpu, why)));
        signal_hook::low_level::exit(1)
    }));
    let outcome = match line.receive(super::LONGEST_START)?.ok_or(io::ErrorKind::TimedOut)? {
        Task::List(vendor) => Ok(Answer::Listed(Gpu::list(vendor).map_err(|error| error.to_string()))),
        Task::Try(name) => Ok(Answer::Tried(try_out(&name, &tell).unwrap_or_else(explain))),
        Task::Serve(name) => carry_traffic(&name, &mut line, &tell),
        Task::Rehearse(name) => rehearsal::perform(&name, &mut line, &tell),
    };
    tell(outcome.unwrap_or_else(|error| {
        Answer::Failed(Fault::new(
            if matches!(error, GpuError::Busy) { FaultKind::GpuBusy } else { FaultKind::Gpu },
            error,
        ))
    }));
    // Exit handlers are skipped, since a driver's may wait for a transfer that still runs.
    signal_hook::low_level::exit(0)
}

pub fn explain(error: GpuError) -> GpuTrial {
    let is_granted_some = || GRANTS.iter().any(|name| std::env::var_os(name).is_some_and(|value| value != "all"));
    match error {
        GpuError::NoLibrary(why) => GpuTrial::NoLibrary(why),
        GpuError::Busy => GpuTrial::Busy,
        GpuError::Unlisted if is_granted_some() => GpuTrial::NotGranted,
        error => GpuTrial::Failed(error.to_string()),
    }
}

fn try_out(name: &GpuName, tell: &Tell) -> Result<GpuTrial, GpuError> {
    let gpu = Gpu::open(name)?;
    tell(Answer::Started);
    if !gpu.has_gpudirect() {
        return Ok(GpuTrial::Unsupported);
    }
    let (buffer, data) = (gpu.allocate(TRIAL_BYTES)?, random_bytes());
    buffer.write(0, &data)?;
    if !holds(&buffer, &data)? {
        return Ok(GpuTrial::Failed("its memory gave back other data than was written".into()));
    }
    let mut working =
        WorkingGpu { model: gpu.model()?, path: path_under_load(name, &buffer, &data)?, ..Default::default() };
    for (device, context) in Hardware::new(Arc::new(drop)).contexts() {
        match MemoryRegion::register_on_gpu(context, &gpu, 1, Ordering::Relaxed) {
            Ok((_, way)) => _ = working.gpudirect.get_or_insert(way),
            Err(error) => _ = working.refusals.insert(device.to_owned(), error.to_string()),
        }
    }
    Ok(GpuTrial::Worked(working))
}

pub fn random_bytes() -> Vec<u8> {
    let mut data = vec![0; TRIAL_BYTES];
    fastrand::fill(&mut data);
    data
}

pub fn holds(buffer: &Buffer, data: &[u8]) -> Result<bool, GpuError> {
    let mut found = vec![0; data.len()];
    buffer.read(0, &mut found).map(|()| found == data)
}

/// Keeps copying until the path has come up to the speed that it supports, or has had its chance.
pub fn path_under_load(name: &GpuName, buffer: &Buffer, data: &[u8]) -> Result<Vec<PciHop>, GpuError> {
    let since = Instant::now();
    loop {
        (0..16).try_for_each(|_| buffer.write(0, data))?;
        let path = sysfs::gpu::path(Path::new("/"), &name.address);
        let is_awake =
            |ends| PciePath::along(ends).is_none_or(|it| it.slowest.generation() >= it.supported.generation());
        if path.chunks(2).all(is_awake) || since.elapsed() > LONGEST_WAKING {
            return Ok(path);
        }
    }
}

fn carry_traffic(name: &GpuName, line: &mut Line, tell: &Tell) -> Result<Answer, GpuError> {
    let (gpu, progress) = (Gpu::open(name)?, tell.clone());
    let mut agent = Agent::new(Hardware::on_gpu(Arc::new(move |reply| progress(Answer::Progress(reply))), &gpu));
    tell(Answer::Started);
    // The stream ends when the agent does, so this wait needs no meaning of its own.
    while let Ok(request) = line.receive(Duration::from_secs(3600)) {
        request.into_iter().for_each(|request| tell(Answer::Handled(agent.handle(request))));
    }
    signal_hook::low_level::exit(0)
}
