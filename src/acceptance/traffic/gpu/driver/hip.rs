//! AMD's runtime, as `hip_runtime_api.h` and `hsa_ext_amd.h` declare it.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr;

use super::{Driver, GpuError, Result, library, text};

const HIP_ERROR_NO_DEVICE: c_int = 100;
const HIP_ERROR_INVALID_DEVICE: c_int = 101;

library! {
    ["libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "/opt/rocm/lib/libamdhip64.so"];
    hipInit(c_uint) -> c_int;
    hipGetErrorName(c_int) -> *const c_char;
    hipGetDeviceCount(*mut c_int) -> c_int;
    hipDeviceGetPCIBusId(*mut c_char, c_int, c_int) -> c_int;
    hipDeviceGetName(*mut c_char, c_int, c_int) -> c_int;
    hipSetDevice(c_int) -> c_int;
    hipDeviceSynchronize() -> c_int;
    hipMemGetInfo(*mut usize, *mut usize) -> c_int;
    hipMalloc(*mut *mut c_void, usize) -> c_int;
    hipFree(*mut c_void) -> c_int;
    hipMemcpyHtoD(*mut c_void, *mut c_void, usize) -> c_int;
    hipMemcpyDtoH(*mut c_void, *mut c_void, usize) -> c_int;
    // It is in the HSA runtime, which HIP links, and so is found through it.
    ? hsa_amd_portable_export_dmabuf(*const c_void, usize, *mut c_int, *mut u64) -> c_int;
}

impl Library {
    fn start() -> Result<Self> {
        let library = Self::load()?;
        // SAFETY: the call takes a plain number.
        library.check("hipInit", unsafe { (library.hipInit)(0) }).map(|()| library)
    }

    fn check(&self, call: &'static str, code: c_int) -> Result<()> {
        let name = match code {
            0 => return Ok(()),
            HIP_ERROR_NO_DEVICE | HIP_ERROR_INVALID_DEVICE => return Err(GpuError::Unlisted),
            // SAFETY: the call takes a plain number.
            _ => unsafe { (self.hipGetErrorName)(code) },
        };
        // SAFETY: it is null, or points to a string that the library keeps.
        let name = if name.is_null() { c"error" } else { unsafe { CStr::from_ptr(name) } };
        Err(GpuError::Call { call, error: format!("{} ({code})", name.to_string_lossy()) })
    }

    /// In the order of the devices' numbers.
    fn addresses(&self) -> Result<Vec<String>> {
        let mut count = 0;
        // SAFETY: `count` is there to be filled.
        self.check("hipGetDeviceCount", unsafe { (self.hipGetDeviceCount)(&mut count) })?;
        let address = |device| {
            text(|id, most| {
                // SAFETY: the buffer has that length.
                self.check("hipDeviceGetPCIBusId", unsafe { (self.hipDeviceGetPCIBusId)(id, most, device) })
            })
        };
        (0..count).map(address).collect()
    }
}

pub fn list() -> Result<Vec<String>> {
    Library::start()?.addresses()
}

pub struct Hip {
    library: Library,
    device: c_int,
}

impl Hip {
    pub fn open(address: &CStr) -> Result<Self> {
        let library = Library::start()?;
        let is_it = |listed: &String| listed.as_bytes().eq_ignore_ascii_case(address.to_bytes());
        let device = library.addresses()?.iter().position(is_it).ok_or(GpuError::Unlisted)?;
        Ok(Self { library, device: device as c_int })
    }

    /// Each thread has its own current device.
    fn call(&self, name: &'static str, call: impl FnOnce(&Library) -> c_int) -> Result<()> {
        // SAFETY: the call takes a plain number.
        self.library.check("hipSetDevice", unsafe { (self.library.hipSetDevice)(self.device) })?;
        self.library.check(name, call(&self.library))
    }
}

impl Driver for Hip {
    fn model(&self) -> Result<String> {
        text(|name, most| {
            // SAFETY: the buffer has that length.
            self.call("hipDeviceGetName", |hip| unsafe { (hip.hipDeviceGetName)(name, most, self.device) })
        })
    }

    fn has_gpudirect(&self) -> bool {
        true
    }

    fn memory(&self) -> Result<[usize; 2]> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: both are there to be filled.
        self.call("hipMemGetInfo", |hip| unsafe { (hip.hipMemGetInfo)(&mut free, &mut total) })?;
        Ok([free, total])
    }

    fn allocate(&self, length: usize) -> Result<u64> {
        let mut address = ptr::null_mut();
        // SAFETY: `address` is there to be filled.
        self.call("hipMalloc", |hip| unsafe { (hip.hipMalloc)(&mut address, length) })?;
        Ok(address as u64)
    }

    fn free(&self, address: u64) {
        // SAFETY: the runtime checks the address.
        self.call("hipFree", |hip| unsafe { (hip.hipFree)(address as _) }).ok();
    }

    fn write(&self, address: u64, data: &[u8]) -> Result<()> {
        // SAFETY: the call only reads `data`, although older headers do not say so.
        self.call("hipMemcpyHtoD", |hip| unsafe { (hip.hipMemcpyHtoD)(address as _, data.as_ptr() as _, data.len()) })?;
        // SAFETY: the call takes nothing.
        self.call("hipDeviceSynchronize", |hip| unsafe { (hip.hipDeviceSynchronize)() })
    }

    fn read(&self, address: u64, into: &mut [u8]) -> Result<()> {
        let (to, length) = (into.as_mut_ptr().cast(), into.len());
        // SAFETY: the call writes only `into` on the host, and is done when it returns.
        self.call("hipMemcpyDtoH", |hip| unsafe { (hip.hipMemcpyDtoH)(to, address as _, length) })
    }

    fn export(&self, address: u64, length: usize) -> Result<(OwnedFd, u64)> {
        let export = self.library.hsa_amd_portable_export_dmabuf.ok_or(GpuError::NoDmaBuf)?;
        let (mut file, mut offset) = (-1, 0);
        // SAFETY: both are there to be filled.
        match unsafe { export(address as _, length, &mut file, &mut offset) } {
            // SAFETY: the descriptor is new, and ours to close.
            0 => Ok((unsafe { OwnedFd::from_raw_fd(file) }, offset)),
            code => Err(GpuError::Call { call: "hsa_amd_portable_export_dmabuf", error: format!("status {code:#x}") }),
        }
    }
}
