//! An open device, with its one protection domain.

use std::ffi::CStr;
use std::ptr::NonNull;
use std::sync::Arc;
use std::{mem, slice};

use rdma_sys::{ibv_context, ibv_device_attr, ibv_pd, ibv_port_attr};

use super::VerbsError;
use super::library::{Library, library};
use crate::acceptance::model::facts::PortFacts;
use crate::units::Mtu;

pub struct Context {
    pub(super) library: &'static Library,
    pub(super) raw: NonNull<ibv_context>,
    pub(super) domain: *mut ibv_pd,
    /// How many RDMA reads one queue pair can have under way.
    pub reads: u8,
}

// SAFETY: libibverbs allows a context and its protection domain to be used from any thread.
unsafe impl Send for Context {}
// SAFETY: as above, and also from several at once.
unsafe impl Sync for Context {}

impl Context {
    /// Fails only where the library itself is missing.
    pub fn load_library() -> Result<(), VerbsError> {
        library().map(drop)
    }

    pub fn open(name: &str) -> Result<Arc<Self>, VerbsError> {
        let library = library()?;
        let mut context = Self { library, raw: open_by_name(library, name)?, domain: std::ptr::null_mut(), reads: 1 };
        // SAFETY: the context is open.
        context.domain = unsafe { (library.ibv_alloc_pd)(context.raw.as_ptr()) };
        if context.domain.is_null() {
            return Err(VerbsError::last("allocate a protection domain"));
        }
        // SAFETY: the structure is plain data, for which all zeros is valid.
        let mut limits: ibv_device_attr = unsafe { mem::zeroed() };
        // SAFETY: the context is open, and `limits` is there to be filled.
        VerbsError::check("query the device", unsafe {
            (library.ibv_query_device)(context.raw.as_ptr(), &mut limits)
        })?;
        context.reads = limits.max_qp_rd_atom.min(limits.max_qp_init_rd_atom).clamp(1, u8::MAX.into()) as u8;
        Ok(Arc::new(context))
    }

    /// Adds what only verbs can tell of a port.
    pub fn describe(&self, port: &mut PortFacts) {
        const IBV_QPF_GRH_REQUIRED: u8 = 1;
        // SAFETY: the structure is plain data, for which all zeros is valid.
        let mut attributes: ibv_port_attr = unsafe { mem::zeroed() };
        // SAFETY: the context is open. The exported call fills the structure only as far as `flags`.
        let code = unsafe { (self.library.ibv_query_port)(self.raw.as_ptr(), port.number, &mut attributes) };
        port.mtu = Mtu::from_code(attributes.active_mtu).filter(|_| code == 0);
        port.needs_global_header = attributes.flags & IBV_QPF_GRH_REQUIRED != 0;
    }
}

fn open_by_name(library: &Library, name: &str) -> Result<NonNull<ibv_context>, VerbsError> {
    let mut count = 0;
    // SAFETY: `count` is there to be filled.
    let list = unsafe { (library.ibv_get_device_list)(&mut count) };
    if list.is_null() {
        return Err(VerbsError::last("list the RDMA devices"));
    }
    // SAFETY: the list holds `count` devices, each with a name. An open context outlives the list.
    unsafe {
        let devices = slice::from_raw_parts(list, count as usize);
        let named = |&&device: &&_| CStr::from_ptr((library.ibv_get_device_name)(device)).to_bytes() == name.as_bytes();
        let opened = match devices.iter().find(named) {
            Some(&device) => NonNull::new((library.ibv_open_device)(device)).ok_or_else(|| VerbsError::last("open it")),
            None => Err(VerbsError::NoDevice(name.to_owned())),
        };
        (library.ibv_free_device_list)(list);
        opened
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: everything made from this context holds it, so nothing uses either handle any more.
        unsafe {
            if !self.domain.is_null() {
                (self.library.ibv_dealloc_pd)(self.domain);
            }
            (self.library.ibv_close_device)(self.raw.as_ptr());
        }
    }
}
