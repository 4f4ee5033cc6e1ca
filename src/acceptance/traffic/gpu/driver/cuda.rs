//! NVIDIA's driver API, as `cuda.h` declares it.

use std::ffi::{CStr, c_char, c_int, c_uint, c_ulonglong, c_void};
use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr;

use super::{Driver, GpuError, Result, library, text};

const CUDA_ERROR_OUT_OF_MEMORY: c_int = 2;
const CUDA_ERROR_DEVICE_UNAVAILABLE: c_int = 46;
const CUDA_ERROR_NO_DEVICE: c_int = 100;
const CUDA_ERROR_INVALID_DEVICE: c_int = 101;
const CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED: c_int = 116;
const CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED: c_int = 124;
const CU_POINTER_ATTRIBUTE_SYNC_MEMOPS: c_int = 6;
const CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD: c_int = 1;

library! {
    ["libcuda.so.1"];
    cuInit(c_uint) -> c_int;
    cuGetErrorName(c_int, *mut *const c_char) -> c_int;
    cuDeviceGetCount(*mut c_int) -> c_int;
    cuDeviceGet(*mut c_int, c_int) -> c_int;
    cuDeviceGetPCIBusId(*mut c_char, c_int, c_int) -> c_int;
    cuDeviceGetByPCIBusId(*mut c_int, *const c_char) -> c_int;
    cuDeviceGetName(*mut c_char, c_int, c_int) -> c_int;
    cuDeviceGetAttribute(*mut c_int, c_int, c_int) -> c_int;
    cuDevicePrimaryCtxRetain(*mut *mut c_void, c_int) -> c_int;
    cuCtxSetCurrent(*mut c_void) -> c_int;
    cuCtxSynchronize() -> c_int;
    cuMemGetInfo_v2(*mut usize, *mut usize) -> c_int;
    cuMemAlloc_v2(*mut u64, usize) -> c_int;
    cuMemFree_v2(u64) -> c_int;
    cuMemcpyHtoD_v2(u64, *const c_void, usize) -> c_int;
    cuMemcpyDtoH_v2(*mut c_void, u64, usize) -> c_int;
    cuPointerSetAttribute(*const c_void, c_int, u64) -> c_int;
    ? cuMemGetHandleForAddressRange(*mut c_void, u64, usize, c_int, c_ulonglong) -> c_int;
}

impl Library {
    fn start() -> Result<Self> {
        let library = Self::load()?;
        // SAFETY: the call takes a plain number.
        library.check("cuInit", unsafe { (library.cuInit)(0) }).map(|()| library)
    }

    fn check(&self, call: &'static str, code: c_int) -> Result<()> {
        let mut name = ptr::null();
        match code {
            0 => return Ok(()),
            CUDA_ERROR_NO_DEVICE | CUDA_ERROR_INVALID_DEVICE => return Err(GpuError::Unlisted),
            // SAFETY: `name` is there to be filled.
            _ => unsafe { (self.cuGetErrorName)(code, &mut name) },
        };
        // SAFETY: it is still null, or points to a string that the library keeps.
        let name = if name.is_null() { c"error" } else { unsafe { CStr::from_ptr(name) } };
        Err(GpuError::Call { call, error: format!("{} ({code})", name.to_string_lossy()) })
    }
}

pub fn list() -> Result<Vec<String>> {
    let (library, mut count) = (Library::start()?, 0);
    // SAFETY: `count` is there to be filled.
    library.check("cuDeviceGetCount", unsafe { (library.cuDeviceGetCount)(&mut count) })?;
    let address = |ordinal| {
        let mut device = 0;
        // SAFETY: `device` is there to be filled.
        library.check("cuDeviceGet", unsafe { (library.cuDeviceGet)(&mut device, ordinal) })?;
        text(|id, most| {
            // SAFETY: the buffer has that length.
            library.check("cuDeviceGetPCIBusId", unsafe { (library.cuDeviceGetPCIBusId)(id, most, device) })
        })
    };
    (0..count).map(address).collect()
}

/// Its context lasts as long as the process.
pub struct Cuda {
    library: Library,
    device: c_int,
    context: *mut c_void,
}

// SAFETY: a context may be current on several threads at once.
unsafe impl Send for Cuda {}
// SAFETY: as above.
unsafe impl Sync for Cuda {}

impl Cuda {
    pub fn open(address: &CStr) -> Result<Self> {
        let (library, mut device, mut context) = (Library::start()?, 0, ptr::null_mut());
        // SAFETY: `device` is there to be filled, and the address ends in a NUL.
        let code = unsafe { (library.cuDeviceGetByPCIBusId)(&mut device, address.as_ptr()) };
        library.check("cuDeviceGetByPCIBusId", code)?;
        // SAFETY: `context` is there to be filled.
        match unsafe { (library.cuDevicePrimaryCtxRetain)(&mut context, device) } {
            // The GPU is in exclusive mode, or too full for one more context.
            CUDA_ERROR_DEVICE_UNAVAILABLE | CUDA_ERROR_OUT_OF_MEMORY => Err(GpuError::Busy),
            code => library.check("cuDevicePrimaryCtxRetain", code).map(|()| Self { library, device, context }),
        }
    }

    /// Each thread has its own current context.
    fn call(&self, name: &'static str, call: impl FnOnce(&Library) -> c_int) -> Result<()> {
        // SAFETY: the context was retained, and is never released.
        self.library.check("cuCtxSetCurrent", unsafe { (self.library.cuCtxSetCurrent)(self.context) })?;
        self.library.check(name, call(&self.library))
    }

    /// `None` from a driver that is older than the attribute.
    fn has(&self, attribute: c_int) -> Option<bool> {
        let mut value = 0;
        // SAFETY: `value` is there to be filled.
        (unsafe { (self.library.cuDeviceGetAttribute)(&mut value, attribute, self.device) } == 0).then_some(value != 0)
    }
}

impl Driver for Cuda {
    fn model(&self) -> Result<String> {
        // SAFETY: the buffer has that length.
        text(|name, most| self.call("cuDeviceGetName", |cu| unsafe { (cu.cuDeviceGetName)(name, most, self.device) }))
    }

    fn has_gpudirect(&self) -> bool {
        self.has(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED) != Some(false)
            || self.has(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED) == Some(true)
    }

    fn memory(&self) -> Result<[usize; 2]> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: both are there to be filled.
        self.call("cuMemGetInfo", |cu| unsafe { (cu.cuMemGetInfo_v2)(&mut free, &mut total) })?;
        Ok([free, total])
    }

    fn allocate(&self, length: usize) -> Result<u64> {
        let (mut address, on): (u64, c_uint) = (0, 1);
        // SAFETY: `address` is there to be filled.
        self.call("cuMemAlloc", |cu| unsafe { (cu.cuMemAlloc_v2)(&mut address, length) })?;
        // Copies must not return early on memory that a card will touch.
        // SAFETY: the attribute's value is an unsigned number, which the call only reads.
        let synchronous = self.call("cuPointerSetAttribute", |cu| unsafe {
            (cu.cuPointerSetAttribute)((&raw const on).cast(), CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address)
        });
        synchronous.map(|()| address).inspect_err(|_| self.free(address))
    }

    fn free(&self, address: u64) {
        // SAFETY: the driver checks the address, which is not one of the host's.
        self.call("cuMemFree", |cu| unsafe { (cu.cuMemFree_v2)(address) }).ok();
    }

    fn write(&self, address: u64, data: &[u8]) -> Result<()> {
        // SAFETY: the call reads only `data` on the host.
        self.call("cuMemcpyHtoD", |cu| unsafe { (cu.cuMemcpyHtoD_v2)(address, data.as_ptr().cast(), data.len()) })?;
        // SAFETY: the call takes nothing.
        self.call("cuCtxSynchronize", |cu| unsafe { (cu.cuCtxSynchronize)() })
    }

    fn read(&self, address: u64, into: &mut [u8]) -> Result<()> {
        // SAFETY: the call writes only `into` on the host, and is done when it returns.
        self.call("cuMemcpyDtoH", |cu| unsafe { (cu.cuMemcpyDtoH_v2)(into.as_mut_ptr().cast(), address, into.len()) })
    }

    fn export(&self, address: u64, length: usize) -> Result<(OwnedFd, u64)> {
        let is_offered = self.has(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED) == Some(true);
        let export = self.library.cuMemGetHandleForAddressRange.filter(|_| is_offered).ok_or(GpuError::NoDmaBuf)?;
        let mut file: c_int = -1;
        // SAFETY: for this type of handle, the call fills in one descriptor.
        self.call("cuMemGetHandleForAddressRange", |_| unsafe {
            export((&raw mut file).cast(), address, length, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0)
        })?;
        // SAFETY: the descriptor is new, and ours to close.
        Ok((unsafe { OwnedFd::from_raw_fd(file) }, 0))
    }
}
