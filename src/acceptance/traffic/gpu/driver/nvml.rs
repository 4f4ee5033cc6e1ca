//! NVIDIA's management library, as `nvml.h` declares it. It comes with the driver, and sees a GPU's users from outside.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;

use super::library;

const NVML_ERROR_INSUFFICIENT_SIZE: c_int = 7;

library! {
    ["libnvidia-ml.so.1"];
    nvmlInit_v2() -> c_int;
    nvmlDeviceGetHandleByPciBusId_v2(*const c_char, *mut *mut c_void) -> c_int;
    nvmlDeviceGetComputeRunningProcesses_v3(*mut c_void, *mut c_uint, *mut c_void) -> c_int;
}

/// `None` where it cannot tell.
pub fn has_processes(address: &CStr) -> Option<bool> {
    let (library, mut device, mut room) = (Library::load().ok()?, ptr::null_mut(), 0);
    // SAFETY: `device` and `room` are there to be filled. With no room, the list is not written to.
    let code = unsafe {
        ((library.nvmlInit_v2)() == 0).then_some(())?;
        ((library.nvmlDeviceGetHandleByPciBusId_v2)(address.as_ptr(), &mut device) == 0).then_some(())?;
        (library.nvmlDeviceGetComputeRunningProcesses_v3)(device, &mut room, ptr::null_mut())
    };
    matches!(code, 0 | NVML_ERROR_INSUFFICIENT_SIZE).then_some(code != 0)
}
