//! Memory pinned for RDMA.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use rdma_sys::{ibv_access_flags, ibv_mr};

use super::{Context, VerbsError};
use crate::acceptance::traffic::gpu::Buffer;

/// Whether PCIe may reorder writes to a region. AMD EPYC needs it for full speed; some Intel root ports crawl with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ordering {
    Relaxed,
    Strict,
}

pub(super) fn access(ordering: Ordering) -> u32 {
    let access = ibv_access_flags::IBV_ACCESS_LOCAL_WRITE
        | ibv_access_flags::IBV_ACCESS_REMOTE_WRITE
        | ibv_access_flags::IBV_ACCESS_REMOTE_READ;
    if ordering == Ordering::Relaxed { access | ibv_access_flags::IBV_ACCESS_RELAXED_ORDERING } else { access }.0
}

/// Gives null, and sets errno, if it fails.
///
/// # Safety
///
/// The bytes must stay allocated for as long as they are registered.
pub(super) unsafe fn pin(context: &Context, start: *mut c_void, length: usize, ordering: Ordering) -> *mut ibv_mr {
    // SAFETY: the domain is open.
    unsafe {
        match (ordering, context.library.ibv_reg_mr_iova2) {
            (Ordering::Relaxed, Some(pin)) => pin(context.domain, start, length, start as u64, access(ordering)),
            _ => (context.library.ibv_reg_mr)(context.domain, start, length, access(Ordering::Strict) as i32),
        }
    }
}

/// Lends out no slices, because the adapter may be writing to it.
pub struct MemoryRegion {
    pub(super) context: Arc<Context>,
    pub(super) raw: NonNull<ibv_mr>,
    pub(super) bytes: NonNull<u8>,
    pub(super) length: usize,
    /// Where the bytes are, if the CPU cannot touch them.
    pub(super) on_gpu: Option<Buffer>,
    pub ordering: Ordering,
}

// SAFETY: the handle is only read after registration, and the bytes are only ever copied through raw pointers.
unsafe impl Send for MemoryRegion {}
// SAFETY: as above.
unsafe impl Sync for MemoryRegion {}

impl MemoryRegion {
    /// The pages are new and registration touches each, so they land on the calling thread's NUMA node. The heap's may
    /// have been touched from another.
    pub fn register(context: &Arc<Context>, length: usize, ordering: Ordering) -> Result<Arc<Self>, VerbsError> {
        // Whole pages are locked, and on Arm they may be 64 KiB.
        // SAFETY: the call only reads a constant of the system.
        let length = length.max(1).next_multiple_of(unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize);
        let (protection, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping overlaps nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), length, protection, kind, -1, 0) };
        let bytes = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED);
        let bytes = bytes.ok_or_else(|| VerbsError::last("map memory"))?;
        // SAFETY: the bytes are freed only after deregistration succeeds (see `drop`).
        let raw = unsafe { pin(context, start, length, ordering) };
        let Some(raw) = NonNull::new(raw) else {
            let error = VerbsError::last("register memory");
            // SAFETY: mapped above, and never registered.
            unsafe { libc::munmap(start, length) };
            return Err(error);
        };
        Ok(Arc::new(Self { context: context.clone(), raw, bytes, length, on_gpu: None, ordering }))
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub fn capacity(&self) -> usize {
        self.length
    }

    pub fn address(&self) -> u64 {
        self.bytes.as_ptr() as u64
    }

    pub fn rkey(&self) -> u32 {
        // SAFETY: the handle is live, and its keys never change.
        unsafe { self.raw.as_ref() }.rkey
    }

    pub(super) fn lkey(&self) -> u32 {
        // SAFETY: as in `rkey`.
        unsafe { self.raw.as_ref() }.lkey
    }

    /// The start of a range, once it is known to lie inside the region.
    pub(super) fn range(&self, offset: usize, length: usize) -> *mut u8 {
        assert!(offset + length <= self.capacity(), "a range outside its memory region");
        self.bytes.as_ptr().wrapping_add(offset)
    }

    /// A GPU's driver that fails here panics, which ends only the process that serves that GPU.
    pub fn write(&self, offset: usize, data: &[u8]) {
        if let Some(buffer) = &self.on_gpu {
            return buffer.write(offset, data).unwrap_or_else(|error| panic!("{error}"));
        }
        // SAFETY: the range is inside the region, and no reference to it exists.
        unsafe { self.range(offset, data.len()).copy_from_nonoverlapping(data.as_ptr(), data.len()) }
    }

    pub fn read(&self, offset: usize, into: &mut [u8]) {
        if let Some(buffer) = &self.on_gpu {
            return buffer.read(offset, into).unwrap_or_else(|error| panic!("{error}"));
        }
        // SAFETY: as in `write`.
        unsafe { self.range(offset, into.len()).copy_to_nonoverlapping(into.as_mut_ptr(), into.len()) }
    }

    /// Reads a byte that the adapter is expected to change.
    pub fn watch(&self, offset: usize) -> u8 {
        assert!(self.on_gpu.is_none(), "the CPU cannot watch a GPU's memory");
        // SAFETY: the byte is inside the region, and is read afresh each time.
        unsafe { self.range(offset, 1).read_volatile() }
    }
}

impl Drop for MemoryRegion {
    fn drop(&mut self) {
        // SAFETY: the handle is released only here. If that fails the adapter can still reach the bytes, so they leak.
        unsafe {
            if (self.context.library.ibv_dereg_mr)(self.raw.as_ptr()) != 0 {
                std::mem::forget(self.on_gpu.take());
            } else if self.on_gpu.is_none() {
                libc::munmap(self.bytes.as_ptr().cast(), self.length);
            }
        }
    }
}
