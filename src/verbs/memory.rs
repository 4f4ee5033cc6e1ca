//! Memory pinned for RDMA.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::Arc;

use rdma_sys::{ibv_access_flags, ibv_mr};

use super::{Context, VerbsError};

const PAGE: usize = 4096;

/// Whether PCIe may reorder writes to a region. AMD EPYC needs it for full speed; some Intel root ports crawl with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ordering {
    Relaxed,
    Strict,
}

/// Lends out no slices, because the adapter may be writing to it.
pub struct MemoryRegion {
    context: Arc<Context>,
    raw: NonNull<ibv_mr>,
    bytes: NonNull<u8>,
    layout: Layout,
    pub ordering: Ordering,
}

// SAFETY: the handle is only read after registration, and the bytes are only ever copied through raw pointers.
unsafe impl Send for MemoryRegion {}
// SAFETY: as above.
unsafe impl Sync for MemoryRegion {}

impl MemoryRegion {
    /// Registration touches every page, so the memory lands on the calling thread's NUMA node.
    pub fn register(context: &Arc<Context>, length: usize, ordering: Ordering) -> Result<Arc<Self>, VerbsError> {
        let layout = Layout::from_size_align(length.max(1), PAGE).expect("message sizes are bounded").pad_to_align();
        // SAFETY: the layout is not empty.
        let bytes = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or_else(|| VerbsError::last("allocate"))?;
        let access = ibv_access_flags::IBV_ACCESS_LOCAL_WRITE
            | ibv_access_flags::IBV_ACCESS_REMOTE_WRITE
            | ibv_access_flags::IBV_ACCESS_REMOTE_READ;
        let (domain, start, length) = (context.domain, bytes.as_ptr().cast(), layout.size());
        // SAFETY: the domain is open, and the bytes are freed only after deregistration succeeds (see `drop`).
        let raw = unsafe {
            match (ordering, context.library.ibv_reg_mr_iova2) {
                (Ordering::Relaxed, Some(register)) => {
                    let access = access | ibv_access_flags::IBV_ACCESS_RELAXED_ORDERING;
                    register(domain, start, length, start as u64, access.0)
                }
                _ => (context.library.ibv_reg_mr)(domain, start, length, access.0 as i32),
            }
        };
        let Some(raw) = NonNull::new(raw) else {
            let error = VerbsError::last("register memory");
            // SAFETY: allocated above with this layout, and never registered.
            unsafe { alloc::dealloc(bytes.as_ptr(), layout) };
            return Err(error);
        };
        Ok(Arc::new(Self { context: context.clone(), raw, bytes, layout, ordering }))
    }

    pub fn capacity(&self) -> usize {
        self.layout.size()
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

    pub fn write(&self, offset: usize, data: &[u8]) {
        // SAFETY: the range is inside the region, and no reference to it exists.
        unsafe { self.range(offset, data.len()).copy_from_nonoverlapping(data.as_ptr(), data.len()) }
    }

    pub fn read(&self, offset: usize, into: &mut [u8]) {
        // SAFETY: as in `write`.
        unsafe { self.range(offset, into.len()).copy_to_nonoverlapping(into.as_mut_ptr(), into.len()) }
    }

    /// Reads a byte that the adapter is expected to change.
    pub fn watch(&self, offset: usize) -> u8 {
        // SAFETY: the byte is inside the region, and is read afresh each time.
        unsafe { self.range(offset, 1).read_volatile() }
    }
}

impl Drop for MemoryRegion {
    fn drop(&mut self) {
        // SAFETY: the handle is released only here. If that fails the adapter can still reach the bytes, so they leak.
        unsafe {
            if (self.context.library.ibv_dereg_mr)(self.raw.as_ptr()) == 0 {
                alloc::dealloc(self.bytes.as_ptr(), self.layout);
            }
        }
    }
}
