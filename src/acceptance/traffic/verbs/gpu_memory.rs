//! A GPU's memory, pinned for RDMA.

use std::io;
use std::os::fd::AsRawFd;
use std::ptr::NonNull;
use std::sync::Arc;

use rdma_sys::ibv_mr;

use super::memory::{access, pin};
use super::{Context, MemoryRegion, Ordering, VerbsError};
use crate::acceptance::model::facts::GpuDirect;
use crate::acceptance::traffic::gpu::{Buffer, Gpu};

impl MemoryRegion {
    /// Through dma-buf, which needs no extra module, or else through the kernel's peer memory.
    pub fn register_on_gpu(
        context: &Arc<Context>,
        gpu: &Arc<Gpu>,
        length: usize,
        ordering: Ordering,
    ) -> Result<(Arc<Self>, GpuDirect), VerbsError> {
        let buffer = gpu.allocate(length).map_err(|error| VerbsError::Gpu(error.to_string()))?;
        let (start, length) = (buffer.address() as *mut u8, buffer.length());
        let bytes = NonNull::new(start).ok_or_else(|| VerbsError::Gpu("the driver gave a null buffer".into()))?;
        let (raw, way) = match through_dma_buf(context, &buffer, ordering) {
            Ok(raw) => (raw, GpuDirect::DmaBuf),
            Err(first) => {
                // SAFETY: the region holds the buffer, and frees it only after deregistration succeeds.
                let raw = NonNull::new(unsafe { pin(context, start.cast(), length, ordering) });
                let neither = || VerbsError::Gpu(format!("dma-buf: {first}; peermem: {}", last_error()));
                (raw.ok_or_else(neither)?, GpuDirect::PeerMemory)
            }
        };
        Ok((Arc::new(Self { context: context.clone(), raw, bytes, length, on_gpu: Some(buffer), ordering }), way))
    }
}

fn through_dma_buf(context: &Context, buffer: &Buffer, ordering: Ordering) -> Result<NonNull<ibv_mr>, String> {
    let register = context.library.ibv_reg_dmabuf_mr.ok_or("libibverbs is too old")?;
    let (file, offset) = buffer.export().map_err(|error| error.to_string())?;
    let (address, access) = (buffer.address(), access(ordering) as i32);
    // SAFETY: the domain and the file are open. The kernel keeps its own reference to the dma-buf.
    let raw = unsafe { register(context.domain, offset, buffer.length(), address, file.as_raw_fd(), access) };
    NonNull::new(raw).ok_or_else(last_error)
}

/// Without the number, which says nothing more.
fn last_error() -> String {
    io::Error::last_os_error().to_string().split(" (os error").next().unwrap_or_default().to_owned()
}
